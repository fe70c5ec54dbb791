"""The rates and uploads that a run is given, and the forecast of its time."""

from dataclasses import replace

import pytest

import innocap
from innocap import InnocapError
from innocap.acquisition import plan
from innocap.acquisition.check import check
from innocap.acquisition.experiment import Experiment
from innocap.acquisition.measurement import rehearse
from innocap.api import load
from innocap.bench import served
from innocap_sim.direct import DirectRig
from tests.drivers.bench_clock import bench_clock
from tests.runs import Listener, addresses, measured

FIXED = {"drive.symbol_time": 1e-3, "noise.rate": None, "noise.density": 1e-3}


@pytest.fixture
def fixed_rates(monkeypatch):
    """A device that refuses every rate but three."""
    rates, configure = (44.1e3, 48e3, 96e3), DirectRig.configure

    def strict(rig, request):
        assert min(abs(request.rate - rate) for rate in rates) < 1e-6
        return configure(rig, request)

    monkeypatch.setattr(DirectRig, "limits", replace(DirectRig.limits, rate=96e3, rates=rates))
    monkeypatch.setattr(DirectRig, "configure", strict)


@pytest.mark.parametrize(
    ("protocol", "changes", "rate"),
    [
        ("rlc-quick", {}, 200e3),
        ("rlc-quick", {"noise.rate": 10e3}, 200e3),
        ("rlc-quick", {"noise.rate": 1e6}, 1e6),
        ("duffing-sweep", {}, 400e3),
        ("duffing-sweep", {"generator.rate": 200e3}, 160e3),
    ],
)
def test_the_generator_plays_no_faster_than_is_needed(protocol, changes, rate):
    planned = rehearse(
        *load(protocol, "sim-duffing-direct", changes | {"limits.current": 1})
    ).generator_rate
    assert rate * (1 - 3e-4) < planned < rate


@pytest.mark.parametrize(
    ("changes", "samples", "seconds"),
    [
        ({}, 48, 1e-3),
        ({"drive.carrier": 2e3}, 96, 1e-3),
        ({"noise.rate": 32e3}, 96, 1e-3),
        ({"noise.rate": 22e3}, 44, 44 / 44.1e3),
    ],
)
def test_a_run_fits_itself_to_fixed_rates(take, fixed_rates, changes, samples, seconds):
    run = take(FIXED | changes | {"washout": 15})
    sampling = run.points[0].sampling
    assert (sampling.samples_per_symbol, sampling.symbol_time) == (samples, pytest.approx(seconds))
    (point,) = innocap.analyze(run, tasks=False).points
    assert abs(point.c_ip - point.theory_c_ip) < 2 * point.split.half_width


def test_what_fixed_rates_cannot_play_is_refused_with_a_symbol_time_that_they_can(
    take, fixed_rates
):
    with pytest.raises(InnocapError, match=r"only at 44.1 kS/s, .* lasts 208.3\d* us"):
        take()
    assert not check(load("rlc-quick", "sim-rlc-direct")[1]).failures


@pytest.mark.parametrize("symbols", [1858, 2000, 3858])
def test_trials_that_share_an_upload_meet_hum_at_other_phases(symbols):
    files = load("rlc-quick", "sim-rlc-direct", {"symbols": symbols})
    (point,) = plan.plan_points(Experiment.of(*files), DirectRig.limits)
    for mains in (50, 60):
        assert 0.15 < point.frame.samples / point.rate * mains % 1 < 0.85


def test_a_resumed_run_keeps_the_rates_that_it_began_with(take, one_by_one, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(plan, "choose_rate", lambda *_: (60, 600e3))
        take(operator=Listener(2))
    run = take(resume=True)
    assert (run.committed, run.points[0].sampling.samples_per_symbol) == (8, 60)


def test_a_rig_of_the_first_release_may_have_a_start_of_its_own(take, monkeypatch):
    monkeypatch.setattr(DirectRig, "start", lambda rig: None, raising=False)
    assert take().committed == 8


def on_the_clock(out, changes):
    """The forecast, the seconds that the run then takes, and the bytes that it uploads."""
    changes = changes | {"simulation.real_time": True}
    _, bench = load("rlc-quick", "sim-rlc", changes)
    with bench_clock() as clock, served(bench) as emulation:
        changes |= addresses(emulation.bench)
        forecast, began = rehearse(*load("rlc-quick", "sim-rlc", changes)), clock.now
        measured(out, "rlc-quick", "sim-rlc", changes)
        return forecast, clock.now - began, emulation.generator.received


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"simulation.generator": "SDG2042X", "simulation.digitiser": "DS1054Z", "symbols": 1000},
        {"sweep.noise.temperature": [0, 1], "interleave": True, "symbols": 300},
    ],
)
def test_the_forecast_holds_the_wall_time_and_little_is_uploaded(tmp_path, changes):
    forecast, seconds, uploaded = on_the_clock(tmp_path, changes)
    assert forecast.seconds == forecast.most_seconds == pytest.approx(seconds, rel=0.2)
    assert uploaded < 2.2e6


def test_a_stopping_rule_makes_the_forecast_a_range(tmp_path):
    rule = {"stop.half_width": 1e-4, "stop.max_inputs": 8, "symbols": 200}
    forecast, seconds, _ = on_the_clock(tmp_path, rule)
    assert 1.5 * forecast.seconds < forecast.most_seconds == pytest.approx(seconds, rel=0.2)
    assert " s to " in str(forecast)
