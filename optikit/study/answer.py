"""What a study recommends. The store keeps it as JSON, so that a report needs neither data nor training."""

from collections.abc import Sequence
from typing import Any

from optikit.objectives.loss_time import LossTimeObjective
from optikit.study.definition import Study
from optikit.study.dispatcher import Dispatcher
from optikit.study.plan import RunPlan
from optikit.study.records import ScenarioRecord, read_record
from optikit.study.store import Store


def work_out_answers(study: Study, store: Store, dispatcher: Dispatcher) -> None:
    """Retrain, test and describe each scenario's winners, where the objective is one that we train."""
    if not any(isinstance(scenario.objective, LossTimeObjective) for scenario in study.scenarios):
        return
    from optikit.federated.objective import FederatedObjective  # plain studies need no data readers
    from optikit.study.finalists import FinalistCheck

    plans = [plan for plan in study.plans if isinstance(plan.objective, FederatedObjective)]
    for scenario in read_record(store).scenarios if plans else ():
        check = FinalistCheck(scenario, _objectives(plans, scenario), study.file, dispatcher)
        answer, model = check.carry_out()
        store.put_document(f"model {scenario.name}", model and {**model, "basis": scenario.basis})
        store.put_document(f"answer {scenario.name}", {**answer, "basis": scenario.basis})


def stored_answer(store: Store, scenario: ScenarioRecord) -> dict[str, Any] | None:
    """The answer, unless there is none or trials were added after it."""
    return _if_current(store.document(f"answer {scenario.name}"), scenario)


def stored_model(store: Store, scenario: ScenarioRecord) -> dict[str, Any] | None:
    """The winner's architecture as source, its weights, and how its inputs were prepared."""
    return _if_current(store.document(f"model {scenario.name}"), scenario)


def _if_current(document: dict[str, Any] | None, scenario: ScenarioRecord) -> dict[str, Any] | None:
    return document if document and document["basis"] == scenario.basis else None


def _objectives(plans: Sequence[RunPlan], scenario: ScenarioRecord) -> dict[tuple[str, int], Any]:
    return {(plan.label, plan.seed): plan.objective for plan in plans if plan.scenario == scenario.name}
