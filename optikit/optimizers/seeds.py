"""Which training seeds a search may use, and which are kept for checking what it found."""

import math

from optikit.core.randomness import generator

# All fit in 31 bits, which every library takes as a seed.
_FIRST_CHECK = 2**30


def first_noise_seed(search_seed: int) -> int:
    """A noisy function's evaluations take seeds from here upward, so that no two share their luck."""
    return int(generator(search_seed, "noise").integers(_FIRST_CHECK // 2))


def repeat_seed(own_seed: int, repeat: int) -> int | None:
    """A training seed that all searches use for this repeat, so that the loss table answers for them all."""
    return 1000 * (own_seed % 900) + repeat if repeat else None


def checking_seeds(search_seed: int, count: int, *, after: int) -> list[int]:
    """Seeds that take no part in any choice, for a search that has made `after` evaluations."""
    return (_FIRST_CHECK + generator(search_seed, "check", after).choice(_FIRST_CHECK, count, False)).tolist()  # type: ignore[no-any-return]


def is_checking_seed(seed: int | None) -> bool:
    return seed is not None and _FIRST_CHECK <= seed < 2 * _FIRST_CHECK


def usual_checks(trainings: float) -> int:
    """How many of so many trainings go to checking: 3 of 30, and 5 of 100."""
    return max(math.ceil(math.sqrt(trainings) / 2), 2) if trainings >= 6 else 0
