"""Fields of a file's name or folders, such as the state, speed and load in `worn_30hz_load70.csv`."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from optikit.core.errors import InputError

MAX_FIELDS = 8

_FIELD = re.compile(r"\{([^{}/]+)\}")
_BETWEEN_FIELDS = re.compile(r"([_\- /]+)")


def field_names(pattern: str) -> list[str]:
    names = _FIELD.findall(pattern)
    if not 0 < len(names) + pattern.count("*") <= MAX_FIELDS or len(set(names)) < max(len(names), 1):
        raise InputError(f'should name 1 to {MAX_FIELDS} different fields, as in "{{state}}_{{speed}}hz"')
    if set("{}") & set(_FIELD.sub("", pattern)) or "}{" in pattern:
        raise InputError("each field needs both braces, and some text between it and the next")
    return names


def read_fields(pattern: str, within: PurePath) -> dict[str, str]:
    """The pattern must fit the end of the path, with or without the file's ending."""
    for name in (within.with_suffix("").as_posix(), within.as_posix()):
        longest, shortest = (_match(pattern, name, field) for field in ("([^/]+)", "([^/]+?)"))
        if longest is None or shortest is None:
            continue
        # In `inner_race_30hz`, the underscore belongs to the word and not to the number.
        if longest != shortest and _plain_numbers(longest) == _plain_numbers(shortest):
            raise InputError(f"the name may be read as {longest} or as {shortest}", remedy="fields")
        return dict(zip(field_names(pattern), max(longest, shortest, key=_plain_numbers), strict=True))
    raise InputError(
        f'the name does not fit fields = "{pattern}"; mend either, or set files to leave it out',
        remedy="fields",
    )


def _match(pattern: str, name: str, field: str) -> tuple[str, ...] | None:
    texts = (re.escape(text).replace(r"\*", "[^/]*") for text in _FIELD.split(pattern)[::2])
    match = re.fullmatch(f"(?:.*/)?{field.join(texts)}", name, re.IGNORECASE)
    return match.groups() if match else None


def _plain_numbers(values: Sequence[str]) -> int:
    return sum(any(map(str.isdigit, value)) and not _BETWEEN_FIELDS.search(value) for value in values)


def likely_pattern(stems: Sequence[str]) -> str | None:
    """A pattern whose field `label` is the first part of the names that several files share."""
    cut = [_BETWEEN_FIELDS.split(stem) for stem in stems]
    if len({len(parts) for parts in cut}) > 1:  # a class of two words, perhaps, before the numbers
        words = {re.split(r"[_\- ]+[0-9]", stem)[0] for stem in stems}
        rest = {len(_BETWEEN_FIELDS.findall(re.sub(r"^.*?(?=[_\- ]+[0-9])", "", stem))) for stem in stems}
        if 1 < len(words) < len(stems) and len(rest) == 1 and all("_" in stem for stem in stems):
            return "{label}" + "".join(f"_{{field{n + 2}}}" for n in range(rest.pop()))
        return None
    columns = list(zip(*cut, strict=True))
    shared = [at for at in range(0, len(columns), 2) if 1 < len(set(columns[at])) < len(stems)]
    if not shared or len(columns) > 2 * MAX_FIELDS:
        return None
    label = min(shared, key=lambda at: any(map(str.isdigit, "".join(columns[at]))))
    return "".join(
        column[0] if at % 2 else "{label}" if at == label else f"{{field{at // 2 + 1}}}"
        for at, column in enumerate(columns)
    )
