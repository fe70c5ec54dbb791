import numpy as np
import pytest

from innocap import crossed_split
from innocap.capacity.crossed import CrossedMoments
from innocap.errors import InputError
from tests.capacity.split_systems import PARTS, crossed_record, crossed_study

WEIGHTS = (1, 0.7, 0.5, 0.3)


def sample(shape=(3, 3, 2, 500), seed=0):
    return crossed_record(WEIGHTS, shape, 0.0, np.random.default_rng(seed))


def test_parts_stand_as_the_squares():
    split = crossed_split(sample((5, 6, 2, 20_000)))
    parts = [getattr(split, part) for part in PARTS]
    assert parts == pytest.approx(np.square(WEIGHTS) / np.sum(np.square(WEIGHTS)), abs=0.01)
    assert sum(parts) == pytest.approx(split.rank)


@pytest.mark.parametrize("weights", [WEIGHTS, (1, 0.7, 0, 0.3)])
def test_the_smallest_design_is_unbiased_and_covered(weights):
    errors, covered = crossed_study(weights, (2, 2, 2, 1000), 0.5, 0, seeds=120)
    assert abs(errors).max() < 0.006
    assert covered.min() >= 0.88


def test_units_offset_and_a_duplicate_change_nothing():
    x = np.concatenate([sample(), sample(seed=1)], axis=-1)
    plain = crossed_split(x)
    dressed = crossed_split(np.concatenate([x * [1e-9, 1e9], x[..., :1] + 1e5], axis=-1))
    assert dressed.rank == plain.rank == 2
    for part in PARTS:
        assert dressed.intervals[part] == pytest.approx(plain.intervals[part], abs=1e-6)


def test_the_split_agrees_with_the_parts():
    x = sample()
    moments = CrossedMoments(x[0, 0, 0])
    for trials in x:
        moments.add(iter(repeats) for repeats in trials)
    split, parts = moments.results()
    assert split.c_ip == pytest.approx(parts.input)
    assert split.c_ip_interval == pytest.approx(parts.intervals["input"])
    assert (split.inputs, split.trials) == (3, 18)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (sample()[0], "noise records, repeats"),
        (sample()[:, :, :1], "3, 3 and 1"),
        (sample()[:1], "1, 3 and 2"),
        (sample()[..., :3, :], "too few steps"),
        (sample() * [np.nan], "input 0, noise record 0, repeat 0, step 0"),
    ],
)
def test_bad_input_names_its_cause(x, cause):
    with pytest.raises(InputError, match=cause):
        crossed_split(x)


def test_gain_that_varies_between_trials_is_not_taken_for_mixing():
    assert crossed_study((1, 0.1, 0, 0.003), (3, 3, 2, 500), 0, 0.01, seeds=100)[1].min() >= 0.85


def drifting(seed, shape):
    """Shares of 0.8 and 0.2 in a circuit's response, two unrecorded noises, and the time."""
    rng, (inputs, records, _, steps) = np.random.default_rng(seed), shape
    x = 0.8 * rng.normal(size=(inputs, 1, 1, steps)) + 0.4 * rng.normal(size=(records, 1, steps))
    return x, rng.normal(size=(2, *shape)), np.linspace(0, 1, np.prod(shape)).reshape(shape)


@pytest.mark.parametrize("shape", [(2, 2, 2, 3000), (6, 3, 2, 1000)])
@pytest.mark.parametrize("noise", [1, 0.01])
def test_a_warm_up_is_unrecorded(shape, noise):
    x, w, time = drifting(0, shape)
    split = crossed_split(np.stack([x + 0.2**0.5 * w[0], noise * w[1] + 3 * time], axis=-1))
    assert [getattr(split, part) for part in PARTS] == pytest.approx([0.64, 0.16, 0, 1.2], abs=0.04)
    assert np.ptp(split.intervals["input"]) < 0.1


@pytest.mark.parametrize("shape", [(2, 2, 2, 3000), (6, 3, 2, 1000)])
def test_a_creeping_phase_is_unrecorded(shape):
    x, w, time = drifting(0, shape)
    z = x * np.exp(1j * np.radians(10) * time) + 0.03 * (w[0] + 1j * w[1])
    split = crossed_split(z[..., None])
    assert [getattr(split, part) for part in PARTS] == pytest.approx([0.8, 0.2, 0, 1], abs=0.04)


def test_trimming_equals_leaving_the_step_out():
    x = sample()
    x[1, 2, 0, 7] = np.nan
    split = crossed_split(x, trim=True)
    assert split.intervals == crossed_split(np.delete(x, 7, axis=3)).intervals
    assert "1 of 500 steps (7)" in repr(split)
