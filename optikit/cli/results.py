"""What a study ends with."""

from pathlib import Path

from optikit.cli.terminal import print_table, shown_params
from optikit.study.execution import STORE_NAME
from optikit.study.store import Store


def conclude(folder: Path, *, as_json: bool) -> None:
    with Store(folder / STORE_NAME) as store:
        rows = []
        for run in store.runs():
            result = store.result(run)
            best = result.best
            metrics = [best.metrics.get(name) for name in ("loss", "accuracy", "time")]
            rows.append(
                [
                    run.label,
                    shown_params(best.params),
                    best.value,
                    *metrics,
                    result.trained,
                    result.table_hits,
                ]
            )
    print_table(
        ["optimizer", "configuration", "score", "loss", "accuracy", "time", "trainings", "table hits"], rows
    )
