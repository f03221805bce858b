"""report.html: one file that needs no network."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

from optikit.core.values import strict_json
from optikit.report import appraisal, tables, wording
from optikit.report.comparison import Overall
from optikit.report.figures import Figure, figures_of
from optikit.report.figures.drawing import palette
from optikit.report.findings import Findings
from optikit.study.records import StudyRecord

_FIGURE_BYTES = 7_000_000  # later scenarios keep their tables alone; plotly.js takes 5 MB more
_SHOWN_APART = ("seed", "optimizer", "optimizer_settings", "parameter_order")


def render_page(
    record: StudyRecord, findings: Sequence[Findings], overall: Overall | None, notes: Sequence[str]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("optikit.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(appraisal=appraisal, tables=tables, wording=wording, settings_of=_settings)
    return environment.get_template("report.html.jinja").render(
        record=record,
        scenarios=list(zip(findings, _figures(findings), strict=True)),
        overall=overall,
        notes=notes,
        versions=_versions(record),
        study_settings=_flattened(record.file),
        plotly=files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8"),
    )


def _figures(findings: Sequence[Findings]) -> list[dict[str, list[Figure]] | None]:
    colours = palette([standing.label for each in findings for standing in each.standings])
    drawn: list[dict[str, list[Figure]] | None] = []
    size = 0
    for each in findings:
        groups = figures_of(each, colours) if size < _FIGURE_BYTES else {}
        size += sum(len(json.dumps(figure.plot)) for group in groups.values() for figure in group)
        drawn.append(groups if size < _FIGURE_BYTES or not drawn else None)
    return drawn


def _versions(record: StudyRecord) -> dict[str, str]:
    """Each package's version when the runs began; several if they were resumed after an upgrade."""
    seen: dict[str, dict[str, None]] = {}
    for run in (run for scenario in record.scenarios for run in scenario.runs):
        for package, version in run.stored.state["versions"].items():
            seen.setdefault(package, {})[version] = None
    return {package: ", ".join(versions) for package, versions in seen.items()}


def _settings(findings: Findings) -> dict[str, str]:
    runs = findings.scenario.runs
    definition = runs[0].stored.definition if runs else {}
    return _flattened({key: value for key, value in definition.items() if key not in _SHOWN_APART})


def _flattened(settings: dict[str, Any]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(strict_json(value), ensure_ascii=False)
        for key, value in settings.items()
        if value not in (None, "", [], {})
    }
