import re

from tests.conftest import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def read(name):
    return next(page for page in PAGES if page.name == name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(f"```{language}\n(.*?)```", read(name), re.DOTALL)


def run_examples(name):
    """Runs a page's Python in order, and gives the names that it leaves."""
    names = {"__name__": "example"}
    for example in blocks(name, "python"):
        exec(example, names)
    return names
