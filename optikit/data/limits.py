"""How much data is taken. Each limit is checked before the memory is spent."""

from pathlib import Path

from optikit.core.errors import InputError

MAX_BYTES = 4_000_000_000
MAX_FILES = 500_000
MAX_COLUMNS = 100_000
MAX_VALUES = 1_000_000_000
MAX_CLASSES = 1_000
MAX_PIXELS = 80_000_000
MAX_TIMINGS_BYTES = 10_000_000


def check_bytes(size: int, file: Path, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError(f"{size / 1e6:,.0f} MB is more than the limit of {limit / 1e6:,.0f} MB", file=file)


def check_values(count: int, advice: str, remedy: str | None = None) -> None:
    if count > MAX_VALUES:
        raise InputError(
            f"the data would hold {count:,} numbers and the limit is {MAX_VALUES:,}; {advice}", remedy=remedy
        )
