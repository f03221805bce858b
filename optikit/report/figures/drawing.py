"""What all figures share: colours, axes, safe text, and a median with its band."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optikit.study.records import Floats, Integers

Trace = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart, then some of Paul Tol's.
COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
    "#332288", "#999933", "#882255", "#444444",
)  # fmt: skip
ACCENT, MUTED = "#d55e00", "#b4bcc6"
DASHES = ("solid", "dash", "dot", "dashdot")
CURVE_POINTS = 150
_AXIS = {"automargin": True, "gridcolor": "#edf0f3", "zeroline": False, "exponentformat": "SI"}


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    plot: dict[str, Any]
    wide: bool = False


def figure(
    title: str,
    caption: str,
    traces: Sequence[Trace],
    x: Trace,
    y: Trace,
    *,
    wide: bool = False,
    **layout: Any,
) -> Figure:
    named = sum("name" in trace and trace.get("showlegend", True) for trace in traces)
    common = {
        "height": 360 + 10 * min(max(named - 4, 0), 30),  # a long legend takes more rows
        "margin": {"l": 10, "r": 16, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1c2430"},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "showlegend": True,
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "namelength": -1},
    }
    return Figure(
        title, caption, {"data": traces, "layout": {**common, "xaxis": x, "yaxis": y, **layout}}, wide
    )


def axis(title: str, **more: Any) -> Trace:
    return {**_AXIS, "title": {"text": text(title), "standoff": 10}, **more}


def progress_axis(title: str, traces: Sequence[Trace]) -> Trace:
    """From zero, and with no tick at two and a half rounds."""
    positions = [x for trace in traces for x in trace["x"] if x is not None]
    few_steps = max(positions) < 10 and all(x == int(x) for x in positions)
    return axis(title, rangemode="tozero", **({"dtick": 1} if few_steps else {}))


def named_axis(title: str, names: Sequence[str], **more: Any) -> Trace:
    """An axis whose positions 0, 1, 2... bear names, which plotly then cannot take for dates or numbers."""
    stride = math.ceil(len(names) / 60) or 1
    ticks = {
        "tickvals": list(range(0, len(names), stride)),
        "ticktext": [text(x, 40) for x in names[::stride]],
    }
    return axis(title, showgrid=False, **ticks, **more)


def text(content: object, most: int = 200) -> str:
    """Plotly reads tags and entities in any text."""
    shown = str(content)
    return html.escape(shown if len(shown) <= most else f"{shown[: most - 1]}…", quote=False)


def numbers(values: ArrayLike) -> list[float | None]:
    """Seven digits are more than a screen shows. What is not finite becomes a gap."""
    return [float(f"{x:.7g}") if math.isfinite(x) else None for x in np.asarray(values, dtype=float).tolist()]


def palette(labels: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(labels), cycle(COLOURS)))


def thinned(count: int, most: int) -> Integers:
    """At most `most` evenly spread positions among `count`, the first and last included."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(np.int64))


def median_with_band(
    label: str, x: Floats, runs: Floats, colours: Mapping[str, str], *, steps: bool = False
) -> list[Trace]:
    """The median of the rows of `runs`, within a band that holds their middle half."""
    colour, shape = colours[label], "hv" if steps else "linear"
    common = {"x": numbers(x), "mode": "lines", "legendgroup": text(label), "name": text(label, 40)}
    dash = DASHES[
        list(colours).index(label) % len(DASHES)
    ]  # lines often coincide, and must not hide each other
    with np.errstate(invalid="ignore"):
        line: Trace = {**common, "y": numbers(np.median(runs, axis=0)), "zorder": 1}
    line["line"] = {"color": colour, "shape": shape, "dash": dash}
    if sum(y is not None for y in line["y"]) == 1:
        line |= {"mode": "markers", "marker": {"color": colour, "size": 9}}
    low, high = (
        np.quantile(runs, 0.25, axis=0, method="lower"),
        np.quantile(runs, 0.75, axis=0, method="higher"),
    )
    known = np.isfinite(low) & np.isfinite(high)
    if len(runs) == 1 or not known.any():
        return [line]
    edge: Trace = {**common, "x": numbers(x[known]), "line": {"width": 0, "shape": shape}}
    edge |= {"showlegend": False, "hoverinfo": "skip"}
    filled = {**edge, "y": numbers(high[known]), "fill": "tonexty", "fillcolor": f"{colour}1a"}
    return [{**edge, "y": numbers(low[known])}, filled, line]


def value_axis(title: str, values: ArrayLike) -> Trace:
    """Logarithmic where the values are positive and span more than a factor of 30."""
    values = np.asarray(values, dtype=float)
    finite = values[np.isfinite(values)]
    if len(finite) and finite.min() > 0 and finite.max() > 30 * finite.min():
        few_decades = finite.max() < 3000 * finite.min()
        ticks = {"dtick": "D2", "tickformat": ",~g"} if few_decades else {"exponentformat": "power"}
        return axis(f"{title} (log scale)", type="log", **ticks)
    return axis(title)


def drawn_values(traces: Iterable[Trace]) -> list[float]:
    return [y for trace in traces for y in trace["y"] if y is not None]


def metric_title(name: str, time_unit: str) -> str:
    return f"simulated time ({time_unit})" if name == "time" and time_unit else name
