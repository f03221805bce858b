"""The configuration to deploy, and how far it has been checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from optikit.report.wording import configuration, counted, limits_in_words, listed, number
from optikit.study.records import ScenarioRecord
from optikit.study.shortlist import Pick, shortlist

Json = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Recommendation:
    pick: Pick
    notes: Sequence[str]  # what was checked and what was not
    finalists: Sequence[Json] = ()  # with their results on fresh seeds, this one first
    test: Json | None = None  # if there is one, the stored weights are this configuration's
    close_up: Sequence[Json] = field(default=(), repr=False)
    faster: Json | None = None  # parameters that train the same model in less time

    def as_json(self) -> dict[str, Any]:
        return {
            **self.pick.as_json(),
            "fresh": self.finalists[0]["fresh"] if self.finalists else None,
            "test": self.test,
            "faster": self.faster,
            "runners_up": self.finalists[1:],
            "notes": self.notes,
        }


def recommend(scenario: ScenarioRecord, answer: Json | None, *, rescored: bool) -> Recommendation | None:
    """The stored answer's winner, or else the best trial. None if nothing succeeded."""
    best = next(iter(shortlist(scenario.runs, 1)), None)
    if best is None:
        return None
    if not answer or "winner" not in answer:
        return Recommendation(best, _unchecked(scenario, best, rescored))
    run_id, row = answer["winner"]
    winner = Pick(next(run for run in scenario.runs if run.stored.id == run_id), row)
    close_up = [chart for charts in answer["close_up"] for chart in charts]
    if rescored:
        seeds = {pick.run.stored.definition["training_seed"] for pick in (best, winner)}
        same_model = best.feasible and best.training == winner.training and len(seeds) == 1
        test = answer.get("test") if same_model else None
        notes = _unchecked(scenario, best, rescored, tested=test is not None)
        return Recommendation(best, notes, (), test, close_up if best.params == winner.params else ())
    if "test" in answer:
        notes = _checked(answer, overtook=winner.training != best.training)
    else:
        notes = _unchecked(scenario, winner, rescored)
    if faster := answer["faster"]:
        saved = 1 - faster["time"] / winner.as_json()["metrics"]["time"]
        notes.append(
            f"The same model trains in {100 * saved:.2g}% less time with {configuration(faster['params'])}, "
            "which the scheduler found afterwards."
        )
    return Recommendation(winner, notes, answer["finalists"], answer.get("test"), close_up, faster)


def _unchecked(scenario: ScenarioRecord, best: Pick, rescored: bool, *, tested: bool = False) -> list[str]:
    if not best.feasible:
        limits = f" ({limits_in_words(scenario.limits)})" if scenario.limits else ""
        return [f"No configuration that was tried meets the limits{limits}. This one comes nearest."]
    if "training_seed" not in best.run.stored.definition:
        return []
    missing = "retrained on fresh seeds" if tested else "retrained on fresh seeds or tested"
    if rescored:
        remedy = "run the study with these settings into a new folder; the loss table keeps that cheap"
    else:
        remedy = "let `optikit run` finish a study"
    return [f"It has not been {missing}, so its loss may be partly luck. To check it, {remedy}."]


def _checked(answer: Json, *, overtook: bool) -> list[str]:
    notes = []
    if finalists := answer["finalists"]:
        winner, fresh = finalists[0], finalists[0]["fresh"]
        seeds, failures = counted(len(fresh["seeds"]), "fresh seed"), fresh["scores"].count(None)
        if failures:
            notes.append(f"Its training failed on {failures} of {seeds}.")
        if fresh["score"] is not None:
            among = f", the best of {len(finalists)} finalists" if len(finalists) > 1 else ""
            notes.append(
                f"Retrained on {seeds} it scores {number(fresh['score'])} on average{among}; "
                f"in the search it scored {number(winner['score'])}."
            )
            if not fresh["feasible"]:
                notes.append(
                    "On those seeds it misses the limits on average, so do not count on meeting them."
                )
        if overtook:
            notes.append("Another configuration led the search, but did worse on the fresh seeds.")
    else:
        notes.append("It was not retrained on fresh seeds, so its score may be partly luck.")
    if answer["test"]:
        metrics = [f"{name} {number(value)}" for name, value in answer["test"].items()]
        notes.append(f"On the test data, which took no part in the choice: {listed(metrics)}.")
    elif answer["test"] is None:
        notes.append(
            f"Its final training failed, so it has no weights or test result: {answer['test_error']}"
        )
    return notes
