def pytest_collection_modifyitems(items):
    """The manual takes longest, so it starts first. Otherwise one core would idle at the end."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")
