import io

import numpy as np
import pytest
from rich.console import Console

from innocap import InnocapError, estimate
from innocap.acquisition.experiment import Experiment
from innocap.acquisition.measurement import _tags, rehearse
from innocap.acquisition.operator import Display
from innocap.acquisition.plan import plan_points
from innocap.api import load
from innocap.bench import connect
from innocap.capacity.intervals import quote
from innocap.progress import Progress
from innocap_sim.direct import DirectRig
from tests.runs import Listener, split_at, trials_of

SWEEP = {"sweep.noise.temperature": [0.1, 1]}


def test_a_sweep_holds_every_record_on_one_range(take):
    listener = Listener()
    run = take(SWEEP, operator=listener)
    assert (run.committed, run.header.planned) == (16, 16)
    assert run.points[0].settings["ranges"] == run.points[1].settings["ranges"]
    for point in run.points:
        assert [len(point.rows(kind)) for kind in ("floor", "lead_in")] == [1, 2]
        live = listener.splits[tuple(point.coords.values())]
        assert live.c_ip == pytest.approx(split_at(point).c_ip)
    peaks = [run.points[1].records[row].peak[1] for row in run.points[1].rows("trial")]
    assert 0.4 < max(peaks) < 0.9


def test_the_same_seed_gives_the_same_run_and_another_does_not(take):
    first, again, other = (
        trials_of(take({"seed": seed}, name).points[0])
        for seed, name in [(1, "a"), (1, "b"), (2, "c")]
    )
    assert (first == again).all()
    assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.3


def test_noise_summed_into_the_drive_equals_noise_on_its_own_output(take):
    gains = {"network.drive_gain": 0.5, "network.noise_gain": 2}
    apart = trials_of(take(gains, "apart").points[0])
    summed = trials_of(take({"generator.noise": None}, "summed").points[0])
    np.testing.assert_allclose(summed, apart, atol=0.02 * apart.std())


def test_the_crossed_design_replays_each_noise_record_with_each_input(take):
    (point,) = take({"noise.records": 2, "trials": 2}).points
    x = trials_of(point).reshape(2, 2, 2, 200, 2)
    noise_effect = x[:, 0] - x[:, 1]
    assert np.std(noise_effect[0] - noise_effect[1]) < 0.02 * np.std(noise_effect)


def test_symbols_come_from_a_file(take, tmp_path):
    symbols = np.random.default_rng(0).integers(-1, 2, 400)
    np.savetxt(tmp_path / "u.csv", symbols)
    from_file = {"drive.file": str(tmp_path / "u.csv")}
    (point,) = take(from_file).points
    np.testing.assert_array_equal([point.symbols(0), point.symbols(1)], symbols.reshape(2, 200))
    with pytest.raises(InnocapError, match=r"holds 400 symbols.*symbols = 100"):
        take(from_file | {"inputs": 4}, "other")
    np.savetxt(tmp_path / "u.csv", -symbols)
    with pytest.raises(InnocapError, match=r"drive\.file was"):
        take(from_file, resume=True)


@pytest.mark.parametrize("fault", ["stale_record", "missed_trigger"])
def test_a_spoiled_trial_is_logged_and_taken_again(take, one_by_one, fault):
    (clean,) = take(name="clean").points
    (point,) = take({f"simulation.{fault}": 0.3}).points
    notes = [point.records[row].note for row in point.rows("rejected")]
    assert notes
    assert all(fault.split("_")[0] in note for note in notes)
    np.testing.assert_allclose(trials_of(point), trials_of(clean), atol=5e-3)


def test_retakes_are_bounded(take):
    with pytest.raises(InnocapError, match=r"8 times in a row.*trigger"):
        take({"simulation.missed_trigger": 1, "digitiser.range": 1})


def test_clipping_takes_the_whole_point_again_on_a_wider_range(take, one_by_one):
    (clean,) = take(name="clean").points
    listener = Listener()
    (point,) = take({"digitiser.range": 0.1}, operator=listener).points
    assert point.take == len(listener.notes) > 0
    assert not any(point.records[row].clipped[1] for row in point.rows("trial"))
    np.testing.assert_allclose(trials_of(point), trials_of(clean), atol=5e-3)


