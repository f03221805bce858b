"""Printing. Markup is off and control characters are shown, so that users' text stays text."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from optikit.core.values import plain

_PIPED_WIDTH = 160


def console(*, stderr: bool = False) -> Console:
    terminal = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not terminal.is_terminal:
        terminal.width = max(terminal.width, _PIPED_WIDTH)
    return terminal


def printable(text: object) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def say(text: object = "", *, stderr: bool = False, style: str | None = None) -> None:
    console(stderr=stderr).print(printable(text), style=style, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None) -> None:
    """Columns of numbers are set to the right."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column, name in enumerate(header):
        numeric = all(isinstance(row[column], int | float | None) for row in rows)
        table.add_column(
            printable(name), justify="right" if numeric else "left", overflow="fold", no_wrap=numeric
        )
    for row in rows:
        table.add_row(*(printable(shown(cell)) for cell in row))
    if title:
        say(title, style="bold")
    console().print(table)


def print_json(content: object) -> None:
    print(json.dumps(_finite(plain(content)), indent=2))


def shown(value: object) -> str:
    """A value for people: four significant digits, or whole units with separators."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return str(value)


def shown_params(params: Mapping[str, Any]) -> str:
    return " ".join(
        f"{name}={f'{x:.6g}' if isinstance(x, float) else shown(x)}" for name, x in params.items()
    )


def _finite(content: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(content, dict):
        return {key: _finite(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_finite(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content
