from pathlib import Path

import numpy as np
import pytest

from optikit.core.errors import InputError
from optikit.data.loading import load_dataset
from optikit.data.reading import Reading
from optikit.data.settings import DataSettings, TextSettings
from optikit.data.suggest import suggest
from optikit.data.tables.parsing import read_table


def load(source, **settings):
    return load_dataset(DataSettings.parse(settings), folder=Path(), source=source)


def suggested(path, rows=None, **given):
    suggestion = suggest(path, given, rows=rows)
    return suggestion, load(path, **suggestion.settings)


def columns_of(path, **settings):
    """Each column's numbers or, if it holds none, its texts."""
    table = read_table(path, TextSettings.parse(settings), Reading())
    return {c.name: (c.texts if np.isnan(c.numbers).all() else c.numbers).tolist() for c in table.columns}


def refusal(source, **settings):
    with pytest.raises(InputError) as caught:
        load(source, **settings)
    return str(caught.value)


def write(path, rows, separator=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def unscaled(dataset, split):
    """A split's inputs in the file's own units, as (samples, instants, channels) or (samples, values)."""
    scaling, inputs = dataset.preprocessing["scaling"], getattr(dataset, split).inputs
    if dataset.preprocessing["kind"] == "signal":
        inputs = inputs.reshape(len(inputs), -1, len(scaling["mean"]))
    return inputs[..., : len(scaling["mean"])] * np.array(scaling["scale"]) + scaling["mean"]


def everything(dataset):
    return np.concatenate([unscaled(dataset, split) for split in ("train", "validation", "test")])


def readings(count=40):
    """A small table of samples, header first."""
    rng = np.random.default_rng(0)
    return [["temp", "load_kw", "mode", "state"]] + [
        [
            f"{rng.normal(20, 9):.2f}",
            f"{rng.uniform(1000, 3000):.1f}",
            ["auto", "by hand"][n % 3 > 0],
            ["ok", "worn"][n % 2],
        ]
        for n in range(count)
    ]


def vibration(length=120, machines=("Pump A", "Pump B")):
    """A long table in which `x` tells the row's recording (thousands) and its instant."""
    rows = [["x", "y", "machine", "state"]]
    recordings = [(machine, state) for machine in machines for state in ("ok", "worn")]
    for number, (machine, state) in enumerate(recordings):
        rows += [
            [1000 * number + t, f"{np.sin(t * (1 + number) / 3):.3f}", machine, state] for t in range(length)
        ]
    return rows


def cycles(folder, count=60):
    """A file for each channel. The mean of PS1 tells the first label, and that of TS1 the second."""
    rng, labels = np.random.default_rng(0), [[[3, 100][n % 2], n % 3] for n in range(count)]
    for name, length, column in (("PS1", 40, 0), ("TS1", 8, 1)):
        write(folder / f"{name}.txt", [rng.normal(row[column], 0.1, length).round(3) for row in labels], "\t")
    write(folder / "profile.txt", labels, "\t")
    (folder / "description.txt").write_bytes("Temperature in °C, 60 cycles\n".encode("cp1252"))
    return folder
