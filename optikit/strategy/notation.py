"""Goals and actions as one line of text: `latency < 15` and `qos_adjustment(priority=5)`."""

import math
import re
from typing import Any

from optikit.core.errors import InputError
from optikit.data.names import tidy
from optikit.data.tables.numbers import read_numbers

_MAX_LENGTH = 2000
_OPERATORS = {"≤": "<=", "≥": ">=", "=<": "<=", "=>": ">="}
_GOAL = re.compile(r"([^<>=≤≥]+)(<=|>=|=<|=>|[<>≤≥])([^<>=≤≥]+)")
_ACTION = re.compile(r"([^()=]+)(?:\(([^()]*)\))?")
_BEFORE_A_PARAMETER = re.compile(r"[,; ]+(?=[^\s,;=]+ ?=)")
_BETWEEN_ITEMS = re.compile(r"(?: and |[;&|]+|,(?![0-9]))(?![^()]*\))", re.IGNORECASE)


def plain_operator(given: Any) -> Any:
    return _OPERATORS.get(given.strip(), given.strip()) if isinstance(given, str) else given


def goal_from_text(text: str) -> dict[str, Any]:
    match = _GOAL.fullmatch(_one_line(text))
    if not match:
        raise InputError(f'"{text:.60}" should be a metric, one of < <= > >= and a number: "latency < 15"')
    value = _number(match[3].strip())
    if value is None:
        raise InputError(
            f'"{text:.60}" should end in a plain number, with no unit or thousands mark: "latency < 15"'
        )
    return {"metric": match[1], "operator": match[2], "value": value}


def action_from_text(text: str) -> dict[str, Any]:
    match = _ACTION.fullmatch(_one_line(text))
    listed = (match[2] or "").strip() if match else ""
    pairs = [part.split("=") for part in _BEFORE_A_PARAMETER.split(listed) if part]
    if not match or any(len(pair) != 2 for pair in pairs):
        raise InputError(f'"{text:.60}" should be an action and its parameters: "qos_adjustment(priority=5)"')
    params = {name.strip(): _parameter(value.strip()) for name, value in pairs}
    if len(params) < len(pairs):
        raise InputError(f'"{text:.60}" sets a parameter twice')
    return {"type": match[1], "params": params}


def items_of(cell: str) -> list[str]:
    """The goals or actions in one cell of a table, where `and`, `;` or `,` comes between them."""
    return [item.strip() for item in _BETWEEN_ITEMS.split(_one_line(cell)) if item.strip()]


def number_text(value: float) -> str:
    return f"{value:.12g}"


def _one_line(text: str) -> str:
    if len(text) > _MAX_LENGTH:
        raise InputError(f'"{text:.30}..." is longer than {_MAX_LENGTH:,} characters')
    return tidy(text)


def _number(text: str) -> float | None:
    (value,) = read_numbers([text], stated=None, usual=".")
    return value if math.isfinite(value) else None


def _parameter(text: str) -> float | str | bool:
    if (number := _number(text)) is not None:
        return int(number) if number.is_integer() else number
    return {"true": True, "false": False}.get(text.casefold(), text.strip("\"'"))
