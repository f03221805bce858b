"""The reference page is the public interface, so it is held to the code in both directions."""

import dataclasses
import inspect
import re
from importlib import import_module

import pytest
from typer.main import get_command

from optikit.cli.app import app
from tests.docs.pages import PAGES, read

PAGE = read("reference.md")
SECTIONS = dict(re.findall(r"### `([\w.]+)`\n(.*?)(?=\n### |\Z)", PAGE, re.DOTALL))
ENTRIES = [
    (module, *entry)
    for module, section in SECTIONS.items()
    for entry in re.findall(r"^\| `(\w+)(?:\((.*?)\))?` \| (.*) \|$", section, re.MULTILINE)
]


@pytest.mark.parametrize("module", SECTIONS)
def test_a_module_exports_what_is_listed(module):
    assert sorted(import_module(module).__all__) == sorted(
        entry[1] for entry in ENTRIES if entry[0] == module
    )


@pytest.mark.parametrize(("module", "name", "arguments"), [entry[:3] for entry in ENTRIES if entry[2]])
def test_arguments_are_as_listed(module, name, arguments):
    signature = inspect.signature(getattr(import_module(module), name))
    bare = [each.replace(default=each.empty, annotation=each.empty) for each in signature.parameters.values()]
    (positional, _, keywords), (listed, _, listed_keywords) = (
        text.partition("*, ") for text in (str(inspect.Signature(bare))[1:-1], arguments)
    )
    assert positional == listed
    assert set(keywords.split(", ")) == set(listed_keywords.split(", "))


@pytest.mark.parametrize(
    ("module", "name", "members"),
    [(*entry[:2], entry[3]) for entry in ENTRIES if re.fullmatch(r"(`\w+(\([^)]*\))?`(, )?)+", entry[3])],
)
def test_listed_members_exist(module, name, members):
    owner = getattr(import_module(module), name)
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    known = {*dir(owner), *inspect.get_annotations(owner), *(field.name for field in fields)}
    assert set(re.findall(r"`(\w+)[`(]", members)) <= known


def options_by_command(command, path="optikit"):
    if hasattr(command, "commands"):
        return {
            name: options
            for part, child in command.commands.items()
            for name, options in options_by_command(child, f"{path} {part}").items()
        }
    return {path: {name for param in command.params for name in param.opts if name.startswith("--")}}


def test_commands_and_options_are_as_listed():
    rows = re.findall(r"^\| `(optikit[a-z ]*[a-z]).*?` \|(.*?)\|", PAGE, re.MULTILINE)
    listed = {command: set(re.findall(r"--[\w-]+", options)) for command, options in rows}
    assert listed == options_by_command(get_command(app))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
