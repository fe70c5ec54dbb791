"""`score` on arrays, against scikit-learn, published baselines and systems with a known error."""

import json
import math

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from innocap import score
from innocap.analysis.scores.ridge import RIDGES
from innocap.errors import InputError
from innocap.signals.equalisation import message, received
from tests.analysis.scores.systems import SYSTEMS, System, delayed, low_passed, reservoir, taps


@pytest.fixture(scope="module")
def small():
    """x of (2, 3, 400, 10), u and a target."""
    return System(taps, 0.7, inputs=2, trials=3, steps=400).draw(0)


def ridge_fit(x, z, steps, ridge):
    """scikit-learn's, on some steps of every trial of x, (inputs, trials, steps, features)."""
    rows = x.swapaxes(1, 2)[steps].reshape(-1, x.shape[-1])
    model = make_pipeline(StandardScaler(), Ridge(ridge * len(rows)))
    return model.fit(rows, z[steps].repeat(x.shape[1]))


def held_out(x, z, blocks, ridge):
    """scikit-learn's estimates at the scored steps, as (steps, trials)."""
    guess = np.zeros((*z.shape, x.shape[1]))
    for first in range(0, 32, 2):
        near = np.isin(blocks, np.arange(first - 1, first + 3) % 32)
        test = np.isin(blocks, [first, first + 1])
        model = ridge_fit(x, z, (blocks >= 0) & ~near, ridge)
        rows = x.swapaxes(1, 2)[test]
        guess[test] = model.predict(rows.reshape(-1, x.shape[-1])).reshape(rows.shape[:2])
    return guess[blocks >= 0]


def nmse_of(x, z, blocks, ridge):
    wanted = z[blocks >= 0]
    return np.mean((held_out(x, z, blocks, ridge) - wanted[:, None]) ** 2) / wanted.var()


def test_error_ridge_and_weights_are_scikit_learns():
    x, u, z = System(reservoir, 0.05, inputs=2, trials=2, steps=200).draw(0)
    x = x * np.logspace(-6, 3, 30) + 5
    own = score(x, u, z)
    place = list(RIDGES).index(own.ridge)
    below, best, above = (nmse_of(x, z, own.blocks, r) for r in RIDGES[place - 1 : place + 2])
    assert own.nmse == pytest.approx(best, rel=1e-7)
    assert below > best < above
    model = ridge_fit(x, z, own.blocks >= 0, own.ridge)
    assert own.predict(x[1, 0]) == pytest.approx(model.predict(x[1, 0]), abs=1e-6)
    assert own.predict(x) == pytest.approx(x @ own.weights + own.intercept)


def test_the_error_rate_is_that_of_scikit_learns_estimates():
    x, u, _ = SYSTEMS["two levels"].draw(0)
    own, z = score(x, u, "delay1"), np.roll(u, 1)
    guess = held_out(x, z, own.blocks, own.ridge)
    wrong = np.sign(guess) != z[own.blocks >= 0][:, None]
    assert own.error_rate == pytest.approx(wrong.mean())
    assert own.error_rate_interval[0] < wrong.mean() < own.error_rate_interval[1]
    assert own.example == pytest.approx(np.array([z[0, 39:239], guess[:200, 0]]))
    # With no error in n steps, the rate may still be about 3 / n.
    assert own.baseline_error_rate == 0
    assert own.baseline_error_rate_interval == pytest.approx((0, 3.84 / own.steps), rel=0.01)


def test_the_mean_of_the_trials_has_the_error_rate_of_the_real_mean():
    x, u, _ = SYSTEMS["two levels"].draw(0)
    own, real = score(2 * x, u, "delay1"), score(x.mean(axis=1, keepdims=True), u, "delay1")
    assert own.averaged(4).error_rate == pytest.approx(real.error_rate)
    assert own.averaged(2).averaged(2).error_rate_interval == pytest.approx(
        real.error_rate_interval
    )
    assert own.averaged(2).error_rate is None and real.error_rate < own.error_rate / 4


def test_a_readout_that_holds_nothing_of_its_target_may_be_a_coin():
    scores = [score(*SYSTEMS["parity of a linear readout"].draw(seed)) for seed in range(20)]
    rates = np.array(
        [[own.error_rate_interval, own.baseline_error_rate_interval] for own in scores]
    )
    assert np.mean((rates[..., 0] < 0.5) & (rates[..., 1] > 0.5)) > 0.9
    assert sum(own.noise_part_interval[0] == 0 for own in scores) >= 19


