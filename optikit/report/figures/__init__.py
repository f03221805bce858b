"""A scenario's figures, as the JSON that plotly.js draws."""

from collections.abc import Mapping

from optikit.report.figures import described, landscape, progress, tradeoff
from optikit.report.figures.drawing import Figure
from optikit.report.findings import Findings

__all__ = ["Figure", "figures_of"]


def figures_of(findings: Findings, colours: Mapping[str, str]) -> dict[str, list[Figure]]:
    """By section of the page. A figure that would have nothing to show is left out."""
    if findings.recommendation is None:
        return {}
    sections = {
        "comparison": [progress.final_scores(findings, colours), *progress.best_so_far(findings, colours)],
        "space": [tradeoff.pareto_front(findings), *landscape.maps(findings)],
        "trainings": described.compared(findings, colours),
        "close_up": described.close_up(findings),
    }
    return {name: [figure for figure in figures if figure] for name, figures in sections.items()}
