import pickle
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from optikit.core.errors import InputError
from optikit.data import Dataset
from tests.data.helpers import load, refusal


def save_images(folder, name="{label}_{n}.png", count=8, colour=False):
    rng = np.random.default_rng(0)
    for label, top in (("rolled-in_scale", 100), ("patches", 255)):
        for n in range(count):
            path = folder / name.format(label=label, n=n, split="validation" if n < 2 else "train")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(0, top, (12, 20, 3) if colour else (12, 20), np.uint8)).save(path)
    return folder


def test_the_class_may_be_in_the_name_or_the_folder(tmp_path):
    by_name = load(save_images(tmp_path / "a"), image_size=8)
    by_folder = load(save_images(tmp_path / "b", "{label}/IMG {n}.PNG"), image_size=8)
    assert (by_name.classes, by_name.input_shape) == (("patches", "rolled-in_scale"), (1, 8, 8))
    assert by_name.fingerprint == by_folder.fingerprint
    assert ((by_name.train.inputs.mean(axis=(1, 2, 3)) < 0) == by_name.train.targets).all()


def test_a_validation_folder_stays_the_validation_split(tmp_path):
    dataset = load(save_images(tmp_path, "{split}/images/{label}/{n}.png", colour=True), image_size=8)
    assert dataset.summary["samples"] == {"train": 10, "validation": 4, "test": 2}
    assert dataset.input_shape == (3, 8, 8)
    assert dataset.train.inputs.std(axis=(0, 2, 3)) == pytest.approx([1, 1, 1], abs=1e-4)


def test_sixteen_bit_images_keep_their_contrast(tmp_path):
    for n in range(12):
        Image.fromarray(np.full((8, 8), 1000 * (n + 1), np.uint16)).save(tmp_path / f"{'ab'[n % 2]}_{n}.png")
    assert len(np.unique(load(tmp_path).train.inputs)) == 8


def test_a_picture_that_is_there_twice_is_used_once(tmp_path):
    shutil.copy(save_images(tmp_path) / "patches_1.png", tmp_path / "patches_50.png")
    (tmp_path / "._patches_1.png").write_bytes(b"left by macOS")
    summary = load(tmp_path).summary
    assert sum(summary["samples"].values()) == 16
    assert "patches_50.png, the same as patches_1.png" in summary["dropped"][0]


@pytest.mark.parametrize("kept", [0, 150])
def test_a_corrupt_image_is_reported_by_file(tmp_path, kept):
    path = save_images(tmp_path) / "patches_3.png"
    path.write_bytes(path.read_bytes()[:kept])
    assert "patches_3.png: the image is corrupt" in refusal(tmp_path)
    assert sum(load(tmp_path, drop_bad=True).summary["samples"].values()) == 15


def test_images_of_one_class_are_refused(tmp_path):
    assert 'single class "patches"' in refusal(save_images(tmp_path), files="patches*")


INPUTS = np.random.default_rng(0).normal(5, 3, (40, 6, 2))
TARGETS = np.arange(40) % 2 * 8 + 2


def test_arrays_are_split_scaled_and_picklable():
    dataset = Dataset.from_arrays(INPUTS, TARGETS, clients=np.arange(40) // 20)
    assert (dataset.classes, dataset.client_names, dataset.input_shape) == (("2", "10"), ("0", "1"), (6, 2))
    assert dataset.train.inputs.mean(axis=(0, 1)) == pytest.approx([0, 0], abs=1e-5)
    assert (dataset.train.inputs.dtype, dataset.train.targets.dtype) == (np.float32, np.int64)
    assert pickle.loads(pickle.dumps(dataset)).fingerprint == dataset.fingerprint
    assert load(dataset, path="elsewhere.csv") is dataset


def test_array_files_read_as_the_arrays_themselves(tmp_path):
    np.savez(tmp_path / "a.npz", X=INPUTS, y=TARGETS)
    savemat(tmp_path / "a.mat", {"accel": INPUTS, "fault": TARGETS.astype(float)})
    expected = Dataset.from_arrays(INPUTS, TARGETS).fingerprint
    assert load(tmp_path / "a.npz").fingerprint == expected
    assert load(tmp_path / "a.mat", columns="accel", label="fault").fingerprint == expected


def test_several_values_can_be_predicted():
    assert Dataset.from_arrays(INPUTS[:, 0], INPUTS[:, :3, 1], task="regression").outputs == 3


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        (INPUTS, TARGETS[1:], "40 inputs, but targets have the shape"),
        (INPUTS.ravel(), TARGETS, "inputs have the shape"),
        (np.where(np.arange(40)[:, None] == 3, np.inf, 0), TARGETS, r"inputs\[3, 0\] is inf"),
        (INPUTS, [None, *TARGETS[1:]], r"targets\[0\] is empty"),
        (INPUTS, np.eye(2)[TARGETS % 4 // 2], "one name or number for each sample"),
        (INPUTS, INPUTS[:, 0, 0], 'task = "regression"'),
        ([[1, 2], [3]], [0, 1], "the same shape"),
        (np.ones((40, 8, 8, 3)), TARGETS, "channels last"),
        (INPUTS * 1e200, TARGETS, "too large"),
    ],
)
def test_wrong_arrays_are_refused(inputs, targets, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(inputs, targets)