def test_a_slow_target_does_not_push_the_interval_up():
    """With some twenty independent steps, the target's variance is measured a tenth short."""
    rng = np.random.default_rng(0)
    z = low_passed(rng.normal(size=(3000, 100)), 0.98, axis=0)[1000:]
    ends = np.array(
        [score((s + rng.normal(0, 0.5, 2000))[:, None], None, s).nmse_interval for s in z.T]
    )
    assert np.mean(ends[:, 0] > 0.2) < 0.07 and np.mean(ends[:, 1] < 0.2) < 0.07


def test_more_features_than_steps_are_scored_and_learn_nothing_by_heart():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 120)) + 0.01 * rng.normal(size=(4, 100, 120))
    assert score(x, None, rng.normal(size=(100, 10))).nmse.min() > 0.85


def test_inputs_that_are_all_alike_still_have_an_independent_law(small):
    u = np.random.default_rng(0).uniform(0, 0.5, 400)
    x = small[0] + delayed(u, range(10))
    as_trials = score(x.reshape(6, 400, 10), u, "narma2")
    assert score(x, [u, u], "NARMA-2").nmse == pytest.approx(as_trials.nmse)


def test_averaging_is_that_of_real_means(small):
    x, u, z = small
    own = score(x, u, z)
    assert own.averaged(3).nmse == pytest.approx(score(x.mean(axis=1, keepdims=True), u, z).nmse)
    pairs = (x + np.roll(x, 1, axis=1)) / 2
    assert own.averaged(2).nmse == pytest.approx(score(pairs, u, z).nmse)
    assert own.averaged(1) is own and own.error_rate is None


@pytest.mark.parametrize(
    ("task", "history", "published", "scatter"),
    [
        ("narma10", 10, 0.343, 0.012),
        ("narma10", 20, 0.157, 0.008),
        ("narma10", None, 0.143, 0.008),
        ("narma10-tanh", None, 0.125, 0.005),
        ("narma2", 1, 0.417, 0.006),
        ("narma2", None, 0.161, 0.005),
    ],
)
def test_narma_has_its_known_baselines(task, history, published, scatter):
    u = np.random.default_rng(1).uniform(-1, 1, 40_000)
    assert score(u[:, None], u, task, history=history).baseline == pytest.approx(
        published, abs=scatter
    )


def test_narma_follows_its_definition_at_any_scale_of_the_input():
    u, y, y2 = np.random.default_rng(0).uniform(0, 0.5, 600), np.zeros(601), np.zeros(601)
    for t in range(9, 600):
        y[t + 1] = 0.3 * y[t] + 0.05 * y[t] * y[t - 9 : t + 1].sum() + 1.5 * u[t - 9] * u[t] + 0.1
        y2[t + 1] = 0.4 * y2[t] + 0.4 * y2[t] * y2[t - 1] + 0.6 * u[t] ** 3 + 0.1
    x = np.column_stack([y[1:], y2[1:]])
    for played in u, 4 * u - 1, 0.3 * u + 7:
        scores = score(x, played, ["narma10", "narma2"])
        assert scores.nmse.max() < 1e-3
        assert scores["narma10"].weights == pytest.approx([1, 0], abs=0.03)
        assert ("rescaled" in repr(scores)) == (played is not u)


@pytest.mark.parametrize(
    ("snr", "published"), [(12, 0.085), (16, 0.018), (20, 0.0053), (32, 0.0022)]
)
def test_a_linear_filter_equalises_the_channel_as_published(snr, published):
    sent = message(0, 0, 100_000)
    u = received(sent, snr, np.random.default_rng(0))
    own = score(u[:, None], u, np.roll(sent, 2), history=20)
    assert own.baseline_error_rate == pytest.approx(published, rel=0.15)


def test_the_message_never_changes():
    assert message(1, 0, 8).tolist() == [-1, -1, -1, -1, 1, 3, -1, 3]


def test_memory_and_parity_have_their_closed_forms():
    u = np.random.default_rng(0).choice([0.0, 5.0], 20_000)
    scores = score(low_passed(u, 0.8)[:, None], u, "delay0,delay1,delay4,parity2")
    assert 1 - scores.nmse == pytest.approx([0.36, 0.36 * 0.64, 0.36 * 0.64**4, 0], abs=0.015)
    assert scores.baseline == pytest.approx([0, 0, 0, 1], abs=0.005)
    product = delayed(u / 2.5 - 1, range(3)).prod(axis=1, keepdims=True)
    exact = score(product, u, "parity3")
    assert (exact.error_rate, exact.nmse_interval[0]) == (0, 0)
    assert exact.weights == pytest.approx([1])


