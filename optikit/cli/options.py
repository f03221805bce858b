"""Options that several commands take."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from optikit.config.overrides import merge
from optikit.core.errors import InputError

Data = Annotated[Path | None, typer.Option("--data", metavar="PATH", help="The data file or folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in capacity=3 or model.kind=gru."),
]
Parameters = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="A parameter's value, as in priority=2,0,1."),
]


def parse_assignments(flag: str, assignments: Iterable[str] | None, *, dotted: bool = True) -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`. A value is TOML, or a list without its brackets, or else text."""
    parsed: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise InputError(f'{flag} {assignment}: should be a name, "=" and a value')
        value = _value(text)
        for part in reversed(key.split(".") if dotted else [key]):
            value = {part: value}
        parsed = merge(parsed, value)
    return parsed


def _value(text: str) -> Any:
    for spelling in (text, f"[{text.strip('()')}]" if "," in text else text):
        try:
            return tomllib.loads(f"value = {spelling}")["value"]
        except tomllib.TOMLDecodeError:
            continue
    return text
