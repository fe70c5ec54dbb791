import numpy as np
import pytest

from innocap import estimate
from innocap.capacity.floor import without_floor
from innocap.errors import InputError

MIXING = np.random.default_rng(0).normal(size=(3, 3))


def measure(seed, signal, noise, floor=0.1, steps=1000):
    """Three mixed directions with these rms values, and a record of the floor alone."""
    rng = np.random.default_rng(seed)
    x = signal * rng.normal(size=(steps, 3)) + noise * rng.normal(size=(4, steps, 3))
    x = x + floor * rng.normal(size=x.shape)
    return estimate(x @ MIXING), floor * rng.normal(size=(steps, 3)) @ MIXING + 5


@pytest.mark.parametrize(
    ("signal", "noise", "truth", "rank"),
    [([1, 0.2, 0.3], [0, 0.2, 0], 2.5, 3), ([1, 0.2, 0], [1, 0, 0], 1.5, 2)],
)
def test_the_circuits_own_capacity_is_unbiased_and_covered(signal, noise, truth, rank):
    pairs = [measure(seed, signal, noise) for seed in range(60)]
    results = [without_floor(split, [floor[:400], floor[400:]]) for split, floor in pairs]
    values, low, high = np.array([(r.c_ip, *r.c_ip_interval) for r in results]).T
    assert np.mean([split.c_ip for split, _ in pairs]) < truth - 0.15
    assert values.mean() == pytest.approx(truth, abs=0.015)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert np.median(high - low) / 2 < 1.4 * 1.96 * values.std()
    assert {r.resolved_rank for r in results} == {rank}


def test_no_floor_changes_nothing_and_floor_alone_resolves_nothing():
    split, floor = measure(0, 1, 0.5, floor=0)
    result = without_floor(split, [floor])
    assert (result.c_ip, result.resolved_rank) == (pytest.approx(split.c_ip), 3)
    split, floor = measure(0, 0, 0)
    assert without_floor(split, [floor]).resolved_rank == 0


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda floor: [3 * floor], "far noisier"),
        (lambda floor: [floor[:10]], "needs 32"),
        (lambda floor: [], "needs 32"),
        (lambda floor: [floor[:, :2]], r"\(steps, 3\)"),
        (lambda floor: [floor * np.nan], "NaN"),
    ],
)
def test_a_record_that_cannot_be_the_floor_is_refused(spoil, cause):
    split, floor = measure(0, 1, 0)
    with pytest.raises(InputError, match=cause):
        without_floor(split, spoil(floor))