@pytest.mark.parametrize("name", ["two levels", "slow readout and target"])
def test_intervals_hold_the_truth(name):
    system = SYSTEMS[name]
    held, widths = [], []
    for seed in range(20):
        x, _, z = system.draw(seed)
        own = score(x, None, z)
        for ends, truth in [
            (own.nmse_interval, system.least_error()),
            (own.noise_free_interval, system.least_error(math.inf)),
            (own.noise_part_interval, system.noise_part(own.weights)),
        ]:
            held.append(ends[0] < truth < ends[1])
        widths.append((own.nmse, np.ptp(own.nmse_interval)))
    assert np.mean(held) > 0.85
    assert np.median(widths, axis=0)[1] < 7 * np.std(widths, axis=0)[0]


@pytest.mark.parametrize("differences", [{"offsets": 0.7}, {"gains": 0.3}])
def test_the_interval_allows_for_new_trials_that_differ(differences):
    system, held, named = System(taps, 0.2, **differences), 0, 0
    for seed in range(12):
        x, _, z = system.draw(seed)
        own = score(x, None, z)
        held += (
            own.nmse_interval[0] < system.error(own.weights, own.intercept) < own.nmse_interval[1]
        )
        named += "whole trials differ" in repr(own)
    assert held >= 10 and named >= 10


def test_chance_is_seldom_taken_for_trials_that_differ():
    rng = np.random.default_rng(0)
    scores = score(rng.normal(size=(2, 1000, 5)), None, rng.normal(size=(1000, 300)))
    assert sum(bool(own.notes) for own in scores) < 10
    assert scores.nmse_interval.max() < 1.5


def test_a_limit_that_the_trials_do_not_resolve_is_withheld(small):
    x, u, z = small
    faint = np.random.default_rng(0).normal(size=x[..., :1].shape)
    own = score(np.concatenate([x, faint], axis=-1), u, z)
    assert own.noise_free is own.noise_free_interval is None
    assert own.averaged(3).nmse < own.nmse
    with pytest.raises(InputError, match="too faint"):
        own.averaged(1000)
    single = score(x[:, :1], u, z)
    assert single.noise_part is single.noise_free is None


def test_a_slow_readout_learns_nothing_across_the_edges_of_blocks():
    """Neighbouring steps would give away an unrelated target that is as slow."""
    white = np.random.default_rng(0).normal(size=(2500, 140))
    values = low_passed(low_passed(white, 0.97, axis=0), 0.97, axis=0)[500:]
    assert score(values[:, :100], None, values[:, 100:]).nmse.mean() > 0.97


@pytest.mark.parametrize("layout", ["inputs", "end to end", "shifted"])
def test_a_repeat_of_a_test_step_is_never_in_training(layout):
    """A wide readout could learn any target by heart, if it met the same steps again."""
    rng = np.random.default_rng(0)
    s, u, z = rng.normal(size=(300, 150)), rng.normal(size=300), rng.normal(size=300)
    steps = np.tile(np.arange(300), 4)
    steps = {
        "inputs": steps.reshape(4, -1),
        "end to end": steps[None],
        "shifted": steps.reshape(3, -1),
    }[layout]
    x = s[steps][:, None] + 0.01 * rng.normal(size=(len(steps), 1, steps.shape[1], 150))
    own = score(x, u[steps], z[steps], history=1)
    assert own.nmse > 0.95
    assert len(set(steps[own.blocks >= 0])) == own.steps > 230
    assert (own.trials, "earlier" in own.notes[0]) == (4 if layout == "inputs" else 1, True)


def test_held_and_sparse_symbols_are_no_repeats():
    rng = np.random.default_rng(0)
    for u in rng.choice([-1.0, 1.0], 200).repeat(100), (rng.random(20_000) < 0.01) * 1.0:
        assert score(u[:, None], u, "delay1").steps == 20_000 - 39


def test_every_shape_gives_the_same_score(small):
    x, u, z = small
    expected = score(x, u, z).nmse
    named = xr.DataArray(x, dims=["input", "trial", "step", "feature"]).transpose("step", ...)
    target = xr.DataArray(z.T, dims=["step", "input"])
    assert score(named, u, target).nmse == pytest.approx(expected)
    assert score(x[..., ::2] + 1j * x[..., 1::2], u, z.ravel()).nmse == pytest.approx(expected)
    assert score(x[0, 0], u[0], list(z[0])).nmse == score(x[:1, :1], u[:1], z[:1]).nmse
    assert score(x[0], u[0], lambda u: np.roll(u, 2)).nmse == score(x[0], u[0], "delay2").nmse
    two = np.stack([u[::-1], u], axis=-1)
    assert score(x, two, "delay2@1").nmse == pytest.approx(score(x, u, "delay2").nmse)
    assert "first drive" in score(x, two, "delay2").notes[0]


