from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from innocap import estimate
from innocap.errors import InputError
from tests.capacity.split_systems import QUIET, System, gamma_study, study

X = System(4, 4, steps=600).play(np.random.default_rng(0))
PLAIN = estimate(X)


def textbook(x):
    """S and N by the corrected formulas, written out."""
    mean = x.mean(axis=0)
    residuals = (x - mean).reshape(-1, x.shape[-1])
    noise = residuals.T @ residuals / ((len(x) - 1) * x.shape[1])
    return np.cov(mean.T, bias=True) - noise / len(x), noise


def test_matrices_are_the_textbook_ones_and_all_figures_agree():
    signal, noise = textbook(X)
    np.testing.assert_allclose(PLAIN.S + PLAIN.N, signal + noise, rtol=1e-9)
    np.testing.assert_allclose(PLAIN.N, noise, rtol=0.01)
    assert np.trace(np.linalg.solve(PLAIN.S + PLAIN.N, PLAIN.S)) == pytest.approx(PLAIN.c_ip)
    assert PLAIN.gamma.sum() == pytest.approx(PLAIN.c_ip)
    assert PLAIN.c_ip + PLAIN.c_i == pytest.approx(PLAIN.rank)
    whitened = PLAIN.whitener.T @ PLAIN.signal @ PLAIN.whitener
    np.testing.assert_allclose(whitened, np.diag(sorted(PLAIN.gamma)[::-1]), atol=1e-9)
    assert repr(PLAIN).startswith(f"Split(C_ip = {PLAIN.c_ip:.2f} [")


@pytest.mark.parametrize(
    "system",
    [
        System(2, 2),
        System(16, 4, steps=500),
        System(2, 4, radius=0.98),
        System(2, 4, steps=500, noise=0.001),
        System(2, 4, steps=500, noise=30),
        System(2, 2, steps=100, inputs=6),
    ],
    ids=str,
)
def test_unbiased_with_intervals_that_cover_and_are_not_loose(system):
    error, covered, width = study(system, seeds=100)
    assert abs(error) < 0.005
    assert covered >= 0.88
    assert width < 1.3


@pytest.mark.parametrize("flaw", [{"gain": 0.01}, {"offset": 0.01}, {"offset": 3}], ids=str)
def test_intervals_cover_what_varies_from_trial_to_trial(flaw):
    assert study(replace(QUIET, steps=500, **flaw), seeds=100)[1] >= 0.85


def test_the_bias_from_inverting_sigma_is_taken_off():
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(20, 1, 400, 30)) + 0.5 * rng.normal(size=(20, 4, 400, 30))
    plain = [np.trace(np.linalg.solve(s + n, s)) for s, n in map(textbook, xs)]
    assert np.mean(plain) < 24 - 0.3
    assert np.mean([estimate(x).c_ip for x in xs]) == pytest.approx(24, abs=0.1)


def test_the_bias_from_centring_is_taken_off():
    rng = np.random.default_rng(0)
    slow = np.repeat(rng.normal(size=(600, 1, 20, 1)), 16, axis=2)
    xs = slow + rng.normal(size=(600, 4, 320, 1))
    # With either correction missing, the mean is under 0.49.
    assert np.mean([estimate(x).c_ip for x in xs]) == pytest.approx(0.5, abs=0.008)


@pytest.mark.parametrize(
    "gamma",
    [[0] * 50, [0.55] * 20, 0.9 * 0.7 ** np.arange(20), [1 - 1e-6, 1 - 1e-6, 0.999, 0.3]],
    ids=["empty", "equal", "falling", "quiet"],
)
def test_each_gamma_is_covered(gamma):
    covered, intervals = gamma_study(gamma, trials=2, steps=1024, seeds=20)
    assert covered.mean() >= 0.9
    assert covered[[0, -1]].mean() >= 0.85
    assert np.median(np.diff(intervals)) < 0.2


@given(st.integers(0, 10**6))
def test_intervals_hold_their_estimates_and_stay_within_the_rank(seed):
    rng = np.random.default_rng(seed)
    inputs, trials, steps, d = shape = rng.integers([1, 2, 16, 1], [8, 8, 200, 6])
    parts = [(inputs, 1, steps, d), shape, (inputs, trials, 1, d), (inputs, 1, 1, d)]
    x = sum(10 ** rng.uniform(-2, 1) * rng.normal(size=part) for part in parts)
    split = estimate(x * rng.uniform(1, 3, size=(trials, 1, 1)))
    values = np.append(split.gamma, split.c_ip)
    low, high = np.vstack([split.gamma_interval, split.c_ip_interval]).T
    assert (np.minimum(values, 0) - 1e-9 <= low).all()
    assert (low - 1e-9 <= values).all()
    assert (values - 1e-9 <= high).all()
    assert (high <= np.append(np.ones(d), d) + 1e-9).all()
    whitened = split.whitener.T @ split.signal @ split.whitener
    np.testing.assert_allclose(whitened, np.diag(split.gamma), atol=1e-6)


