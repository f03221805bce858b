"""A study: every optimizer, with every seed, in every scenario, on one loss table and equal budgets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optikit._workspace_files import find_file
from optikit.errors import InputError, located
from optikit.objectives.base import Objective
from optikit.objectives.files import Overrides
from optikit.objectives.limits import Limit, parse_limits
from optikit.objectives.loading import open_objective
from optikit.space.files import override_space
from optikit.study.files import OptimizerEntry, ScenarioEntry, StudyFile, read_study_file
from optikit.study.plan import RunPlan

MAX_RUNS = 100_000
_DEFAULT_SCENARIO = ScenarioEntry(name="default")


@dataclass(frozen=True)
class Scenario:
    name: str
    objective: Objective
    limits: dict[str, Limit]


@dataclass(frozen=True)
class Study:
    name: str
    file: StudyFile
    scenarios: list[Scenario]
    plans: list[RunPlan]


def load_study(reference: str | Path, *, data: Any = None, changes: Mapping[str, Any] | None = None) -> Study:
    """Read and check a whole study, so that any mistake shows before the first training."""
    path = find_file("studies", reference)
    file, typed = read_study_file(path, changes or {})
    entries = file.scenarios or [_DEFAULT_SCENARIO]
    if (runs := len(entries) * len(file.optimizers) * len(file.seeds)) > MAX_RUNS:
        raise InputError(f"{path}: a study may have {MAX_RUNS:,} runs, and this one has {runs:,}")
    if data is None and file.data is not None:
        data = path.parent / Path(file.data).expanduser()
    shared: dict[str, Any] = {}
    scenarios: dict[str, Scenario] = {}
    plans = []
    for position, entry in enumerate(entries):
        place = f"{path}: scenarios[{position}]" if file.scenarios else path
        for seeds in [[seed] for seed in file.seeds] if file.vary_training_seed else [file.seeds]:
            with located(place):
                scenario = _open_scenario(path, file, typed, entry, seeds[0], data, shared)
            with located(path):
                # Seed by seed, so that a study cut short has given every optimizer about as many.
                templates = list(_plans(file, scenario))
                plans += [replace(plan, seed=seed) for seed in seeds for plan in templates]
            scenarios.setdefault(entry.name, scenario)
    return Study(path.stem, file, list(scenarios.values()), plans)


def _open_scenario(
    path: Path,
    file: StudyFile,
    typed: Overrides,
    entry: ScenarioEntry,
    seed: int,
    data: Any,
    shared: dict[str, Any],
) -> Scenario:
    space = find_file("search_spaces", file.space, named_in=path) if isinstance(file.space, str) else None
    layers = (
        Overrides({} if space or file.space is None else {"space": file.space}),
        Overrides(file.overrides, path.parent),
        typed,
        Overrides(entry.model_extra or {}, path.parent),
        Overrides({"training_seed": seed} if file.vary_training_seed else {}),
    )
    objective = open_objective(
        file.objective, *layers, data=data, space=space and space.absolute(), named_in=path, shared=shared
    )
    return Scenario(entry.name, objective, parse_limits({**file.limits, **entry.limits}))


def _plans(file: StudyFile, scenario: Scenario) -> Iterator[RunPlan]:
    for position, entry in enumerate(file.optimizers):
        plan = RunPlan(
            scenario.objective,
            "random",
            file.budget,
            max(file.seeds),
            file.trainings,
            direction=file.direction,
            limits=scenario.limits,
            initial=file.initial,
            scenario=scenario.name,
            label=entry.title,
        )
        if position == 0:
            plan.build()  # faults that are the study's, not this optimizer's
        with located(f"optimizers[{position}]"):
            plan = _for_optimizer(plan, entry)
            plan.build().close()
        yield plan


def _for_optimizer(plan: RunPlan, entry: OptimizerEntry) -> RunPlan:
    objective = plan.objective
    if entry.space:
        with located("space"):
            objective = objective.with_space(override_space(objective.space, entry.space))
    return replace(plan, objective=objective, optimizer=entry.name, settings=entry.model_extra or {})
