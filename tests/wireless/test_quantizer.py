import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optikit import InputError
from optikit.federated.wireless import levels_for, quantize, upload_bits

VECTOR = np.array([0.3, -1.2, 0.0, 0.05, 2.0, -0.7])


def draws(vector, levels, count=100_000):
    """Every copy is a bucket of its own, so one call gives independent draws."""
    return quantize(np.tile(vector, (count, 1)), levels, np.random.default_rng(0), bucket_size=len(vector))


@pytest.mark.parametrize("levels", [1, 2, 3, 15, 255])
def test_the_mean_is_the_vector_and_the_variance_is_exact(levels):
    spacing = np.linalg.norm(VECTOR) / levels
    fractions = (np.abs(VECTOR) / spacing) % 1
    variances = spacing**2 * fractions * (1 - fractions)
    errors = draws(VECTOR, levels) - VECTOR
    assert (np.abs(errors.mean(axis=0)) <= 4 * np.sqrt(variances / len(errors))).all()
    assert np.square(errors).sum(axis=1).mean() == pytest.approx(variances.sum(), rel=0.01)


def test_a_worked_vector_takes_the_two_neighbouring_levels():
    # (3, -4) has norm 5. With 2 levels, 3 lies at 1.2 spacings of 2.5, and 4 at 1.6.
    first, second = draws(np.array([3.0, -4.0]), 2).T
    assert (set(first), set(second)) == ({2.5, 5}, {-2.5, -5})
    assert [(first == 5).mean(), (second == -5).mean()] == pytest.approx([0.2, 0.6], abs=0.005)


@pytest.mark.parametrize("vector", [[0.0, 0.0], [0.0, -0.7, 0.0], []])
def test_zeros_and_a_lone_value_stay_as_they_are(vector):
    assert quantize(vector, 7, np.random.default_rng(0)) == pytest.approx(vector, rel=1e-15)


def test_buckets_keep_a_large_value_from_drowning_small_ones():
    vector = [1000.0, 0.0, 0.003, 0.004, -0.5]
    assert quantize(vector, 5, np.random.default_rng(0), bucket_size=2) == pytest.approx(vector)


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=30), st.integers(1, 31))
def test_every_value_fits_the_bits_that_are_billed(values, bits):
    levels, norm = levels_for(bits), np.linalg.norm(values)
    places = np.abs(quantize(values, levels, np.random.default_rng(0))) / (norm or 1) * levels
    assert places == pytest.approx(places.round(), abs=1e-5)
    assert places.round().max() < 2**bits


@pytest.mark.parametrize(
    ("size", "levels", "bucket_size", "bits"),
    [
        (10, 1, None, 10 * 2 + 32),
        (10, 2, None, 10 * 3 + 32),
        (10, 255, None, 10 * 9 + 32),
        (10, 256, None, 10 * 10 + 32),  # the paper's 2^8 levels need a ninth bit
        (10, 3, 4, 10 * 3 + 3 * 32),
        (10, 3, 99, 10 * 3 + 32),
        (10, None, 4, 320),
    ],
)
def test_bit_counts(size, levels, bucket_size, bits):
    assert upload_bits(size, levels, bucket_size=bucket_size) == bits


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rng: quantize([1.0], 0, rng), "levels must be at least 1"),
        (lambda rng: quantize([1.0], 2.5, rng), "levels must be a whole number"),
        (lambda rng: quantize([np.nan], 3, rng), "only finite numbers"),
        (lambda rng: quantize([1.0], 3, rng, bucket_size=0), "bucket_size must be at least 1"),
        (lambda rng: levels_for(33), "bits must be at most 32"),
    ],
)
def test_wrong_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call(np.random.default_rng(0))
