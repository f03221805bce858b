"""The files to deploy: best.json, and the winner's weights with the code that loads them."""

import base64
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from optikit.core.errors import StorageError
from optikit.core.values import strict_json
from optikit.report.findings import Findings

BEST, WEIGHTS, SOURCE = "best.json", "best_weights.pt", "best_model.py"


def write_answer(findings: Findings, model: Mapping[str, Any] | None, folder: Path) -> list[Path]:
    """An earlier answer's files are replaced or removed, so that what lies there belongs together."""
    contents: dict[str, bytes] = {}
    if findings.recommendation:
        facts = findings.as_json()
        best = {**facts["best"], "scenario": facts["name"], "model": None}
        best |= {key: facts[key] for key in ("simulated", "weights", "limits", "target", "time_unit")}
        if model:
            contents = {WEIGHTS: _state_dict(model["weights"]), SOURCE: model["source"].encode()}
            best["model"] = {"source": SOURCE, "weights": WEIGHTS} | {
                k: model[k] for k in ("inputs", "classes")
            }
        contents = {BEST: f"{json.dumps(strict_json(best), indent=2)}\n".encode(), **contents}
    for name in (BEST, WEIGHTS, SOURCE):
        with replacing(folder / name) as draft:
            if name in contents:
                draft.write_bytes(contents[name])
    return [folder / name for name in contents]


def scenario_folder(position: int, name: str) -> str:
    """A scenario's name is the user's text, so only its letters and digits go into a path."""
    return "-".join(["scenario", str(position + 1), *re.findall(r"[A-Za-z0-9]+", name[:60])])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the file's place once it is whole. With no draft written, the file goes."""
    draft = path.parent / f".{path.name}.draft"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.unlink(missing_ok=True)
            yield draft
            if draft.exists():
                draft.replace(path)
            else:
                path.unlink(missing_ok=True)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(
            f"{path}: cannot write it: {error.strerror}; choose another place with --out"
        ) from None


def _state_dict(archive: str) -> bytes:
    import torch

    buffer = io.BytesIO()
    with np.load(io.BytesIO(base64.b64decode(archive)), allow_pickle=False) as arrays:
        torch.save({name: torch.from_numpy(arrays[name]) for name in arrays.files}, buffer)
    return buffer.getvalue()
