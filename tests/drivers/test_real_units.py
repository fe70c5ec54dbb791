"""How real units behave, by their guides and their owners' logs, and what is left on them.

Where the behaviour is not known, the emulator offers both and the driver must manage either.
"""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innocap.bench import connect, served
from innocap.errors import InstrumentError, InstrumentFault
from tests.drivers.bench_clock import bench_clock
from tests.drivers.scpi_bench import (
    assert_stairs,
    bench_of,
    request_of,
    rigged,
    stairs,
    volts_of,
)

LEFT_BEHIND = {
    "DHO804": [
        ":TIM:SCAL 0.1",
        ":REC:WREC:ENAB 1",
        ":TRIG:COUP HFR",
        ":TRIG:HOLD 5",
        ":TIM:MODE XY",
    ],
    "DS1054Z": [":FUNC:WREC:ENAB 1", ":TRIG:COUP HFR", ":TRIG:HOLD 5", ":TIM:MODE ROLL"],
    "DSOX1204G": [":ACQ:MODE SEGM", ":TRIG:COUP AC", ":TRIG:HOLD 5"],
    "SDS824X HD": [
        ":ACQ:MODE ROLL",
        ":ACQ:SEQ ON",
        ":TRIG:EDGE:COUP HFREJ",
        ":TRIG:EDGE:HOLD TIME",
        ":TRIG:MODE NORM",
    ],
    "MSO64": [
        "CH2:INV 1",
        "TRIG:A:EDGE:COUP HFR",
        "TRIG:A:HOLD:TIM 5",
        "HOR:FAST:STATE 1",
        "ACQ:MOD HIR;:HOR:MODE MAN;:HOR:MODE:SAMPLER 1e6",
    ],
}


def plays(emulation, samples=5000):
    with connect(emulation.bench) as connection:
        connection.rig.configure(request_of(samples))
        assert_stairs(connection.rig.play(stairs(samples)))


@pytest.mark.parametrize(
    ("model", "command"), [(model, left) for model in LEFT_BEHIND for left in LEFT_BEHIND[model]]
)
def test_a_mode_left_by_the_last_user_is_ended(model, command):
    with served(bench_of(scope=model)) as emulation:
        emulation.scope.handle(command.encode())
        assert not emulation.scope.errors
        plays(emulation)


@pytest.mark.parametrize("model", LEFT_BEHIND)
def test_a_scope_starts_from_any_state_of_all_its_settings(model):
    with served(bench_of(scope=model)) as emulation:
        scope = emulation.scope

        @settings(max_examples=5)
        @given(st.integers(0, 2**32))
        def check(seed):
            rng = np.random.default_rng(seed)
            for setting in rng.permutation([*scope.SETTINGS.values()] * 4):
                words = setting.options.split() or ["0", "1", "0.2", "10", "1000"]
                header = setting.header.replace("#", str(rng.integers(1, 5)))
                command = f"{header.replace('[', '').replace(']', '')} {rng.choice(words)}"
                scope.handle(command.encode())
            plays(emulation)

        check()


@pytest.mark.parametrize("rolls", [False, True])
@pytest.mark.parametrize("real_time", [False, True])
def test_the_siglent_scope_takes_a_depth_and_a_slow_timebase_in_its_own_time(real_time, rolls):
    bench = bench_of(scope="SDS824X HD", **{"simulation.real_time": real_time})
    with bench_clock(), served(bench) as emulation:
        emulation.scope.rolls_by_itself = rolls
        plays(emulation, 450_000)
        assert emulation.scope.sweep().points == 1_000_000


def test_a_siglent_preamble_that_shrinks_the_next_read():
    with served(bench_of(scope="SDS824X HD")) as emulation:
        emulation.scope.preamble_shrinks = True
        plays(emulation)