def test_interleaving_takes_one_input_of_each_point_in_turn(take, one_by_one):
    run = take(SWEEP | {"interleave": True, "trials": 2})
    trials = [(r.time, p.index) for p in run.points for r in p.records if r.kind == "trial"]
    assert [point for _, point in sorted(trials)] == [0, 0, 1, 1, 0, 0, 1, 1]


def test_a_card_spends_little_on_its_pilot_and_on_filling_uploads():
    protocol, bench = load("rlc-quick", "sim-rlc-ni", {"symbols": 1000, "inputs": 10})
    with connect(bench) as connection:
        (plan,) = plan_points(Experiment.of(protocol, bench), connection.rig.limits)
    forecast = rehearse(protocol, bench)
    assert (
        forecast.uploads * plan.batch * plan.frame.samples / plan.rate < 1.4 * forecast.trials * 0.1
    )


def test_a_real_bench_never_plays_the_tags_of_an_earlier_run():
    protocol, bench = load("rlc-quick", "sim-rlc-direct")
    real = bench.model_copy(update={"simulation": None})
    assert next(_tags(protocol, real, None)) != next(_tags(protocol, real, None))


def test_knobs_are_set_on_a_simulated_bench(take):
    sweep = {"noise.temperature": 0.1, "symbols": 100, "inputs": 1}
    linear, bent = take(sweep, protocol="duffing-sweep").points
    assert (linear.coords, bent.coords) == ({"circuit.beta": 0}, {"circuit.beta": 0.5})
    assert split_at(bent).c_ip > split_at(linear).c_ip + 0.5


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"limits.voltage": 0.5}, "limits.voltage is 500 mV"),
        ({"limits.current": "5 mA"}, "limits.current is 5 mA"),
        ({"network.noise_gain": 0.01}, "output 2 would need .* clips at"),
        ({"sweep.noise.temperature": [1, 1e4]}, "lower drive.amplitude"),
        ({"sweep.noise.temperature": [1, -1]}, "noise.temperature = -1"),
        ({"sweep.circuit.beta": [1]}, "circuit.beta belongs to another kind of circuit"),
        ({"symbols": 10_000_000}, "memory holds .* lower symbols to"),
        ({"noise.rate": 1e6}, "need 1 MS/s"),
        ({"taps": 30}, "raise digitiser.rate"),
        ({"drive.carrier": 1e4, "washout": 5}, "filter remembers 23 symbols"),
        ({"drive.carrier": 1e4, "readout.cutoff": 9e3}, "too near the carrier"),
        ({"symbols": 16, "inputs": 1, "taps": 20}, "20 features, which need 30 steps"),
        ({"symbols": 10**5, "taps": 1000, "digitiser.readout": [*range(2, 40)]}, "the limit is"),
        ({"drive.amplitude": 1e-300}, "drive.amplitude: 1e-300 is beyond any bench"),
        ({"drive.symbol_time": 1e308}, "beyond any bench"),
        ({"inputs": 2_000_000, "symbols": 100_000}, "free"),
    ],
)
def test_what_cannot_be_played_is_refused_with_nothing_on_or_written(
    take, tmp_path, monkeypatch, overrides, message
):
    monkeypatch.delattr(DirectRig, "play")
    with pytest.raises(InnocapError, match=message):
        take(overrides)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("keys", [[], ["noise.temperature"], ["drive.amplitude", "circuit.beta"]])
def test_the_live_table_fits_80_columns_with_its_numbers_whole(keys):
    rng, report = np.random.default_rng(0), Progress("measuring")
    split = estimate(rng.normal(size=(3, 1, 500, 2)) + rng.normal(0, 0.01, (3, 4, 500, 2)))
    Display(report).split(dict.fromkeys(keys, 1.23456e-5), 12, split)
    console = Console(width=200, file=io.StringIO())
    console.print(report.heading)
    headings, row = console.file.getvalue().splitlines()
    assert len(row) <= 80
    assert "input capacity C_ip" in headings
    assert quote(split.c_ip, split.c_ip_interval) in row
