"""The loss over the parameters, as far as the searches saw it."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optikit.report.figures.drawing import COLOURS, Figure, figure, named_axis, numbers, text, value_axis
from optikit.report.findings import Findings
from optikit.report.wording import number, setting
from optikit.space import Choice, Fixed, Float, Int
from optikit.study.records import Floats, Integers, RunRecord

_MOST_CELLS, _MOST_NAMES = 20, 100  # along one side, for numbers and for other choices
_MOST_PARAMETERS, _MOST_CANDIDATES = 3, 50


class _Side(NamedTuple):
    """A parameter cut into cells, and each trial's cell."""

    name: str
    cells: list[str]
    cell_of: Integers


def maps(findings: Findings) -> list[Figure]:
    """One for each pair of the three parameters that matter most."""
    weighted = findings.scenario.weights is not None
    runs = [run for run in findings.scenario.runs if len(run.errors) < len(run)]
    sign, what = runs[0].sign, "loss" if weighted else "score"
    costs = np.concatenate(
        [
            np.where(np.isnan(run.values), np.nan, run.metrics["loss"] if weighted else sign * run.values)
            for run in runs
        ]
    )
    names = [
        name for name in runs[0].loss_params[:_MOST_CANDIDATES] if all(_mappable(run, name) for run in runs)
    ]
    sides = [side for name in names if len((side := _side(runs, name)).cells) > 1]
    if len(sides) > _MOST_PARAMETERS:
        sides = sorted(sides, key=lambda side: -_influence(side, costs))[:_MOST_PARAMETERS]
    best = f"{'lowest' if sign > 0 else 'highest'} {what}"
    if len(sides) == 1:
        return [_profile(sides[0], sign * _lowest(sides, costs), best)]
    return [_map(x, y, sign * _lowest([y, x], costs), best, sign) for x, y in combinations(sides, 2)]


def _mappable(run: RunRecord, name: str) -> bool:
    return isinstance(run.space.get(name), Float | Int | Choice | Fixed)


def _side(runs: Sequence[RunRecord], name: str) -> _Side:
    """Runs may give the parameter different ranges, so its cells come from the values that they tried."""
    active = np.concatenate([run.is_active(name) for run in runs])
    values = np.concatenate([run.column(name) for run in runs])[active]
    cells, cell_of_active = _cells(values, getattr(runs[0].space[name], "log", False))
    cell_of = np.full(len(active), len(cells))
    cell_of[active] = cell_of_active
    return _Side(name, [*cells, "inactive"] if cells and not active.all() else cells, cell_of)


def _cells(values: NDArray[Any], log: bool) -> tuple[list[str], Integers]:
    if values.dtype != object or all(type(value) in (int, float) for value in values):
        return _number_cells(values.astype(float), log)
    cells: dict[str, int] = {}
    cell_of = np.array([cells.setdefault(setting(value), len(cells)) for value in values])
    return list(cells) if len(cells) <= _MOST_NAMES else [], cell_of


def _number_cells(values: Floats, log: bool) -> tuple[list[str], Integers]:
    distinct, cell_of = np.unique(values, return_inverse=True)
    if len(distinct) <= _MOST_CELLS:
        return [number(value) for value in distinct.tolist()], cell_of
    spread = np.geomspace if log and distinct[0] > 0 else np.linspace
    marks = spread(distinct[0], distinct[-1], 2 * _MOST_CELLS + 1)  # the cells' edges and middles in turn
    return [f"{middle:.3g}" for middle in marks[1::2]], np.digitize(values, marks[2:-1:2])


def _lowest(sides: Sequence[_Side], costs: Floats) -> Floats:
    grid = np.full([len(side.cells) for side in sides], np.nan)
    np.fmin.at(grid, tuple(side.cell_of for side in sides), costs)
    return grid


def _influence(side: _Side, costs: Floats) -> float:
    lowest = _lowest([side], costs)
    return float(np.nanmedian(lowest) - np.nanmin(lowest))


def _profile(side: _Side, values: Floats, best: str) -> Figure:
    trace = {"y": numbers(values), "mode": "markers", "marker": {"color": COLOURS[0], "size": 9}}
    axes = named_axis(side.name, side.cells), value_axis(best, values)
    return figure(f"The {best} over {side.name}", "", [{**trace, "hoverinfo": "y"}], *axes, showlegend=False)


def _map(x: _Side, y: _Side, grid: Floats, best: str, sign: int) -> Figure:
    # A few very bad cells would take the whole colour scale.
    low, high = np.nanquantile(grid, [0, 0.9] if sign > 0 else [0.1, 1]).tolist()
    trace = {
        "type": "heatmap",
        "z": [numbers(row) for row in grid],
        "colorscale": "Viridis",
        "reversescale": sign > 0,
        "colorbar": {"thickness": 12, "outlinewidth": 0, "title": {"text": text(best), "side": "right"}},
        "hoverongaps": False,
        "hovertemplate": "%{x}, %{y}: %{z:.4g}<extra></extra>",
        **({"zmin": low, "zmax": high} if low < high else {}),
    }
    caption = "Each cell's best trial; white has none. The worst tenth share one colour."
    axes = named_axis(x.name, x.cells), named_axis(y.name, y.cells)
    return figure(f"The {best} over {x.name} and {y.name}", caption, [trace], *axes, showlegend=False)
