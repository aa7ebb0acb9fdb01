import runpy
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_the_api_page_says_what_the_docstrings_say():
    page = runpy.run_path(str(DOCS / "make_api.py"))["page"]()
    assert (DOCS / "api.md").read_text() == page, "Run: python docs/make_api.py"
    assert "|  |" not in page
