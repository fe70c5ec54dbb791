from itertools import permutations

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from innocap import crossed_split, estimate
from innocap.capacity.arrays import AXES, as_symbols, as_trials, trimmed
from innocap.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 1, 60, 3)) + 0.5 * RNG.normal(size=(2, 4, 60, 3))
NAMED = xr.DataArray(X, dims=AXES)


@pytest.mark.parametrize("order", list(permutations(AXES)))
def test_named_dimensions_come_in_any_order(order):
    np.testing.assert_array_equal(as_trials(NAMED.transpose(*order)), X)


def test_absent_dimensions_have_one_entry():
    np.testing.assert_array_equal(as_trials(NAMED[0, :, :, 0].T), X[:1, :, :, :1])
    np.testing.assert_array_equal(as_trials(NAMED[:, 0].T, single=True), X[:, :1])
    np.testing.assert_array_equal(as_trials(NAMED[0, 0, :, 0], single=True), X[:1, :1, :, :1])
    with pytest.raises(InputError, match="one trial"):
        estimate(NAMED[0, 0])


def test_names_count_in_a_list_and_unnamed_axes_go_by_position():
    np.testing.assert_array_equal(as_trials([trial.T for trial in NAMED[0]]), X[:1])
    np.testing.assert_array_equal(as_trials(xr.DataArray(X)), X)


def test_a_complex_feature_is_split_after_the_axes_are_ordered():
    z = (NAMED[..., 0] + 1j * NAMED[..., 1]).T
    np.testing.assert_array_equal(as_trials(z), X[..., :2])


def test_the_crossed_split_takes_names():
    x = X[:, None, :2] + RNG.normal(size=(2, 3, 2, 60, 3))
    named = xr.DataArray(x, dims=["input", "noise_record", "trial", "step", "feature"])
    assert crossed_split(named.T).input == pytest.approx(crossed_split(x).input)


def test_symbols_match_the_readout():
    u = X[:, 0, :, :2]
    named = xr.DataArray(u, dims=["input", "step", "channel"])
    np.testing.assert_array_equal(as_symbols(named.T, 2, 60), u)
    np.testing.assert_array_equal(as_symbols(named[..., 0].T, 2, 60), u[..., :1])
    np.testing.assert_array_equal(as_symbols(u[..., 0] + 1j * u[..., 1], 2, 60), u)
    for one in [u[0, :, 0], u[0, :, :1], u[:1, :, 0], u[0, :, 0].tolist()]:
        np.testing.assert_array_equal(as_symbols(one, 1, 60), u[:1, :, :1])
    with pytest.raises(InputError, match=r"must be \(2, 60\)"):
        as_symbols(u[0], 2, 60)
    with pytest.raises(InputError, match="u has masked"):
        as_symbols(list(np.ma.masked_greater(u, 1)), 2, 60)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (NAMED.rename(step="time"), "'time'.*rename"),
        (NAMED.isel(step=0), "must be 'step'"),
        (xr.DataArray(X).T, "dim_3"),
        (NAMED.to_dataset(name="x"), "is a Dataset"),
        ({"x": X}, "is a dict"),
        ("run.zarr", "a str"),
        (None, "a NoneType"),
        (iter(X), "must hold numbers"),
        ([], "empty"),
        (list(np.ma.masked_greater(X[0], 2)), "masked.*trim=True"),
        ([list(trials) for trials in np.ma.masked_greater(X, 2)], "masked"),
        ([X[0, 0], X[0, 1, :-1]], "one length.*trim=True"),
        ([X[0], X[1, :3]], "same shape"),
    ],
)
def test_what_cannot_be_placed_is_refused(x, cause):
    with pytest.raises(InputError, match=cause):
        estimate(x)


@given(st.sets(st.integers(0, 49), max_size=10), st.integers(50, 60), st.booleans())
def test_trimming_leaves_out_the_same_steps_of_every_trial(gaps, length, masked):
    x = X.copy()
    x[1, 2, sorted(gaps), 0] = np.nan
    given = [list(np.ma.masked_invalid(each) if masked else each) for each in x]
    given[0][1] = given[0][1][:length]
    result = trimmed(as_trials(given, ragged=True))
    kept = sorted(set(range(length)) - gaps)
    assert result.kept.tolist() == kept
    np.testing.assert_array_equal(result.x, X[:, :, kept])
    assert bool(result.left_out) == (len(kept) < 60)


def test_trimming_says_what_is_gone_and_refuses_to_lose_most():
    x = [np.ma.masked_array(X[0, 0], X[0, 0] == X[0, 0, 7, 1]), X[0, 1, :55].astype(int)]
    assert trimmed(as_trials(x, ragged=True)).left_out.endswith("6 of 60 steps (7, 55 to 59)")
    with pytest.raises(InputError, match="only 20 of 60"):
        trimmed(as_trials([X[0, 0], X[0, 1, :20]], ragged=True))