@pytest.mark.parametrize(
    ("model", "command"), [("DHO804", ":RUN;:TIM:SCAL 1e-2"), ("MSO24", "HOR:POS 90")]
)
def test_a_record_that_disagrees_has_the_scope_set_up_again(model, command):
    with rigged(scope=model) as (rig, emulation):
        emulation.scope.handle(command.encode())
        with pytest.raises(InstrumentFault, match=r"sample interval|recorded from"):
            rig.play(stairs())
        assert_stairs(rig.play(stairs()))


def test_the_dho_records_at_its_own_rates_and_promises_only_what_they_hold():
    with rigged() as (rig, emulation):
        assert 3.9e6 < rig.limits.record < 4e6
        for seconds, rate, span in [(0.07, 1.25e6, 0.08), (0.7, 1.25e6, 0.8), (3.9, 1.25e6, 4)]:
            got = rig.configure(replace(request_of(1000), rate=1000 / seconds))
            sweep = emulation.scope.sweep()
            assert got.digitiser_rate == sweep.rate == rate
            assert sweep.points / rate == pytest.approx(span)


@pytest.mark.parametrize("realised", [False, True])
def test_a_tektronix_is_set_up_twice_whichever_bandwidth_it_reports(realised):
    with served(bench_of(scope="MSO24")) as emulation:
        emulation.scope.realised_bandwidth = realised
        plays(emulation)
        plays(emulation)
        assert emulation.scope.get("bandwidth", 2) == 20e6


def test_a_pulse_that_falls_between_samples_is_named_as_a_cause(monkeypatch):
    monkeypatch.setattr("innocap_drivers.scope._GRACE", 0.05)
    with rigged(scope="MSO24", **{"digitiser.rate": 250e3}) as (rig, emulation):
        emulation.scope.triggers_on_samples = True
        with pytest.raises(InstrumentFault, match=r"missed the trigger.*raise digitiser.rate"):
            rig.play(stairs())


@pytest.mark.parametrize("clears", [False, True])
def test_a_keysight_replaces_its_waveforms_at_full_amplitude(clears):
    """Its built-in waveform is one-sided, and so allows half of the amplitude."""
    with rigged() as (rig, emulation):
        emulation.generator.clears_in_burst = clears
        rig.configure(request_of(peaks=(10, 10), ranges=(12, 12)))
        for sign in (1, -1):
            volts = sign * volts_of(rig.play(sign * 10 * stairs()))[0]
            assert np.median(volts[volts > 5]) == pytest.approx(8, rel=1e-3)
        assert not emulation.generator.errors


def test_a_siglent_generator_may_take_longer_than_the_timeout_to_select_a_waveform():
    with rigged("SDG2042X", "MSO24", 150_000, timeout=1) as (rig, emulation):
        table = emulation.world.table
        table.simulation = table.simulation.model_copy(update={"real_time": True})
        assert_stairs(rig.play(stairs(150_000)))


def test_a_siglent_generator_that_long_uploads_have_hung_is_said_to_need_a_power_cycle(monkeypatch):
    monkeypatch.setattr("innocap_drivers.transport._UPLOAD_SPEED", np.inf)
    monkeypatch.setattr("innocap_drivers.transport._UPLOAD_SECONDS", 0)
    with (
        pytest.raises(InstrumentError, match="turn it off and on again"),
        rigged("SDG2042X", samples=60_000, timeout=0.5) as (rig, emulation),
    ):
        emulation.generator.long_uploads_left = 1
        assert_stairs(rig.play(stairs(60_000)))
        rig.play(-stairs(60_000))
    assert not emulation.generator.live


def test_a_siglent_generator_that_interpolates_is_told_to_hold_or_is_named():
    with served(bench_of("SDG2042X")) as emulation:
        emulation.generator.interpolation = "settable"
        plays(emulation)
        assert len(np.unique(emulation.generator.signal(1).volts)) == 4
        emulation.generator.interpolation = "fixed"
        with pytest.warns(UserWarning, match="draws lines between samples"):
            plays(emulation)
