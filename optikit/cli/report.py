"""`optikit report` and `optikit export`. Both need the store alone, and only read it."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from optikit.cli.options import Json, parse_assignments
from optikit.cli.results import present
from optikit.cli.terminal import say
from optikit.objectives.limits import parse_limits

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder, or a store file.")]
Weight = Annotated[float | None, typer.Option(metavar="X", help="Score the trials anew with this value.")]
Bounds = Annotated[
    list[str] | None, typer.Option(metavar="METRIC=X", help="A limit on a metric, such as time or accuracy.")
]


class Format(StrEnum):
    CSV = "csv"
    OPTUNA = "optuna"


def report(
    folder: Folder,
    loss_weight: Weight = None,
    time_weight: Weight = None,
    time_scale: Weight = None,
    at_most: Bounds = None,
    at_least: Bounds = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="By default DIR, or DIR/rescored with new weights or limits."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a study's report.html and best.json, training nothing."""
    from optikit.report.conclusions import Conclusions

    limits: dict[str, dict[str, Any]] = {}
    for flag, bound, assignments in (("--at-most", "max", at_most), ("--at-least", "min", at_least)):
        for metric, value in parse_assignments(flag, assignments, dotted=False).items():
            limits.setdefault(metric, {})[bound] = value
    weights = {"loss_weight": loss_weight, "time_weight": time_weight, "time_scale": time_scale}
    present(Conclusions.read(folder, weights, parse_limits(limits)), out, as_json=as_json)


def export(
    folder: Folder,
    to: Annotated[Format, typer.Option(help="A CSV file, or a database for Optuna's tools.")] = Format.CSV,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default DIR/trials.csv or DIR/optuna.db.")
    ] = None,
) -> None:
    """Write every stored trial for other tools."""
    from optikit.report.exports import export_trials

    path, count = export_trials(folder, to.value, out)
    say(f"Wrote {count:,} trials to {path}")
