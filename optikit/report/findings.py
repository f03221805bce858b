"""All that is concluded about one scenario. The page, the terminal and the JSON only present it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from optikit.report.comparison import Verdict, compare
from optikit.report.expectations import ExpectedTest, expected_test
from optikit.report.recommendation import Recommendation, recommend
from optikit.report.standings import Standing
from optikit.report.trials import Trials
from optikit.report.wording import counted
from optikit.study.records import ScenarioRecord


@dataclass(frozen=True, eq=False)
class Findings:
    scenario: ScenarioRecord
    standings: list[Standing]  # in the study file's order
    verdict: Verdict
    recommendation: Recommendation | None
    answer: Mapping[str, Any]
    rescored: bool

    @classmethod
    def of(cls, scenario: ScenarioRecord, answer: Mapping[str, Any] | None, *, rescored: bool) -> "Findings":
        complete = set(scenario.complete)
        described = answer["entries"] if answer and not rescored else {}  # other trials lead now
        judged = answer.get("judged", {}) if answer and not rescored else {}
        standings = [
            Standing.of(runs, [run for run in runs if run in complete], described.get(label, []), judged)
            for label, runs in scenario.by_label().items()
        ]
        verdict = compare({s.label: s.ranks for s in standings if s.ranks}, paired=scenario.seeds_train)
        recommendation = recommend(scenario, answer, rescored=rescored)
        return cls(scenario, standings, verdict, recommendation, answer or {}, rescored)

    @property
    def ranking(self) -> list[Standing]:
        """In the verdict's order, and then those that have finished no run."""
        places = {label: place for place, label in enumerate(self.verdict.order)}
        return sorted(self.standings, key=lambda standing: places.get(standing.label, len(places)))

    @cached_property
    def trials(self) -> Trials:
        return Trials(self.scenario.runs)

    @cached_property
    def winners_answer(self) -> Mapping[str, Any]:
        """The stored answer, if it tells of the configuration that is recommended now."""
        best, (run_id, row) = self.recommendation, self.answer.get("winner", (None, 0))
        winners = [run.params(row) for run in self.scenario.runs if run.stored.id == run_id]
        return self.answer if best and best.pick.params in winners else {}

    @cached_property
    def expected_test(self) -> ExpectedTest | None:
        best = self.recommendation
        return expected_test(best, self.winners_answer.get("by_seed", ())) if best else None

    @property
    def judged(self) -> bool:
        """Whether the runs are compared by their recommendations' scores under fresh seeds."""
        return bool(self.answer.get("judged")) and not self.rescored

    @property
    def quality(self) -> str | None:
        """The metric that says most plainly how good a model is."""
        metrics = {name for run in self.scenario.runs for name in run.metrics}
        return next((name for name in ("accuracy", "r2") if name in metrics), None)

    @property
    def headline_metrics(self) -> list[str]:
        if self.scenario.target:
            return [self.scenario.target.metric, "rounds_to_target"]
        if self.scenario.weights:
            return list(filter(None, ["loss", self.quality, "time"]))
        return list(dict.fromkeys(name for run in self.scenario.runs for name in run.metrics))[:3]

    @property
    def caveats(self) -> list[str]:
        scenario, caveats = self.scenario, []
        if unfinished := scenario.planned - len(scenario.complete):
            caveats.append(
                f"Unfinished: {unfinished:,} of {counted(scenario.planned, 'run')}. Medians and tests use "
                "only runs that spent the whole budget; the best configurations come from all trials so far."
            )
        if (
            len(self.standings) > 1
            and not self.judged
            and len({bool(run.recommended) for run in scenario.runs}) > 1
        ):
            caveats.append(
                "No fresh seeds judged the runs, so those that trained under one seed keep its luck."
            )
        if self.rescored:
            caveats.append(
                "The stored trials are scored anew. The searches were steered by the study's own weights and "
                "limits, so a new search may find better, and may rank the optimizers otherwise."
            )
        return caveats

    @property
    def failures(self) -> Counter[str]:
        return Counter(error for run in self.scenario.runs for error in run.errors.values())

    def as_json(self) -> dict[str, Any]:
        scenario, best = self.scenario, self.recommendation
        return {
            "name": scenario.name,
            "simulated": scenario.simulated,
            "weights": scenario.weights and asdict(scenario.weights),
            "limits": {name: limit.model_dump(exclude_none=True) for name, limit in scenario.limits.items()},
            "target": scenario.target and scenario.target.describe(),
            "time_unit": scenario.time_unit,
            "best": best
            and best.as_json() | {"expected_test": self.expected_test and asdict(self.expected_test)},
            "verdict": asdict(self.verdict),
            "caveats": self.caveats,
            "optimizers": [standing.as_json() for standing in self.ranking],
        }
