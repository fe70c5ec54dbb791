import numpy as np
import pytest

from innocap import estimate
from innocap.capacity.moments import Moments
from innocap.capacity.split import split_of
from tests.capacity.situations import DRIFT, OTHERS, SCATTER, SLOW, Draw, Situation

WARM_UP, CREEP = DRIFT[0], DRIFT[7]


@pytest.mark.parametrize("situation", DRIFT, ids=str)
def test_drift_is_not_signal(situation):
    mean, covered, half_width, _ = situation.study(16)
    assert mean < situation.truth + 0.03
    assert covered >= 0.8
    assert half_width < 0.1 or situation.shape[:2] == (1, 2)


@pytest.mark.parametrize("situation", SCATTER, ids=str)
def test_a_few_trials_that_differ_are_covered(situation):
    assert situation.study(50)[1] >= 0.86


@pytest.mark.parametrize("situation", SLOW[1:], ids=str)
def test_many_slow_features_give_a_lower_bound(situation):
    split = estimate(situation.record(0))
    assert split.c_ip < situation.truth < split.c_ip_interval[1]
    assert f"record {split.steps_needed:,} or more" in repr(split)


def test_the_steps_that_are_asked_for_are_enough():
    short = SLOW[1]
    steps = estimate(short.record(0)).steps_needed
    split = estimate(Situation("", (1, 4, steps, 30), 24, short.make).record(0))
    assert split.steps_needed is None
    assert split.c_ip == pytest.approx(24, abs=0.3)


@pytest.mark.parametrize("situation", OTHERS, ids=str)
def test_other_benches_are_near_the_truth(situation):
    splits = [estimate(situation.record(seed)) for seed in range(3)]
    assert any(s.c_ip_interval[0] <= situation.truth <= s.c_ip_interval[1] for s in splits)


@pytest.mark.parametrize("situation", [WARM_UP, CREEP], ids=str)
def test_drift_is_reported_whatever_the_units_and_chunks(situation):
    x = situation.record(0)
    split = estimate(x)
    assert split.drift > 0.5
    assert "drift" in repr(split)
    dressed = estimate(np.concatenate([x * [1e-6, 1e3] + 5, x[..., :1]], axis=-1))
    first, second = Moments(x[0, 0]), Moments(x[0, 0])
    for place, trials in enumerate(x):
        (first if place < 7 else second).add(iter(list(trials)), place)
    first.merge(second)
    for other in (dressed, split_of(first)):
        assert other.c_ip_interval == pytest.approx(split.c_ip_interval, abs=1e-5)


@pytest.mark.parametrize("shape", [(400, 2, 1, 2), (200, 3, 2, 2), (20, 2, 500, 2), (2, 4, 900, 8)])
def test_a_steady_bench_is_left_as_it_is(shape):
    draws = [Draw(np.random.default_rng(seed), shape) for seed in range(10)]
    splits = [estimate(d.signal() + 0.5 * d.noise()) for d in draws]
    assert not any(split.drift or split.steps_needed for split in splits)
    assert np.mean([split.gamma for split in splits]) == pytest.approx(0.8, abs=0.01)
