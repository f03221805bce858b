"""`optikit init --data`: an objective, a search space and a study that run on the user's own file."""

import math
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optikit.cli.data import pointing_to_set, print_summary
from optikit.cli.terminal import say
from optikit.config.toml import comment, keys
from optikit.core.errors import InputError, StorageError
from optikit.data import Dataset
from optikit.data.loading import read_dataset
from optikit.data.settings import DataSettings
from optikit.data.suggest import Rows, suggest
from optikit.data.timings import read_timings
from optikit.federated.hierarchical.objective import HierarchicalFile
from optikit.objectives.files import Loading

Table = dict[str, Any]

_USUAL_CLIENTS = 10
_MOST_GROUP_CLIENTS = 15
_MOST_COLUMNS_LISTED = 80
_TYPICAL = {"edge_rounds": 10, "local_steps": 3}
_STUDY = {"optimizers": ["auto", "random"], "seeds": 2, "budget": 300, "trainings": 20}


def scaffold(
    folder: Path,
    data: Path,
    given: Mapping[str, Any],
    *,
    rows: Rows | None,
    timings: Path | None,
    name: str | None,
) -> None:
    name = _file_name(name or data.absolute().stem)
    paths = [folder / kind / f"{name}.toml" for kind in ("objectives", "search_spaces", "studies")]
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} is already there, and nothing is overwritten; choose another --name")
    given = dict(given)
    timings_text = given.pop("timings", {})
    if timings_text and not (timings and isinstance(timings_text, dict)):
        raise InputError("--set timings.KEY=VALUE says how to read the file given with --timings")
    with pointing_to_set():
        suggestion = suggest(data, given, rows=rows)
        dataset = read_dataset(DataSettings.parse(suggestion.settings), Path(), data)

    tables = _tables(dataset, suggestion.settings)
    tables["data"] = {"path": _seen_from(folder, data)} | tables["data"]
    tables["deployment"] = _measured(timings, timings_text) if timings else _invented(dataset, tables["data"])
    space = _space(tables["training"]["learning_rate"])
    time_scale = _time_scale(paths[0], tables, space, dataset)
    if timings:  # only now, since a path through objectives/ leads nowhere until that folder exists
        tables["deployment"]["timings"] = _seen_from(folder, timings)
    objective = _objective(name, tables, time_scale, suggestion.reasons)
    study = keys({"description": f"The best configuration for {name}", "objective": name, **_STUDY})
    _write(dict(zip(paths, (objective, keys(space), study), strict=True)))

    print_summary(data, dataset.summary | {"notes": suggestion.reasons + dataset.reading.notes})
    say(f"\nWrote {', '.join(map(str, paths))}.")
    if not timings:
        say(f"The timings under [deployment] in {paths[0]} are invented; put in your own.")
    here = folder.resolve() == Path.cwd().resolve()
    say(f"Next: optikit run {shlex.quote(name if here else str(paths[2]))}")


def _file_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "data"


def _seen_from(folder: Path, path: Path) -> str:
    """A path for the objective file: relative inside the workspace, so that the two can move together."""
    folder, path = folder.resolve(), path.expanduser().resolve()
    inside = path.is_relative_to(folder)
    return (Path(os.path.relpath(path, folder / "objectives")) if inside else path).as_posix()


def _tables(dataset: Dataset, settings: Table) -> dict[str, Table]:
    partition = "column" if dataset.client_names else "group" if settings.get("group") else "iid"
    return {
        "data": {key: value for key, value in settings.items() if key != "path"} | _inputs(dataset),
        "partition": {"kind": partition},
        "model": {"kind": "rnn" if len(dataset.input_shape) == 2 else "mlp", "hidden_size": 32},
        "training": {"global_rounds": 30, "batch_size": 16, "learning_rate": _learning_rate(dataset)},
    }


