"""Checked, frozen settings, and the TOML files that hold them."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from optikit.errors import InputError, unknown

MAX_TOML_BYTES = 4_000_000


class Settings(BaseModel):
    """Base of every group of settings: frozen, finite, and with no key unaccounted for."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    # An override cannot unset a key, so one that changes a key here drops the file's keys that it rules out.
    displaces: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    paths: ClassVar[tuple[str, ...]] = ()  # the keys that may name a file

    @classmethod
    def parse(cls, values: object) -> Self:
        """Check `values`, or raise an `InputError` that names the first wrong key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_describe(error.errors()[0])) from None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key, value in values.items():
                field = cls.model_fields.get(key)
                if field is None and cls.model_config["extra"] == "forbid":
                    raise unknown("key", key, cls.model_fields)
                if field and isinstance(value, bool) and field.annotation in (int, float, int | None):
                    raise InputError(f"{key}: should be a number, not {str(value).lower()}")
        return values


def _describe(problem: ErrorDetails) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        cause = "this key is required"
    elif problem["type"] in ("model_type", "dict_type"):
        cause = f"should be a table of keys and values, not {problem['input']!r:.60}"
    else:
        rule = problem["msg"].removeprefix("Input ")
        cause = f"{rule[0].lower()}{rule[1:]}, got {problem['input']!r:.60}"
    return f"{key.removeprefix('.')}: {cause}" if key else cause


def read_toml(path: Path) -> dict[str, Any]:
    """The file's tables, or an `InputError` that names the file and the cause."""
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path}: a settings file may hold at most {MAX_TOML_BYTES:,} bytes")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