def test_missing_steps_keep_the_target_in_line(small):
    x, u, _ = small
    x = x.copy()
    x[1, 2, 100:110] = np.nan
    own = score(x, u, "delay3", trim=True)
    assert own.steps == 2 * (400 - 39 - 10) and (own.blocks[:, 100:110] == -1).all()
    assert own.nmse == pytest.approx(nmse_of(x, np.roll(u, 3, axis=1), own.blocks, own.ridge))


def test_many_targets_score_as_each_would_alone(small):
    x, u, z = small
    targets = np.stack([z, np.sign(z), u**2], axis=-1)
    scores = score(x, u, targets)
    for own, target in zip(scores, np.moveaxis(targets, -1, 0), strict=True):
        alone = score(x, u, target)
        assert own.nmse_interval == pytest.approx(alone.nmse_interval)
        assert (own.ridge, own.error_rate) == (alone.ridge, alone.error_rate)
    assert score(x, u, {"mine": z})["mine"].nmse == pytest.approx(scores[0].nmse)
    assert json.loads(json.dumps(scores[1].to_dict(), allow_nan=False))["task"] == "target 1"


@given(st.integers(-100, 100), st.floats(-1e4, 1e4), st.permutations(range(10)))
def test_units_offsets_and_order_do_not_matter(small, power, offset, order):
    x, _, z = small
    unit = 10.0**power
    changed = np.concatenate([(x[..., order] + offset) * unit, np.full_like(x[..., :1], 0.1)], -1)
    own = score(changed, None, (z - offset) / unit**0.5)
    assert own.nmse_interval == pytest.approx(score(x, None, z).nmse_interval, rel=1e-6)
    assert own.weights[-1] == 0


def test_a_narma_10_that_diverges_is_named():
    u = np.random.default_rng(0).uniform(0, 0.5, 3000)
    u[2000:2040] = np.sort(u)[-40:]
    with pytest.raises(InputError, match=r"diverges at step 2,0\d\d of input 0.*narma10-tanh"):
        score(u[:, None], u, "narma10")
    assert score(u[:, None], u, "narma10-tanh").nmse < 1.1


RNG = np.random.default_rng(0)
U = RNG.uniform(-1, 1, 2000)
X = delayed(U, range(3))


@pytest.mark.parametrize(
    ("arguments", "keywords", "named"),
    [
        ((X, RNG.normal(size=2000), "narma10"), {}, "this one is not uniform"),
        ((X, np.sign(U), "narma2"), {}, "this one is binary"),
        ((X, np.sort(U), "narma2"), {}, "not independent"),
        ((X, U, "parity3"), {}, "needs a binary input"),
        ((X, U * 0, "parity3"), {}, "runs from 0 to 0"),
        ((X, U, "channel"), {}, "channel-equalisation"),
        ((X, U, "narma30"), {}, "no task 'narma30'"),
        ((X, U, "parity0"), {}, "no task"),
        ((X, U, "delay1@1"), {}, "last drive is 0"),
        ((X, U, "delay1990"), {}, "too few steps"),
        ((X, np.sign(U), "parity9999"), {}, "too few steps"),
        ((X, np.sin(np.arange(2000) * np.pi / 20), U), {}, "repeat an earlier"),
        ((X[:60], U[:60], U[:60]), {}, "too few steps"),
        ((X, None, "narma2"), {}, "pass it as u"),
        ((X, U), {}, "needs a task"),
        ((X, U, []), {}, "empty"),
        ((X, U, U[1:]), {}, r"must be \(2000,\)"),
        ((X, U, object()), {}, "must hold numbers"),
        ((X, U, U * np.nan), {}, "the target holds NaN"),
        ((X, U, U * 1j), {}, "complex"),
        ((X, U, U * 0 + 0.1), {}, "target is constant"),
        ((X, U, U * 1e308), {}, "too large"),
        ((X * 1e308, U, U), {}, "too large"),
        ((X * np.nan, U, U), {}, "x holds NaN"),
        ((X * 0 + 0.1, U, U), {}, "every feature is constant"),
        ((X, U, U), {"history": 0}, "history=0"),
        ((X, U, U), {"history": 10**9}, "the limit is"),
        ((X, U, U), {"point": 1}, "point=1"),
    ],
)
def test_bad_input_is_named(arguments, keywords, named):
    with pytest.raises(InputError, match=named):
        score(*arguments, **keywords)
