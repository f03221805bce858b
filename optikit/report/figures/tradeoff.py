"""Loss against time, and the configurations that nothing beats on both."""

from collections.abc import Sequence

import numpy as np

from optikit.core import ranking
from optikit.report.figures.drawing import (
    ACCENT,
    COLOURS,
    MUTED,
    Figure,
    Trace,
    figure,
    metric_title,
    numbers,
    text,
    thinned,
    value_axis,
)
from optikit.report.findings import Findings
from optikit.report.wording import number, setting
from optikit.study.records import Integers, RunRecord
from optikit.study.shortlist import Pick

_MOST_TRAININGS, _MOST_ON_FRONT, _MOST_PARAMETERS = 600, 200, 12


def pareto_front(findings: Findings) -> Figure | None:
    runs = [run for run in findings.scenario.runs if {"loss", "time"} <= run.metrics.keys()]
    if not runs or findings.recommendation is None:
        return None
    loss, time = (np.concatenate([run.metrics[name] for run in runs]) for name in ("loss", "time"))
    usable = np.isfinite(loss) & np.isfinite(time) & np.isfinite(np.concatenate([run.values for run in runs]))
    feasible = usable & (np.concatenate([run.violations for run in runs]) == 0)
    by_loss = np.lexsort((time, loss))
    tried = by_loss[usable[by_loss]]
    fastest = tried[np.unique(loss[tried], return_index=True)[1]]
    front = ranking.pareto_front(np.where(feasible, loss, np.nan), time)
    if not len(tried):
        return None

    best = findings.recommendation.pick
    star = {"symbol": "star", "size": 17, "color": ACCENT, "line": {"color": "white", "width": 1}}
    traces = [
        _points("tried", _picks(runs, fastest, _MOST_TRAININGS), {"color": MUTED, "size": 6}),
        _points("Pareto front", _picks(runs, front, _MOST_ON_FRONT), {"color": COLOURS[0], "size": 8})
        | {"mode": "lines+markers", "line": {"color": COLOURS[0], "width": 1, "shape": "vh"}},
        _points("recommended" if best.feasible else "nearest to the limits", [best], star),
    ]
    x = value_axis(metric_title("time", findings.scenario.time_unit), time[fastest])
    caption = "Each training at its shortest time. Point at one for its configuration."
    caption += " The front holds only what meets the limits." * bool(findings.scenario.limits)
    return figure("Loss against time", caption, traces, x, value_axis("loss", loss[fastest]))


def _picks(runs: Sequence[RunRecord], positions: Integers, most: int) -> list[Pick]:
    """The trials at some of these positions among all runs' trials laid end to end."""
    positions = positions[thinned(len(positions), most)]
    starts = np.cumsum([0, *map(len, runs)])
    owners = np.searchsorted(starts, positions, "right") - 1
    return [Pick(runs[owner], int(at - starts[owner])) for owner, at in zip(owners, positions, strict=True)]


def _points(name: str, picks: Sequence[Pick], marker: Trace) -> Trace:
    time, loss = (
        [run.metrics_at(row).get(metric, np.nan) for run, row in picks] for metric in ("time", "loss")
    )
    hover = {"hovertext": [_hover(pick) for pick in picks], "hoverinfo": "text"}
    return {
        "name": name,
        "mode": "markers",
        "marker": marker,
        "x": numbers(time),
        "y": numbers(loss),
        **hover,
    }


def _hover(pick: Pick) -> str:
    metrics = pick.run.metrics_at(pick.row)
    outcome = [f"{name} {number(metrics[name])}" for name in ("loss", "time", "accuracy") if name in metrics]
    lines = [f"{name} = {setting(value)}" for name, value in pick.params.items()][:_MOST_PARAMETERS]
    return "<br>".join(text(line, 70) for line in [", ".join(outcome), *lines, f"found by {pick.run.label}"])
