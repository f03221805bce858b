"""The reference page is the public interface, so it is held to the code and to what was promised before."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from tools.reference import PAGE, DocstringError, entry, generate

TEXT = PAGE.read_text(encoding="utf-8")


def test_the_page_is_what_the_docstrings_give():
    assert generate() == TEXT, "run `make reference`"


def test_every_promised_name_is_still_listed():
    sections = dict(re.findall(r"^## `?([\w.]+)`?\n(.*?)(?=^## |\Z)", TEXT, re.DOTALL | re.MULTILINE))
    missing = []
    for line in Path(__file__).with_name("promised.txt").read_text().splitlines()[1:]:
        section, name, members = (part.strip() for part in line.split("|"))
        own = re.search(rf"^### `{name}[ `].*?(?=^### |\Z)", sections[section], re.DOTALL | re.MULTILINE)
        listing = own[0] if own else sections[section].partition("###")[0]  # a type alias has no heading
        words = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`+([^`]+)`+", listing))))
        missing += [(name, each) for each in [name.split()[-1], *members.split()] if each not in words]
    assert not missing, str(missing)


def forgets(low, high):
    """A range.

    Args:
        low: Its start.
    """


def invents(low):
    """A range.

    Args:
        low, high: Its ends.
    """


@dataclass
class Unexplained:
    low: float


class Mistaken:
    """A range.

    Attributes:
        high: Its end.
    """


@pytest.mark.parametrize(
    ("thing", "cause"),
    [
        (forgets, "differ in high"),
        (invents, "differ in high"),
        (Unexplained, "no docstring"),
        (Mistaken, "no attribute high"),
    ],
)
def test_a_docstring_that_does_not_match_is_refused(thing, cause):
    with pytest.raises(DocstringError, match=cause):
        list(entry(thing, thing.__name__))


class Range:
    """A range.

    Methods:
        clip
    """

    def __init__(self, secret):
        self.hidden = secret

    def clip(self, value, *, rule=Unexplained):
        """Bring a value inside.

        Args:
            value, rule: What to clip,
                and how.
        """

    def helper(self):
        """For the package's own use."""


def test_only_what_a_docstring_names_is_listed():
    text = "\n".join(entry(Range, "Range"))
    assert "Range.clip(value, *, rule=...)" in text
    assert "| `value`, `rule` | What to clip, and how. |" in text
    assert not re.search("secret|hidden|helper|Unexplained", text)
