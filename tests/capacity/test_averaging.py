import math
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from innocap import analyze, estimate
from innocap.errors import InputError
from tests.capacity.split_systems import HALVING, QUIET, Spectrum, System, averaging_study

MIXING = np.random.default_rng(0).normal(size=(4, 4))
SPECTRUM = Spectrum("", (0.9, 0.6, 0.3, 0.1), 8, 4000)
X, NEW = (SPECTRUM.record(np.random.default_rng(seed)) @ MIXING + 7 for seed in (1, 2))
SPLIT = estimate(X)


def test_eigentasks_of_a_new_readout_are_white_and_ordered_by_how_they_repeat():
    y = SPLIT.eigentasks(NEW)
    flat = y.reshape(-1, 4)
    np.testing.assert_allclose(flat.T @ flat / len(flat), np.eye(4), atol=0.08)
    np.testing.assert_allclose(np.mean(y[0] * y[1], axis=0), SPECTRUM.gamma, atol=0.06)
    assert estimate(SPLIT.eigentasks(NEW, keep=2)).c_ip == pytest.approx(1.5, abs=0.03)
    np.testing.assert_allclose(SPLIT.eigentasks(NEW[0, 0], keep=3), y[0, 0, :3])


def test_eigentasks_keep_their_signs_in_other_data_and_units():
    units = [1e-6, 1, 1e3, 1]
    alike = SPLIT.eigentasks(NEW) * estimate(NEW * units).eigentasks(NEW * units)
    assert (alike.mean(axis=(0, 1)) > 0.9).all()


def test_eigentasks_take_named_and_complex_readouts():
    named = xr.DataArray(NEW, dims=("trial", "step", "feature")).transpose()
    for same in (named, NEW[..., ::2] + 1j * NEW[..., 1::2]):
        np.testing.assert_allclose(SPLIT.eigentasks(same), SPLIT.eigentasks(NEW))


@pytest.mark.parametrize(
    ("x", "keep", "words"),
    [
        (NEW[..., :3], None, "4 features"),
        (NEW[0] * np.nan, None, "NaN"),
        *((NEW, keep, "from 1 to the rank, 4") for keep in (0, 5, -1, 1.5, True)),
    ],
)
def test_eigentasks_refuse(x, keep, words):
    with pytest.raises(InputError, match=words):
        SPLIT.eigentasks(x, keep)


def test_averaged_is_what_real_averaging_gives():
    real, foretold = estimate(X.reshape(2, 4, -1, 4).mean(axis=1)), SPLIT.averaged(4)
    assert foretold.c_ip == pytest.approx(real.c_ip, abs=real.half_width)
    np.testing.assert_allclose(foretold.gamma, real.gamma, atol=0.03)
    np.testing.assert_allclose(foretold.N, SPLIT.N / 4, rtol=0.01)
    np.testing.assert_allclose(foretold.S, SPLIT.S, atol=0.01)
    low, high = foretold.gamma_interval.T
    assert (low < foretold.gamma).all()
    assert (high - low < 0.1).all()
    assert "the mean of 4 trials)" in repr(foretold)


@given(st.integers(1, 30), st.integers(1, 30))
def test_averaging_twice_is_averaging_once(first, second):
    twice, once = SPLIT.averaged(first).averaged(second), SPLIT.averaged(first * second)
    assert twice.c_ip_interval == pytest.approx(once.c_ip_interval)
    assert SPLIT.c_ip <= once.c_ip <= once.rank


@pytest.mark.parametrize(
    "system",
    [
        replace(HALVING, steps=500, trials=8),
        System(2, 4, steps=1000, radius=0.95, noise=2),
        replace(QUIET, gain=0.1, steps=300),
    ],
    ids=str,
)
def test_averaged_covers_the_closed_form(system):
    answered, error, covered = averaging_study(system, [system.trials], 40)[system.trials]
    assert answered == 1
    assert abs(error) < 0.03 * system.c_ip(system.trials)
    assert covered >= 0.85


def test_a_mean_that_is_seldom_foretold_still_covers():
    faint = Spectrum("", (0.013,), 16, 1000)
    [(answered, _, covered)] = averaging_study(faint, [1000], 100).values()
    assert 0.05 < answered < 0.4 and covered > 0.9


def test_more_trials_than_were_taken_are_foretold_only_if_resolved():
    low, high = SPLIT.averaged(100).c_ip_interval
    assert low < SPECTRUM.c_ip(100) < high
    assert "the mean of 100 trials, foretold from 8" in repr(SPLIT.averaged(100))
    assert SPLIT.averaged(math.inf).c_ip == SPLIT.averaged(10**400).c_ip == 4
    faint = estimate(HALVING.record(np.random.default_rng(0)))
    for m in (40, 256, math.inf):
        with pytest.raises(InputError, match="16 trials of each input cannot foretell"):
            faint.averaged(m)


@pytest.mark.parametrize("m", [0, -2, 2.5, math.nan, True, "4", None, [2, 4]])
def test_averaged_needs_a_count(m):
    with pytest.raises(InputError, match="whole number of trials"):
        SPLIT.averaged(m)


def test_the_split_of_an_analysis_averages_alike():
    split = analyze(X, tasks=False).points[0].split
    assert split.averaged(8).c_ip_interval == pytest.approx(SPLIT.averaged(8).c_ip_interval)
