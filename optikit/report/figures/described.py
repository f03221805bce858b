"""The charts in which an objective describes its trainings; see `optikit.objectives.charts`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from optikit.report.figures.drawing import (
    COLOURS,
    CURVE_POINTS,
    DASHES,
    MUTED,
    Figure,
    Trace,
    axis,
    drawn_values,
    figure,
    median_with_band,
    named_axis,
    numbers,
    progress_axis,
    text,
    thinned,
    value_axis,
)
from optikit.report.findings import Findings
from optikit.report.wording import number
from optikit.study.records import Floats

Chart = Mapping[str, Any]
Charts = Mapping[str, Sequence[Chart]]  # one title's charts: for each label, one for each seed

_ACTIVITY_COLOURS = {
    "download": "#009e73",
    "compute": "#56b4e9",
    "wait": "#d9dde3",
    "upload": "#d55e00",
    "aggregate": "#1c2430",
}
_MOST_BARS = 200


def compared(findings: Findings, colours: Mapping[str, str]) -> list[Figure | None]:
    by_title: dict[str, dict[str, list[Chart]]] = defaultdict(lambda: defaultdict(list))
    for standing in findings.standings:
        for description in standing.descriptions:
            for chart in description["charts"]:
                by_title[chart["title"]][standing.label].append(chart)
    draw = {"curve": _curves, "bars": _grouped_bars}
    return [draw[_any(charts)["kind"]](charts, colours) for charts in by_title.values()]


def close_up(findings: Findings) -> list[Figure | None]:
    def curve(chart: Chart) -> Figure | None:
        return _curves({"recommended": [chart]}, {"recommended": COLOURS[0]})

    draw = {"curve": curve, "bars": _bars, "gantt": _gantt}
    charts = findings.recommendation.close_up if findings.recommendation else ()
    return [draw[chart["kind"]](chart) for chart in charts]


def _any(charts: Charts) -> Chart:
    return next(iter(charts.values()))[0]


def _caption(charts: Charts, over_seeds: str) -> str:
    return over_seeds if any(len(seeds) > 1 for seeds in charts.values()) else ""


def _curves(charts: Charts, colours: Mapping[str, str]) -> Figure | None:
    first, traces = _any(charts), []
    for label, seeds in charts.items():
        if seeds := [chart for chart in seeds if chart["x"]]:
            traces += median_with_band(label, *_on_one_grid(seeds), colours, steps=first["steps"])
    if not (drawn := drawn_values(traces)):
        return None
    caption = _caption(charts, "The median over training seeds; the band holds the middle half of them.")
    x = progress_axis(first["x_label"], traces)
    return figure(first["title"], caption, traces, x, value_axis(first["y_label"], drawn))


def _on_one_grid(seeds: Sequence[Chart]) -> tuple[Floats, Floats]:
    """From when all seeds have begun until half have ended; those that end sooner keep their last value."""
    curves = [(np.array(chart["x"], dtype=float), np.array(chart["y"], dtype=float)) for chart in seeds]
    start = max(x[0] for x, _ in curves)
    end = max(start, np.median([x[-1] for x, _ in curves]))
    grid = np.unique(np.concatenate([x for x, _ in curves]).clip(start, end))
    grid = grid[thinned(len(grid), 2 * CURVE_POINTS)]
    if seeds[0]["steps"]:
        return grid, np.array([y[np.searchsorted(x, grid, "right") - 1] for x, y in curves])
    return grid, np.array([np.interp(grid, x, y) for x, y in curves])


def _grouped_bars(charts: Charts, colours: Mapping[str, str]) -> Figure:
    every = dict.fromkeys(name for seeds in charts.values() for chart in seeds for name in chart["values"])
    names, first = list(every)[:_MOST_BARS], _any(charts)
    traces = []
    for label, seeds in charts.items():
        values = np.array([[chart["values"].get(name) for name in names] for chart in seeds], dtype=float)
        medians = [np.nan if np.isnan(column).all() else np.nanmedian(column) for column in values.T]
        bar = {"type": "bar", "name": text(label, 40), "marker": {"color": colours[label]}}
        traces.append({**bar, "y": numbers(medians)})
    caption = _caption(charts, "The median over training seeds. ")
    caption += f"The first {_MOST_BARS} of {len(every):,}." * (len(every) > _MOST_BARS)
    axes = named_axis("", names), axis(first["y_label"])
    return figure(first["title"], caption, traces, *axes, wide=len(names) * len(charts) > 40)


def _bars(chart: Chart) -> Figure:
    names, values = list(chart["values"]), list(chart["values"].values())
    shades = [COLOURS[0] if name == "recommended" or "recommended" not in names else MUTED for name in names]
    bar = {"type": "bar", "orientation": "h", "marker": {"color": shades}, "hoverinfo": "skip"}
    trace = {**bar, "x": numbers(values), "text": [number(value) for value in values]}
    axes = axis(chart["y_label"]), named_axis("", names, autorange="reversed")
    height = min(80 + 30 * len(names), 900)
    return figure(chart["title"], "", [trace], *axes, wide=True, showlegend=False, height=height)


def _gantt(chart: Chart) -> Figure:
    rows = {name: row for row, name in enumerate(dict.fromkeys(chart["rows"]))}
    blocks = defaultdict(list)
    for name, activity, start, end in chart["blocks"]:
        blocks[activity].append((rows.setdefault(name, len(rows)), start, end - start))
    spare = cycle(COLOURS)
    traces: list[Trace] = []
    for activity, spans in blocks.items():
        y, base, x = map(numbers, zip(*spans, strict=True))
        marker = {"color": _ACTIVITY_COLOURS.get(activity) or next(spare), "line": {"width": 0}}
        bar = {"type": "bar", "orientation": "h", "width": 0.7, "hoverinfo": "y+name"}
        traces.append({**bar, "name": text(activity), "marker": marker, "y": y, "base": base, "x": x})
    styles = zip(cycle(("#1c2430", "#009e73", "#882255", "#0072b2", "#999933")), cycle(("solid", *DASHES)))
    for (name, instant), (colour, dash) in zip(chart["marks"].items(), styles, strict=False):
        line = {
            "mode": "lines",
            "line": {"color": colour, "width": 2, "dash": dash},
            "hoverinfo": "name",
        }
        place = {"x": [instant] * 2, "y": [-0.5, len(rows) - 0.5]}
        traces.append({**line, **place, "name": text(f"{name}: {number(instant)}")})
    axes = axis(chart["x_label"]), named_axis("", list(rows), range=[len(rows) - 0.5, -0.5])
    caption = "The upright lines mark the times named in the legend. Drag to zoom." * bool(chart["marks"])
    height = min(140 + 18 * len(rows), 1200)
    return figure(chart["title"], caption, traces, *axes, wide=True, barmode="overlay", height=height)
