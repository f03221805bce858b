"""Keep what this optikit stores, as the files of its format: python tests/formats/keep.py FOLDER"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
KINDS = ("hierarchical", "trainers", "wireless", "asynchronous", "python", "function", "synthetic")


def keep(study, folder):
    with tempfile.TemporaryDirectory() as scratch:
        for command in (["run", study, "--out", scratch, "--workers=1"], ["export", scratch, "--to=csv"]):
            environment = os.environ | {"OPTIKIT_CACHE_DIR": scratch}
            subprocess.run([sys.executable, "-m", "optikit", *command], cwd=HERE, env=environment, check=True)
        folder.mkdir(parents=True)
        for name in ("study.db", "losses.db", "best.json", "trials.csv"):
            if Path(scratch, name).exists():
                shutil.copy(Path(scratch, name), folder)


if __name__ == "__main__":
    keep("study.toml", Path(sys.argv[1]))
    for kind in KINDS:
        keep(f"kinds/{kind}.toml", Path(sys.argv[1], kind))
