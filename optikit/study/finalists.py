"""Taking the luck out of a winner: retraining on fresh seeds, then one look at the test data."""

import base64
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from optikit.cache.table import Training
from optikit.core.evaluation import Evaluation
from optikit.core.values import plain
from optikit.federated.export import standalone_source
from optikit.federated.objective import FederatedObjective
from optikit.objectives.limits import apply_limits
from optikit.objectives.loss import Job
from optikit.space import Params
from optikit.study.definition import StudyFile
from optikit.study.dispatcher import Dispatcher, Trained
from optikit.study.records import ScenarioRecord
from optikit.study.shortlist import Pick, shortlist

Json = dict[str, Any]

_FIRST_FRESH_SEED = 1_000_000  # the same in every study, so that the loss table answers a second time
_MAX_DESCRIBED_SEEDS = 30
_SCHEDULING_EFFORT = 10_000  # simulations


class FinalistCheck:
    """One scenario's. After a time limit it trains nothing, and tells what the loss table already holds."""

    def __init__(
        self,
        scenario: ScenarioRecord,
        objectives: Mapping[tuple[str, int], FederatedObjective],
        file: StudyFile,
        dispatcher: Dispatcher,
    ) -> None:
        self._scenario, self._objectives, self._file = scenario, objectives, file
        self._dispatcher = dispatcher
        self._may_train = len(scenario.complete) == scenario.planned
        self._trainings = self._trained = 0

    def carry_out(self) -> tuple[Json, Json | None]:
        """The answer, and the winner's model if it was trained."""
        picks = shortlist(self._scenario.runs, 1 + self._file.runners_up)
        feasible = [pick for pick in picks if pick.feasible]
        finalists = self._retrain(feasible) if self._may_train else []
        answer: Json = {
            "finalists": [outcome for _, outcome in finalists],
            "entries": self._describe_entries(),
        }
        model = None
        if picks:
            winner = finalists[0][0] if finalists else picks[0]
            answer["close_up"] = [told["close_up"] for told in self._describe([winner], close_up=True)]
            answer["winner"] = [winner.run.stored.id, winner.row]
            answer["faster"] = self._faster(winner)
            if feasible and self._may_train:
                answer["test"], answer["test_error"], model = self._test(winner)
        return plain({**answer, "trainings": self._trainings, "trained": self._trained}), model

    def _retrain(self, picks: Sequence[Pick]) -> list[tuple[Pick, Json]]:
        """The picks with their results on fresh seeds, the best of those first."""
        seeds = self._fresh_seeds()
        if not seeds:
            return []
        done = iter(self._train([(pick, seed, False) for pick in picks for seed in seeds]))
        judged = [(pick, *self._judge(pick, {seed: next(done) for seed in seeds})) for pick in picks]
        judged.sort(key=lambda item: item[1])
        return [(pick, {**pick.as_json(), "fresh": {"seeds": seeds, **fresh}}) for pick, _, fresh in judged]

    def _judge(self, pick: Pick, retrainings: Mapping[int, Trained]) -> tuple[tuple[float, ...], Json]:
        """Fewer failures rank first, then meeting the limits on average, then the mean score."""
        objective, params = self._configuration(pick)
        evaluations = [
            objective.assemble(done.training, done.key, objective.time_of(params, seed))
            if done.training
            else Evaluation(None)
            for seed, done in retrainings.items()
        ]
        mean = apply_limits(_mean(evaluations), self._scenario.limits)
        scores = [evaluation.value for evaluation in evaluations]
        outcome = {"scores": scores, "score": mean.value, "metrics": mean.metrics, "feasible": mean.feasible}
        return (scores.count(None), *mean.rank), outcome

    def _test(self, winner: Pick) -> tuple[Json | None, str | None, Json | None]:
        (done,) = self._train([(winner, winner.seed, True)])
        if done.training is None or done.training.weights is None:
            return None, done.error, None
        objective, params = self._configuration(winner)
        dataset = objective.loss.featured(params).dataset
        model, _ = objective.loss.settings(objective.job(params).params)
        test = {k.removeprefix("test_"): x for k, x in done.training.metrics.items() if k.startswith("test_")}
        return test, None, {
            "source": standalone_source(model, dataset.input_shape, dataset.outputs),
            "weights": base64.b64encode(done.training.weights).decode(),
            "inputs": plain({"shape": dataset.input_shape, "preprocessing": dataset.preprocessing}),
            "classes": plain(dataset.classes),
        }  # fmt: skip

    def _faster(self, winner: Pick) -> Json | None:
        """Time-only parameters that beat the winner's own. They cost no training, and change no loss."""
        objective, params = self._configuration(winner)
        solved = objective.fastest(params, _SCHEDULING_EFFORT) if objective.time_is_free else None
        if solved is None or (time := objective.time_of(solved[0])) >= objective.time_of(params):
            return None
        return {"params": {name: x for name, x in solved[0].items() if x != params[name]}, "time": time}

    def _describe_entries(self) -> dict[str, list[Json]]:
        """Each optimizer entry's best training: one for each seed where seeds train differently."""
        described = {}
        for label, runs in self._scenario.by_label().items():
            groups = [[run] for run in runs[:_MAX_DESCRIBED_SEEDS]] if self._scenario.seeds_train else [runs]
            described[label] = self._describe([pick for group in groups for pick in shortlist(group, 1)])
        return described

    def _describe(self, picks: Sequence[Pick], *, close_up: bool = False) -> list[Json]:
        described = []
        for pick in picks:
            objective, params = self._configuration(pick)
            if training := self._searched_training(objective, objective.job(params, pick.seed)):
                described.append(
                    asdict(objective.describe(params, training, seed=pick.seed, close_up=close_up))
                )
        return described

    def _searched_training(self, objective: FederatedObjective, job: Job) -> Training | None:
        """From the loss table, unless that was cleared since the search."""
        training = objective.table.get(objective.loss.key(job))
        if training is None and self._may_train:
            training = self._count(self._dispatcher.train_all([(objective, job)]))[0].training
        return training

    def _train(self, wanted: Sequence[tuple[Pick, int | None, bool]]) -> list[Trained]:
        jobs: list[tuple[Any, Job]] = []
        for pick, seed, final in wanted:
            objective, params = self._configuration(pick)
            jobs.append((objective, objective.job(params, seed, final=final)))
        return self._count(self._dispatcher.train_all(jobs))

    def _count(self, trainings: list[Trained]) -> list[Trained]:
        self._trainings += len(trainings)
        self._trained += sum(done.paid for done in trainings)
        return trainings

    def _configuration(self, pick: Pick) -> tuple[FederatedObjective, Params]:
        objective = self._objectives[pick.run.label, pick.run.stored.seed]
        return objective, pick.run.params(pick.row, objective.space)

    def _fresh_seeds(self) -> list[int]:
        used = {objective.loss.seed for objective in self._objectives.values()}
        used.update(*(run.seeds.tolist() for run in self._scenario.runs))
        unused = (seed for seed in itertools.count(_FIRST_FRESH_SEED) if seed not in used)
        return list(itertools.islice(unused, self._file.fresh_seeds))


def _mean(evaluations: Sequence[Evaluation]) -> Evaluation:
    """The mean of those that succeeded."""
    good = [evaluation for evaluation in evaluations if evaluation.value is not None]
    if not good:
        return Evaluation(None)
    metrics = {name: fmean(each.metrics.get(name, math.nan) for each in good) for name in good[0].metrics}
    return Evaluation(fmean(each.rank[1] for each in good), metrics)
