import re
import shlex

from tests.conftest import REPOSITORY

DOCS = REPOSITORY / "docs"
README = REPOSITORY / "README.md"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]


def read(name):
    """The README, or a page by its path within docs/."""
    return (README if name == README.name else DOCS / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(f"```{language}\n(.*?)```", read(name), re.DOTALL)


def run_examples(name):
    """Runs a page's Python in order, and gives the names that it leaves."""
    names = {"__name__": "example"}
    for example in blocks(name, "python"):
        exec(example, names)
    return names


def commands(name):
    """The arguments of each `optikit` command in a page's shell blocks."""
    lines = "".join(blocks(name, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("optikit ")]
