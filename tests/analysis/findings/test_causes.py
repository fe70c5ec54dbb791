"""Flaws that set some repeats closer than others are named for what they are."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.signal import butter, lfilter

import innocap
from tests.analysis.findings.test_arrays import ring, system
from tests.runs import measured


def found(source, **options):
    point = innocap.analyze(source, tasks=False, **options).points[0]
    return {finding.code: finding for finding in point.findings}


@pytest.mark.parametrize("trials", [3, 40])
def test_trigger_jitter_on_sharp_edges(trials):
    rng = np.random.default_rng(0)
    since = (np.arange(4000) + rng.uniform(200, 201, (trials, 1))) % 400
    x = np.exp(-since / 12) - np.exp(-since / 0.3) + rng.normal(0, 0.001, since.shape)
    (finding,) = found(x[..., None]).values()
    assert finding.code == "timing" and "trigger jitters" in finding.message


def test_clocks_that_run_at_different_rates():
    rng = np.random.default_rng(0)
    wave = CubicSpline(np.arange(9000), lfilter(*butter(6, 0.15), rng.normal(size=9000)))
    clean = wave(4500 + np.arange(-4000, 4000) * np.c_[[1, 1.00005, 0.99995, 1.00003]])
    noise = rng.normal(0, 0.003, clean.shape)
    (finding,) = found((clean + noise)[..., None]).values()
    assert finding.code == "timing" and "different rates" in finding.message
    assert finding.size == pytest.approx(clean.var(axis=0, ddof=1).mean() / clean.var(), rel=0.15)


@pytest.mark.parametrize(("trials", "length"), [(2, 50), (4, 50), (6, 2000)])
def test_an_output_that_drops_out(trials, length):
    rng = np.random.default_rng(0)
    played = rng.normal(size=(2, 1, 2000)) + 0.03 * rng.normal(size=(2, trials, 2000))
    floor = 0.002 * rng.normal(size=(2, trials, 2000, 2))
    clean = innocap.estimate(ring(played) + floor)
    for input, trial in np.ndindex(2, trials // 2):
        start = rng.integers(2001 - length)
        played[input, 2 * trial + 1, start : start + length] = 0
    (finding,) = found(ring(played) + floor).values()
    assert finding.code == "dropout" and f"in {trials} trial(s)" in finding.message
    added = innocap.estimate(ring(played) + floor).c_i - clean.c_i
    assert finding.size == pytest.approx(added, rel=0.25)


def test_bursts_of_noise_are_no_dropout_and_no_twins():
    rng = np.random.default_rng(0)
    _, x = system(trials=8, noise=0.01)
    assert not found(x + 3 * rng.normal(size=x.shape) * (rng.random(x.shape) < 0.02))


@pytest.mark.parametrize("options", [{}, {"symbol_time": 4e-3, "rate": 1e3}], ids=str)
def test_imported_trials_that_clip(tmp_path, options):
    y = system(inputs=1)[1][0, ..., 0]
    for name, values in [("clean", y), ("clipped", y.clip(None, 2))]:
        np.savez(tmp_path / name, y=values)
        run = innocap.import_recordings(
            tmp_path / f"{name}.npz", tmp_path / name, readout="y", axes="trial,sample", **options
        )
        findings = found(run, trials="1-")
        assert findings.keys() - {"no_reference"} == ({"clipping"} if name == "clipped" else set())
    assert findings["clipping"].size == pytest.approx((y[1:] > 2).mean(axis=1).max())


def test_counts_and_coarse_codes_are_not_taken_for_clipping():
    rng = np.random.default_rng(0)
    assert not found(rng.poisson(np.exp(rng.normal(1, 1, (2000, 2))), (4, 2000, 2)))
    sine = 100 * np.sin(0.0731 * np.arange(4000)) + rng.normal(0, 0.2, (4, 4000))
    assert not found(sine.round()[..., None])


def test_a_bench_that_warms_up_between_inputs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 2, 500, 2))
    x[..., 0] += rng.normal(size=(20, 1, 500))
    x[..., 1] += np.linspace(0, 3, 20)[:, None, None]
    (finding,) = found(x).values()
    assert finding.code == "drift" and "between inputs" in finding.message
    assert "fewer trials" not in finding.remedy


def test_without_its_drift_a_feature_that_never_sees_the_input_is_all_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 4, 2000, 2))
    x[..., 0] += rng.normal(size=(2, 1, 2000))
    x[..., 1] += np.linspace(0, 7, 8).reshape(2, 4, 1)
    (point,) = innocap.analyze(x).points
    assert point.c_i_drift_free == pytest.approx(1.5, abs=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_a_drift_too_small_to_matter_is_not_named_beside_empty_directions(seed):
    rng = np.random.default_rng(seed)
    signal, injected = rng.normal(size=(3, 1, 1, 500, 1)), rng.normal(size=(1, 3, 1, 500, 3))
    x = (signal * [1, 0, 0] + injected) * np.array([1, 1.001])[:, None, None]
    assert not found(x + 1e-4 * rng.normal(size=x.shape))


def test_too_few_independent_steps():
    rng = np.random.default_rng(0)
    slow = lfilter([0.2], [1, -0.98], rng.normal(size=(2500, 30)), axis=0)[500:]
    finding = found(slow + 0.5 * rng.normal(size=(4, 2000, 30)))["too_few_steps"]
    assert "lower bound" in finding.message and finding.size > 2000


def test_a_readout_far_ahead_of_its_input():
    rng = np.random.default_rng(0)
    u = rng.normal(size=4010)
    x = u[10:, None] + 0.5 * rng.normal(size=(3, 4000, 1))
    (finding,) = found(x, u=u[:-10]).values()
    assert "early by up to 10 step" in finding.message
    assert finding.size == pytest.approx(0.8, abs=0.08)


def test_too_little_noise_sets_a_result_far_above_the_closed_form(tmp_path):
    (finding,) = found(measured(tmp_path, overrides={"simulation.noise_gain": 0.7})).values()
    assert finding.code == "far_from_theory" and "less noise" in finding.message
