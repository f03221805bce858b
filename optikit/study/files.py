"""Study files: an objective, a space, optimizers, seeds, scenarios and a budget."""

from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from optikit._settings import Settings, read_toml
from optikit._workspace_files import rooted
from optikit.errors import InputError, located
from optikit.objectives.files import Overrides, merge
from optikit.study.result import Direction
from optikit.study.runner import Safeguards

MAX_SEEDS = 10_000


class OptimizerEntry(Settings):
    """An optimizer's name, or a table whose further keys are the algorithm's settings."""

    model_config = ConfigDict(extra="allow")

    name: str
    label: str | None = None  # tells two entries of one algorithm apart
    space: dict[str, Any] = Field(default_factory=dict)  # parameters changed for this entry alone

    @property
    def title(self) -> str:
        return self.label or self.name


class ScenarioEntry(Settings):
    """Further keys override the objective file's; `space` changes single parameters."""

    model_config = ConfigDict(extra="allow")

    name: str
    limits: dict[str, Any] = Field(default_factory=dict)


class StudyFile(Safeguards):
    description: str = ""
    objective: str
    data: str | None = None
    space: Any = None  # a name or path replaces the objective's space; a table changes its parameters
    overrides: dict[str, Any] = Field(default_factory=dict)
    optimizers: list[OptimizerEntry] = Field(
        default_factory=lambda: [OptimizerEntry(name="auto")], min_length=1
    )
    seeds: list[Annotated[int, Field(ge=0)]] = Field(default=[0], min_length=1, max_length=MAX_SEEDS)
    vary_training_seed: bool = False  # each seed is also the training seed of its runs
    budget: int = Field(ge=1)
    trainings: int | None = Field(default=None, ge=1)
    direction: Direction = "minimize"
    limits: dict[str, Any] = Field(default_factory=dict)
    initial: list[dict[str, Any]] = Field(default_factory=list)
    scenarios: list[ScenarioEntry] = Field(default_factory=list)
    runners_up: int = Field(default=2, ge=0, le=100)  # retrained along with the winner
    fresh_seeds: int = Field(default=3, ge=0, le=100)  # new training seeds for each of those

    paths = ("objective", "data", "space")

    @field_validator("optimizers", mode="before")
    @classmethod
    def _names_to_tables(cls, entries: Any) -> Any:
        if isinstance(entries, str):
            entries = [name.strip().strip("\"'") for name in entries.strip("[]").split(",")]
        if not isinstance(entries, list):
            return entries
        return [{"name": entry} if isinstance(entry, str) else entry for entry in entries]

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_to_seeds(cls, seeds: Any) -> Any:
        if type(seeds) is int and not 1 <= seeds <= MAX_SEEDS:
            raise InputError(f"give a count from 1 to {MAX_SEEDS:,}, or a list of seeds such as [0]")
        return list(range(seeds)) if type(seeds) is int else seeds

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        groups: dict[str, list[Any]] = {
            "optimizers": [entry.title for entry in self.optimizers],
            "seeds": self.seeds,
            "scenarios": [entry.name for entry in self.scenarios],
        }
        for key, names in groups.items():
            for name, uses in Counter(names).items():
                if uses > 1:
                    advice = "; give each a label" if key == "optimizers" else ""
                    raise InputError(f'{key}: "{name}" appears {uses} times{advice}')
        return self


def read_study_file(path: Path, changes: Mapping[str, Any]) -> tuple[StudyFile, Overrides]:
    """The file with `changes` laid over it, and those of them that go to the objective."""
    typed: dict[str, Any] = {}
    for key, value in changes.items():
        # A near miss stays too, to be refused with a suggestion. Over there, data and space are tables.
        ours = get_close_matches(key, StudyFile.model_fields, cutoff=0.85)
        objectives_table = key in ("data", "space") and isinstance(value, Mapping)
        change = {key: rooted(key, value, Path()) if key in StudyFile.paths else value}
        typed = merge(typed, change if ours and not objectives_table else {"overrides": change})
    content = merge(read_toml(path), typed)
    with located(path):
        return StudyFile.parse(content), Overrides(typed.get("overrides", {}))