def _inputs(dataset: Dataset) -> Table:
    """The columns by name, so that a later export with another column does not silently change the model."""
    found = dataset.preprocessing
    categorical = list(found.get("categories", ()))
    names = [*found.get("channels", found.get("numeric", ())), *categorical]
    in_file = {column["name"] for column in dataset.reading.columns if column["type"] != "array"}
    if not 0 < len(names) <= _MOST_COLUMNS_LISTED or not in_file.issuperset(names):
        return {}
    return {"columns": names} | ({"categorical": categorical} if categorical else {})


def _learning_rate(dataset: Dataset) -> float:
    """Plain SGD takes smaller steps on many inputs, and on a squared error."""
    rate = 0.2 if len(dataset.input_shape) == 2 else 0.1 if math.prod(dataset.input_shape) <= 200 else 0.02
    return rate if dataset.classes else rate / 4


def _measured(timings: Path, text_settings: Table) -> Table:
    timings = timings.expanduser().absolute()
    with pointing_to_set("timings."):
        clients = len(read_timings(timings, **text_settings).client_names)
    return {"timings": str(timings), **text_settings, "capacity": math.ceil(clients / 3)}


def _invented(dataset: Dataset, settings: Table) -> Table:
    clients = min(_USUAL_CLIENTS, max(len(dataset.train) // 10, 1))
    if dataset.client_names:
        clients = len(dataset.client_names)
    elif settings.get("group") and dataset.groups is not None:
        clients = min(max(len(set(dataset.groups.tolist())), clients), _MOST_GROUP_CLIENTS)
    return {
        **({"client_names": dataset.client_names} if dataset.client_names else {}),
        "edge_of": [client * math.ceil(clients / 5) // clients for client in range(clients)],
        "step_time": [1 + client % 4 for client in range(clients)],
        "upload_time": [4 + 3 * client % 7 for client in range(clients)],
        "capacity": math.ceil(clients / 3),
        "time_unit": "ms",
    }


def _space(learning_rate: float) -> Table:
    return {
        "edge_rounds": {"type": "int", "low": 2, "high": 20},
        "local_steps": {"type": "int", "low": 1, "high": 5},
        "hidden_size": {"type": "int", "low": 8, "high": 64, "step": 8},
        "learning_rate": {"type": "choice", "values": [learning_rate / 4, learning_rate / 2, learning_rate]},
        "priority": {"type": "permutation"},
    }


def _time_scale(path: Path, tables: Mapping[str, Table], space: Table, dataset: Dataset) -> float:
    """A few times a typical training's time. Building the objective also proves that the files will load."""
    file = HierarchicalFile.parse({**tables, "space": space, "time_scale": 1})
    return float(f"{4 * file.build(Loading(path, tables, dataset)).time_of(_TYPICAL):.1g}") or 1.0


def _objective(name: str, tables: Mapping[str, Table], time_scale: float, reasons: list[str]) -> str:
    invented = (
        ""
        if "timings" in tables["deployment"]
        else (
            'These timings are invented. Put in your own, or replace the lists by timings = "FILE.csv" '
            "with the columns client, edge, step time and upload time. "
        )
    )
    remarks = {
        "data": reasons,
        "partition": ['How samples reach clients: "iid", "dirichlet", "group", "column" or "nway".'],
        "deployment": [
            f"{invented}Timings are for the model and batch above, and scale with others.",
            "capacity is how many clients can upload at once; set it to what your network allows.",
        ],
    }
    text = keys(
        {
            "description": f"Federated training on {name}",
            "space": name,
            "loss_weight": 0.6,
            "time_weight": 0.4,
        }
    )
    text += comment(
        "Time counts as 1 - exp(-time / time_scale). This is four times a typical training's time."
    )
    text += keys({"time_scale": time_scale})
    for title, table in tables.items():
        text += f"\n[{title}]\n{''.join(map(comment, remarks.get(title, ())))}{keys(table)}"
    return text


def _write(files: Mapping[Path, str]) -> None:
    try:
        contents = {path: text.encode() for path, text in files.items()}
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            path.write_bytes(content)
    except UnicodeError:
        raise InputError("a path or column name is not UTF-8, which TOML needs; rename it") from None
    except OSError as error:
        raise StorageError(f"{error.filename}: {error.strerror}") from None
