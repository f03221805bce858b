"""How fast each optimizer gets how far."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from optikit.report.figures.drawing import (
    CURVE_POINTS,
    Figure,
    Trace,
    drawn_values,
    figure,
    median_with_band,
    metric_title,
    named_axis,
    numbers,
    progress_axis,
    value_axis,
)
from optikit.report.findings import Findings
from optikit.study.records import Floats, Integers, RunRecord

Cost = Callable[[RunRecord], Floats]  # what a run has spent after each trial

_START = 0.03  # the share of a curve that may run off its figure


def final_scores(findings: Findings, colours: Mapping[str, str]) -> Figure | None:
    standings = [standing for standing in findings.ranking if standing.ranks]
    if all(len(standing.ranks) < 2 for standing in standings):
        return None
    traces: list[Trace] = []
    every: list[float] = []
    for row, standing in enumerate(standings):
        sign, colour = standing.runs[0].sign, colours[standing.label]
        scores = {seed: sign * score for seed, (violation, score) in standing.ranks.items() if violation == 0}
        every += scores.values()
        dots: Trace = {
            "x": numbers(list(scores.values())),
            "y": numbers(row + np.linspace(-0.22, 0.22, len(scores))),
        }
        dots |= {"hovertext": [f"seed {seed}" for seed in scores], "hoverinfo": "x+text"}
        traces.append({**dots, "mode": "markers", "marker": {"color": colour, "opacity": 0.6, "size": 7}})
        black: Trace = {"hoverinfo": "x", "line": {"color": "#1c2430", "width": 2}}
        if standing.interval:
            traces.append({**black, "mode": "lines", "x": numbers(standing.interval), "y": [row, row]})
        median = numbers([standing.median or 0] * 2)
        traces.append({**black, "mode": "lines", "x": median, "y": [row - 0.3, row + 0.3]})
    if not every:
        return None
    better = "lower" if standings[0].runs[0].sign > 0 else "higher"
    x = value_axis(f"best score of a run; {better} is better", every)
    y = named_axis("", [standing.label for standing in standings], range=[len(standings) - 0.5, -0.5])
    caption = (
        "A dot for each seed that met the limits." if findings.scenario.limits else "A dot for each seed."
    )
    caption += " The upright line is the median"
    caption += ", the level one its 95% interval." if any(s.interval for s in standings) else "."
    height = max(360, 28 * len(standings))
    return figure("Where the runs ended", caption, traces, x, y, showlegend=False, height=height)


def best_so_far(findings: Findings, colours: Mapping[str, str]) -> list[Figure | None]:
    # Unfinished runs would drag a median down, so they are drawn only where there are no others.
    groups = {s.label: [run for run in s.complete or s.runs if len(run)] for s in findings.standings}
    if all(len(run) == 1 for runs in groups.values() for run in runs):
        return []
    leaders = {run: _leaders(run) for runs in groups.values() for run in runs}

    def draw(metric: str | None, x_label: str, cost: Cost) -> Figure | None:
        traces = []
        for label, runs in groups.items():
            if runs:
                x, values = _on_one_grid(runs, leaders, cost, metric)
                traces += median_with_band(label, x, values, colours, steps=True)
        if not (drawn := drawn_values(traces)):
            return None
        title = f"{metric.capitalize()} of the best so far" if metric else f"Best score against {x_label}"
        y = value_axis(metric_title(metric or "best score so far", findings.scenario.time_unit), drawn)
        y |= _past_the_start(traces) if "type" not in y else {}
        several = any(len(runs) > 1 for runs in groups.values())
        caption = "The median over seeds; the band holds the middle half of them." if several else ""
        return figure(title, caption, traces, progress_axis(x_label, traces), y)

    if findings.scenario.weights is None:
        return [draw(None, "evaluations", _evaluations), draw(None, "evaluation seconds", _seconds)]
    return [
        draw(None, "evaluations", _evaluations),
        draw(None, "trainings", lambda run: np.maximum.accumulate(run.trainings).astype(float)),
        draw(None, "training seconds", _training_seconds),
        draw("loss", "evaluations", _evaluations),
        draw("time", "evaluations", _evaluations),
    ]


def _past_the_start(traces: Sequence[Trace]) -> Trace:
    """A range that the first few guesses cannot stretch, since they would flatten all that follows."""
    end = max(x for trace in traces for x in trace["x"])
    points = (point for trace in traces for point in zip(trace["x"], trace["y"], strict=True))
    later = [y for x, y in points if x >= _START * end and y is not None]
    margin = 0.06 * (max(later) - min(later)) if later else 0
    return {"range": [min(later) - margin, max(later) + margin]} if 0 < margin < np.inf else {}


def _evaluations(run: RunRecord) -> Floats:
    return np.arange(1.0, len(run) + 1)


def _seconds(run: RunRecord) -> Floats:
    return np.cumsum(run.seconds)


def _training_seconds(run: RunRecord) -> Floats:
    """Each training counts once, at what it took whenever it ran, so a warm loss table flatters nobody."""
    first_use = np.diff(np.maximum.accumulate(run.trainings), prepend=0) > 0
    return np.cumsum(np.where(first_use, run.seconds, 0))


def _leaders(run: RunRecord) -> Integers:
    """After each trial, the row of the best so far within the limits, or -1."""
    scores = np.where(np.isnan(run.values) | (run.violations > 0), np.inf, run.sign * run.values)
    before = np.minimum.accumulate(np.r_[np.inf, scores[:-1]])
    return np.maximum.accumulate(np.where(scores < before, np.arange(len(run)), -1))


def _on_one_grid(
    runs: Sequence[RunRecord], leaders: Mapping[RunRecord, Integers], cost: Cost, metric: str | None
) -> tuple[Floats, Floats]:
    """A row for each run. One with no result yet counts as worst; one that has ended keeps its best."""
    spent = [cost(run) for run in runs]
    x = np.unique(np.concatenate(spent))
    if len(x) > CURVE_POINTS:
        x = x[np.searchsorted(x, np.linspace(x[0], x[-1], CURVE_POINTS)).clip(max=len(x) - 1)]
    rows = []
    for run, costs in zip(runs, spent, strict=True):
        leader = np.r_[-1, leaders[run]][np.searchsorted(costs, x, "right")]
        values = run.metrics.get(metric, run.values) if metric else run.values
        rows.append(np.where(leader < 0, np.inf * run.sign, values[leader]))
    return x, np.array(rows)
