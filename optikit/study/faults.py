"""Telling a broken objective from one that fails in part of its space."""

from optikit.study.result import Trial

# These speak of the program, not of the configuration.
_MISTAKES = (
    "AttributeError",
    "FileNotFoundError",
    "ImportError",
    "KeyError",
    "ModuleNotFoundError",
    "NameError",
    "SyntaxError",
    "TypeError",
    "UnboundLocalError",
)
_NO_NUMBER = " must be one number, got "
_RESULTS = ("the value is nan", "the value is inf", "the value is -inf", "the training diverged")
_PATIENCE_WITH_MISTAKES = 10
_LEAST_PATIENCE, _MOST_PATIENCE = 20, 100


class FaultWatch:
    """Sees a run's trials in order, until one gives a number, if only NaN."""

    def __init__(self, horizon: int) -> None:
        self._patience = min(max(horizon // 3, _LEAST_PATIENCE), _MOST_PATIENCE)
        self._watching = self._only_mistakes = True

    def gives_up_at(self, trial: Trial) -> bool:
        error = trial.error
        if not self._watching or error is None or error.startswith(_RESULTS):
            self._watching = False
            return False
        self._only_mistakes &= error.startswith(_MISTAKES) or _NO_NUMBER in error
        return trial.number + 1 >= (_PATIENCE_WITH_MISTAKES if self._only_mistakes else self._patience)
