"""The built-in simulated network as the files that a user would bring."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from optikit.core.errors import StorageError
from optikit.strategy.files import BUILT_IN, EXAMPLES, load_strategy, write_text
from optikit.strategy.simulation import METRICS, simulate_records, simulate_telemetry

_SECONDS_APART, _INSTANTS = 5, 121


def write_example(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files written, and those left as they were."""
    contents: dict[str, Callable[[], str]] = {
        path.name: path.read_text for path in sorted(EXAMPLES.glob("*.toml"))
    }
    contents |= {"records.csv": lambda: simulate_records().to_csv(), "telemetry.csv": _telemetry}
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"{folder}: {error.strerror}") from None
    kept = [folder / name for name in contents if (folder / name).exists()]
    written = [folder / name for name in contents if folder / name not in kept]
    for path in written:
        write_text(path, contents[path.name]())
    return written, kept


def _telemetry() -> str:
    lines = [",".join(["time", "entity", *METRICS])]
    for entity, measured in simulate_telemetry(load_strategy(BUILT_IN[0]), _INSTANTS).items():
        for instant, row in enumerate(np.column_stack([measured[name] for name in METRICS])):
            lines.append(",".join([str(instant * _SECONDS_APART), entity, *(f"{x:.2f}" for x in row)]))
    return "\n".join(lines) + "\n"
