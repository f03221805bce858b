"""How the time and memory of reading grow with the file: `python -m benchmarks.reading`.

The files hold simulated vibration in the fan file's layout, at its size (153,000 rows) and ten times that.
"""

import json
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.progress import Progress, print_table
from optikit.data import DataSettings, load_dataset

SIGNAL = {"label": "wconfid", "group": "pctid", "window": 32, "steps": 8, "stride": 8, "compression": 4}
CASES = {
    "signal": (SIGNAL, {}),
    "signal, semicolons and decimal commas": (SIGNAL, {"sep": ";", "decimal": ","}),
    "rows as samples": ({"label": "wconfid"}, {}),
}


def write_file(path, times, **dialect):
    recording = np.arange(51).repeat(3_000 * times)
    values = np.random.default_rng(0).normal(size=(len(recording), 3))
    frame = pd.DataFrame({"wconfid": recording // 17 + 1, "pctid": 20 + 5 * (recording % 17)})
    frame[["x", "y", "z"]] = values
    frame.to_csv(path, index=False, float_format="%.3f", **dialect)


def read_once(path, settings):
    """Processor seconds (the best of three) and the peak of allocated memory, without the imports."""

    def read():
        start = time.process_time()
        _ = load_dataset(DataSettings.parse(settings), folder=Path(), source=path).fingerprint
        return time.process_time() - start

    seconds = min(read() for _ in range(3))
    tracemalloc.start()
    read()
    return {"seconds": seconds, "megabytes": tracemalloc.get_traced_memory()[1] / 1e6}


def measure(settings, dialect):
    results = []
    with TemporaryDirectory() as folder:
        for times in (1, 10):
            path = Path(folder, f"{times}.csv")
            write_file(path, times, **dialect)
            command = [sys.executable, "-m", "benchmarks.reading", "--read", str(path), json.dumps(settings)]
            results.append(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))
    return results


def main():
    progress, rows = Progress("reading"), []
    for name, case in CASES.items():
        small, large = progress.measure(name, lambda case=case: measure(*case))
        rows.append([name])
        for key, form in (("seconds", "{:.2f} s"), ("megabytes", "{:.0f} MB")):
            rows[-1] += [form.format(small[key]), form.format(large[key]), f"{large[key] / small[key]:.1f}"]
    print_table(["Read as", "Time, 1x", "Time, 10x", "Ratio", "Memory, 1x", "Memory, 10x", "Ratio"], rows)


if __name__ == "__main__":
    if "--read" in sys.argv:
        print(json.dumps(read_once(sys.argv[2], json.loads(sys.argv[3]))))
    else:
        main()
