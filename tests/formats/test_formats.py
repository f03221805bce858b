"""What each format version stored still opens, whole. A version's folder is never changed.

To add one, run study.toml with an empty loss table, export it as CSV, and keep the four files.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import optikit as ok
from optikit.cache import table
from optikit.study import store

HERE = Path(__file__).parent
VERSIONS = sorted(int(folder.name) for folder in HERE.glob("[0-9]*"))


@pytest.fixture(params=VERSIONS)
def kept(request):
    return HERE / str(request.param)


@pytest.fixture
def old_study(kept, tmp_path):
    (tmp_path / "old").mkdir()
    shutil.copy(kept / "study.db", tmp_path / "old")
    return tmp_path / "old"


def test_every_format_version_has_its_files():
    assert list(range(1, max(store.FORMAT.version, table.FORMAT.version) + 1)) == VERSIONS


def test_a_store_exports_every_trial(optikit, kept, old_study):
    assert optikit("export", old_study, "--to", "csv")[0] == 0
    expected = pd.read_csv(kept / "trials.csv")
    pd.testing.assert_frame_equal(pd.read_csv(old_study / "trials.csv")[expected.columns], expected)


def test_a_store_gives_its_answer_and_weights(optikit, kept, old_study):
    assert optikit("report", old_study)[0] == 0
    expected, answer = (json.loads((folder / "best.json").read_text()) for folder in (kept, old_study))
    for key in ("params", "score", "metrics", "test"):
        assert answer[key] == expected[key]
    model = {}
    exec((old_study / "best_model.py").read_text(), model)
    assert not model["build_model"]().load_state_dict(torch.load(old_study / "best_weights.pt")).missing_keys


def test_a_store_resumes_with_more_seeds(kept, old_study):
    trials = ok.run_study(
        HERE / "study.toml", out=old_study, workers=1, overrides={"seeds": 3}
    ).to_dataframe()
    expected = pd.read_csv(kept / "trials.csv")
    assert sorted(trials[trials.seed < 2].seconds) == pytest.approx(sorted(expected.seconds))  # not run again
    assert len(trials) == len(expected) * 3 // 2


def test_a_loss_table_answers_the_study_that_filled_it(kept, cache_dir, tmp_path):
    shutil.copy(kept / "losses.db", cache_dir)
    trials = ok.run_study(HERE / "study.toml", out=tmp_path, workers=1).to_dataframe()
    assert not trials.trained.any()
    assert sorted(trials.loss) == pytest.approx(sorted(pd.read_csv(kept / "trials.csv").loss))