def test_trimming_says_what_was_left_out():
    split = estimate([X[0], X[1, :590], X[2], X[3]], trim=True)
    assert split.c_ip == estimate(X[:, :590]).c_ip
    assert "10 of 600 steps (590 to 599)" in repr(split)


def test_intervals_cover_under_the_stopping_rule():
    assert study(System(2, 4, steps=500), seeds=100, half_width=0.035)[1] >= 0.9


@given(st.lists(st.integers(-9, 9), min_size=4, max_size=4), st.floats(-1e6, 1e6))
def test_units_and_offsets_change_nothing(exponents, offset):
    split = estimate((X + offset) * 10.0 ** np.array(exponents))
    assert split.rank == 4
    assert split.c_ip_interval == pytest.approx(PLAIN.c_ip_interval, abs=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("offset", [0, 1000])
def test_duplicated_dependent_and_constant_channels_add_no_rank(dtype, offset):
    x = (X + offset).astype(dtype)
    extra = [x[..., 0], x @ dtype([0.3, -1.7, 0.2, 1]), 0 * x[..., 0], 0 * x[..., 0] + dtype(0.1)]
    split = estimate(np.concatenate([x, np.stack(extra, axis=-1)], axis=-1))
    assert split.rank == 4
    assert split.c_ip_interval == pytest.approx(PLAIN.c_ip_interval, abs=1e-3)


def test_a_tiny_direction_counts_in_full():
    x = X.copy()
    x[..., 1] = x[..., 0] + 1e-5 * x[..., 1]
    assert estimate(x).c_ip == pytest.approx(PLAIN.c_ip, abs=1e-3)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int64])
def test_integers_do_not_wrap(dtype):
    codes = np.round(X * 2000 + 16_000)
    assert estimate(codes.astype(dtype)).c_ip == pytest.approx(estimate(codes).c_ip)


def test_complex_features_lists_and_any_memory_order():
    for x in [X[..., ::2] + 1j * X[..., 1::2], X.tolist(), np.asfortranarray(X), X[None]]:
        assert estimate(x).c_ip == pytest.approx(PLAIN.c_ip)


def test_identical_trials_have_no_innovation():
    split = estimate(np.stack([X[0]] * 3))
    assert (split.c_i, split.c_ip_interval) == (0, (4, 4))


def test_a_lone_spike_in_the_signal_leaves_c_i_near_the_textbook_value():
    x = X.copy()
    x[:, 300] += [1000, -500, 200, 0]
    signal, noise = textbook(x)
    plain = np.trace(np.linalg.solve(signal + noise, noise))
    assert estimate(x).c_i == pytest.approx(plain, rel=0.05)


def spoiled(value):
    x = X.copy()
    x[2, 17, 1] = value
    return x


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (spoiled(np.nan), "trial 2, step 17, feature 1"),
        (spoiled(np.inf), "NaN or infinity"),
        (X * 1e200, "too large"),
        (X[:1], "one trial"),
        (X[0], "shape"),
        (X[None, None], "shape"),
        (X[:, :0], "empty"),
        (X.swapaxes(1, 2), "too few steps"),
        ([X[0], X[1, :-1]], "one length"),
        (X.astype(str), "must hold numbers"),
        (np.ma.masked_greater(X, 2), "masked"),
        (np.ones_like(X), "constant"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_input_names_its_cause(x, cause):
    with pytest.raises(InputError, match=cause):
        estimate(x)


def test_public_recordings(recordings):
    def c_i(x):
        return pytest.approx(estimate(x).c_i, rel=0.019)

    folder = recordings / "repeated"
    y = np.loadtxt(
        folder / "WH_EstimationExample.csv", skiprows=1, delimiter=",", usecols=range(20, 30)
    )
    assert c_i(y.T.reshape(10, 2, 4096, 1)) == 0.4333
    y = loadmat(folder / "Schroeder80mV.mat")["V2"][0, 11608:][:10240]
    assert c_i(y.reshape(10, 1024, 1)) == 3.07e-5
    for level, expected in [(5, 5.575e-4), (50, 4.916e-6), (150, 1.038e-5)]:
        y = loadmat(folder / f"silverbox_noel/SNJP_ym_full_FNSI_{level}.mat")["ym"]
        assert c_i(y.reshape(30, 8192, 1)[5:]) == expected
    y = np.load(folder / "fine_steering_mirror/y_300mV_test.npy")
    assert c_i(y.transpose(2, 3, 0, 1)) == 2.27e-4
    nodes = []
    for path in sorted(recordings.glob("reservoir/spring_mass/*.h5")):
        with h5py.File(path) as file:
            nodes.append(file["time_series/nodes/positions"][:, 1:, :2].reshape(899, 30))
    # Two directions hold only the trials' offsets. The textbook gives them gammas of -0.3 in all,
    # and C_i = 11.15.
    assert c_i(nodes) == 11.15 - 0.3
