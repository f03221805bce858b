"""A winner as the app's plan.json and run config."""

from collections.abc import Mapping
from typing import Any

from optikit.core.errors import InputError
from optikit.data.names import quoted
from optikit.data.settings import DataSettings
from optikit.deploy.flower.app.plan import Plan
from optikit.deploy.predictor import Predictor
from optikit.deploy.winner import Winner
from optikit.schedule.workload import participant_count

POLL_SECONDS = 3  # how often a SuperNode asks for work

LOCAL_KEYS = {
    "local_steps", "local_epochs", "batch_size", "optimizer", "momentum", "proximal_mu", "weight_decay",
    "clip_norm", "scaffold", "upload_compression", "upload_bits", "bucket_size", "top_k_share",
}  # fmt: skip


def plan_of(winner: Winner) -> Plan:
    training, clients = winner.training, winner.clients
    _check_names([*clients, *dict.fromkeys(winner.edges or ())])
    rates = [training.learning_rate * training.rate_scale(done) for done in range(training.global_rounds)]
    return Plan(
        seed=winner.blueprint["seed"],
        clients=clients,
        edges=winner.edges,
        priority=winner.blueprint["priority"],
        invited=winner.blueprint["invited"],
        wanted=participant_count(len(clients), training.participation),
        edge_rounds=training.edge_rounds,
        learning_rates=rates if len(set(rates)) > 1 else rates[:1],
        local=training.model_dump(include=LOCAL_KEYS),
        edge_server=training.edge()._asdict(),
        cloud_server=training.cloud()._asdict(),
        average_rounds=training.average_rounds,
        step_work=winner.blueprint["step_work"],
        data=data_plan(winner.predictor, by_client=winner.blueprint["partition"]["kind"] == "column"),
    )


def run_config(winner: Winner) -> dict[str, tuple[Any, str]]:
    """What `flwr run --run-config` may change, and what each key means."""
    return {
        "global-rounds": (winner.training.global_rounds, "as the study recommends"),
        "capacity": (winner.deployment["capacity"], "how many clients may upload at once"),
        "deadline": (_deadline(winner), "seconds that an edge round may take; 0 waits for all"),
        "min-clients": (len(winner.clients), "how many clients must be there to begin"),
        "wait": (300, "seconds to wait for their nodes to connect"),
        "evaluate-every": (1, "global rounds between the clients' reports of the train loss; 0 for none"),
        "validation": ("", "a data file on the SuperLink's machine that scores every round"),
        "out": ("runs", "the folder on the SuperLink's machine for each run's model and logs"),
    }


def data_plan(predictor: Predictor, *, by_client: bool) -> dict[str, Any]:
    """`by_client` says that the clients are those that a column of the data names."""
    told = predictor.preprocessing
    reading = DataSettings.model_construct(**told["reading"])
    tabular = {
        "signal": told.get("channels"),
        "table": [*told.get("numeric", ()), *told.get("categories", ())],
    }
    heads: Mapping[str, Any] = told.get("heads") or {"": told["classes"]}
    text = {"encoding", "separator", "decimal", "skip_rows", "drop_bad"}
    kept = (
        "window",
        "stride",
        "held_out_stride",
        "rate",
        "lengths",
        "numeric",
        "categories",
        "features",
        "scaling",
    )
    return {
        "kind": told["kind"],
        "columns": tabular.get(told["kind"], []),
        "labels": list(reading.label) or ["label"],
        "recording": [*reading.recording, *filter(None, [reading.owner])],
        "client": reading.client if by_client else None,
        "split_by": reading.split_by,
        "text": {key: getattr(reading, key) for key in sorted(text)},
        "shape": list(predictor.sample_shape),
        "input_shape": list(predictor.input_shape),
        "classes": list(heads.values()),
        "target_scaling": told["target_scaling"],
        **{key: told.get(key) for key in kept},
    }


def _deadline(winner: Winner) -> float:
    if (deadline := winner.training.deadline) is None:
        return 0.0
    if winner.seconds is None:
        unit = winner.deployment["time_unit"]
        raise InputError(f'cannot be exported in "{unit}"; give a time_unit such as "s"', key="deadline")
    if (seconds := deadline * winner.seconds) <= POLL_SECONDS:
        raise InputError(
            f"cannot be exported: a SuperNode asks for work every {POLL_SECONDS} s, so hardly any would "
            f"meet {seconds:g} s; search again with timings that a run without a deadline has logged",
            key="deadline",
        )
    return seconds


def _check_names(names: list[str]) -> None:
    if formulas := [name for name in names if name[:1] in "=+-@" and not name[1:].isdigit()]:
        raise InputError(
            f"{quoted(formulas)} cannot be exported, because a spreadsheet would run that name in the log "
            "as a formula; rename it"
        )
