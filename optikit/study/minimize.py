"""One search, in one call."""

import copy
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from optikit.core.errors import InputError, ResumeError
from optikit.core.values import whole_number
from optikit.objectives.base import FunctionObjective, Objective
from optikit.objectives.limits import parse_limits
from optikit.optimizers.base import Optimizer, StopReason
from optikit.optimizers.registry import names_own_class, optimizer_class
from optikit.space.space import as_space
from optikit.study.plan import RunPlan
from optikit.study.result import Direction, Result, Trial
from optikit.study.runner import MAX_WORKERS, Safeguards, open_dispatcher, run_all
from optikit.study.store import Store
from optikit.study.widening import widened


def minimize(
    objective: Objective | Callable[..., Any],
    space: Mapping[str, Any] | None = None,
    *,
    optimizer: str | type[Optimizer] = "auto",
    budget: int = 100,
    trainings: int | None = None,
    total_rounds: int | None = None,
    seed: int = 0,
    noisy: bool = False,
    widen: Any = None,
    direction: Direction = "minimize",
    limits: Mapping[str, Any] | None = None,
    initial: Iterable[Mapping[str, Any]] | None = None,
    callback: Callable[[Trial], object] | None = None,
    optimizer_settings: Mapping[str, Any] | None = None,
    workers: int = 1,
    client: Any = None,
    store: str | Path | None = None,
    name: str | None = None,
    version: object = None,
    timeout: float | None = None,
    time_limit: float | None = None,
    retries: int = 2,
    go_on: bool = False,
) -> Result:
    """Search `space` for the best value of `objective`, which may bring its own space.

    `budget` counts evaluations, `trainings` the distinct loss keys among them, and `total_rounds` their
    rounds. A `noisy` function is called as `f(params, seed=k)`. `widen` names the ranges that may grow.
    `callback` sees each trial in order and stops the run by returning True. With a `store`, the same call
    resumes; `name` and `version` then say which objective this is. Raises `NoResultError` if every evaluation
    fails.
    """
    objective, first_space = widened(_as_objective(objective, space, name, version, noisy), widen)
    plan = RunPlan(
        objective,
        optimizer_class(optimizer) if names_own_class(optimizer) else optimizer,
        budget,
        seed,
        trainings,
        dict(optimizer_settings or {}),
        direction,
        parse_limits(limits),
        [dict(params) for params in ([initial] if isinstance(initial, Mapping) else initial or ())],
        callback,
        total_rounds=total_rounds,
        first_space=first_space,
    )
    plan.build().close()
    safeguards = Safeguards.parse({"timeout": timeout, "time_limit": time_limit, "retries": retries})
    workers = whole_number("workers", workers, least=1, most=MAX_WORKERS)
    with (
        nullcontext() if store is None else Store(store, write=True) as opened,
        open_dispatcher(safeguards, workers=workers, client=client) as dispatcher,
    ):
        if opened:
            _check_holds_only(opened, plan)
        ended = [
            result for _, result in run_all([plan], dispatcher, opened, time_limit=time_limit, go_on=go_on)
        ]
    result = ended[0] if ended else Result([], StopReason.TIME_LIMIT, direction)
    if not result.best.feasible:
        logging.getLogger("optikit").warning("no trial meets the limits; `best` is the one nearest to them")
    return result


def _as_objective(
    objective: Any, space: Mapping[str, Any] | None, name: str | None, version: object, noisy: bool
) -> Objective:
    if not isinstance(objective, Objective):
        if space is None:
            raise InputError("a plain function needs a space: minimize(function, space, ...)")
        return FunctionObjective(objective, space, name=name, version=version, noisy=noisy)
    if noisy and not objective.takes_seed:
        advice = "pass noisy=True to LossTimeObjective, or a plain function here"
        raise InputError(f"this objective takes no seed; {advice}", key="noisy")
    objective = copy.copy(objective) if space is None else objective.with_space(as_space(space))
    objective.name = name or objective.name
    objective.version = objective.version if version is None else str(version)
    return objective  # type: ignore[no-any-return]


def _check_holds_only(store: Store, plan: RunPlan) -> None:
    for run in store.runs():
        if run.label != plan.label:
            raise ResumeError("it holds a study; resume that with `optikit run`", file=store.path)
        if run.seed != plan.seed:
            raise ResumeError(
                f"it holds a run with another seed: {run.seed} there, {plan.seed} here", file=store.path
            )
