"""The errors that optikit raises on purpose. The command line prints them without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class OptikitError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(OptikitError, ValueError):
    """A file, setting or argument is wrong."""


class StorageError(OptikitError):
    """A store or the loss table cannot be read or written."""


class ResumeError(InputError):
    """A store holds other work than what was asked for."""


class NoResultError(OptikitError, RuntimeError):
    """No evaluation succeeded."""


class AskTellError(OptikitError, RuntimeError):
    """`ask` and `tell` were called out of turn."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one if any is near."""
    by_folded = {option.casefold(): option for option in known}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        hint = f'did you mean "{by_folded[nearest[0]]}"?'
    else:
        hint = f"choose from {', '.join(by_folded.values())}" if by_folded else "none is expected here"
    return InputError(f'unknown {kind} "{name}"; {hint}')


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file or key in front of any input error raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
