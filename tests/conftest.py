LONGEST = {"test_docs.py", "test_faults.py", "test_search.py", "test_submit.py"}


def pytest_collection_modifyitems(items):
    """The longest files start first. Otherwise one core would idle at the end."""
    items.sort(key=lambda item: item.path.name not in LONGEST)
