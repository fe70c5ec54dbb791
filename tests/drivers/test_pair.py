"""Generators and scopes as one rig: volts, limits, faults and safety."""

import socket
import sys
import time
from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innocap.bench import Request, connect, load_bench, served
from innocap.errors import InputError, InstrumentError, InstrumentFault
from innocap_drivers import pair, scope, wires
from innocap_drivers.rigol import RigolDho
from innocap_sim.scpi import GENERATORS, SCOPES
from tests.drivers.bench_clock import bench_clock
from tests.drivers.scpi_bench import (
    assert_stairs,
    bench_of,
    request_of,
    rigged,
    stairs,
    volts_of,
)

FAMILIES = ["DHO804", "DS1054Z", "DSOX1204G", "SDS824X HD", "MSO24"]
FAULTS = ["missed_trigger", "stale_record", "late_reply", "short_block", "dropped_connection"]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(scope, "_GRACE", 0.05)


@pytest.mark.parametrize("model", SCOPES)
@pytest.mark.parametrize("generator", GENERATORS)
def test_every_pairing_plays_the_volts_asked_for_without_an_error(generator, model):
    with rigged(generator, model) as (rig, emulation):
        assert not emulation.generator.live
        assert_stairs(rig.play(stairs()))
        assert not emulation.generator.live
        assert not emulation.generator.errors
        assert not emulation.scope.errors
        assert model in rig.describe()["digitiser"]


@pytest.mark.parametrize("model", FAMILIES)
@settings(max_examples=10)
@given(st.floats(1e4, 2e7), st.floats(1e-3, 1), st.floats(1e-3, 20))
def test_any_request_within_the_limits_gets_its_rate_and_range(model, rate, share, volts):
    with connect(bench_of(scope=model, **{"digitiser.rate": rate})) as connection:
        rig = connection.rig
        for seconds in np.array([share, 1]) * rig.limits.record / rate:
            got = rig.configure(Request(1000 / seconds, 1000, 1000, (1, 0), (volts, 1)))
            assert got.digitiser_rate >= rate * (1 - 1e-6)
            assert volts * (1 - 1e-9) <= got.ranges[0] <= max(1.11 * volts, 0.008)
            assert connection.simulator.scope.sweep().end >= seconds


@pytest.mark.parametrize("model", FAMILIES)
def test_a_clipped_sample_reaches_the_rails_and_no_other_does(model):
    with rigged(scope=model) as (rig, _):
        rig.configure(request_of(ranges=(0.2, 1.0)))
        capture = rig.play(stairs())
    low, high = capture.rails
    assert np.mean(capture.codes >= high, axis=1) == pytest.approx([0.2, 0], abs=0.005)
    assert np.mean(capture.codes <= low, axis=1) == pytest.approx([0.2, 0], abs=0.005)


@pytest.mark.parametrize("generator", ["33522B", "SDG2042X"])
def test_noise_reaches_the_source_with_its_own_gain(generator):
    gains = {"network.drive_gain": 0.5, "network.noise_gain": 0.125}
    with rigged(generator, **gains) as (rig, _):
        volts = volts_of(rig.play(np.array([stairs()[0], np.full(5000, -0.4, np.float32)])))[0]
    assert np.median(volts[volts > 0.2]) == pytest.approx(0.8 * 0.5 - 0.4 * 0.125, abs=0.001)


def test_volts_are_right_whether_the_amplitude_spans_the_data_or_the_codes():
    with rigged() as (rig, emulation):
        emulation.generator.amplitude_spans_data = True
        assert_stairs(capture := rig.play(stairs()))
    assert np.abs(volts_of(capture)).max() < 0.82


def test_settings_left_on_the_front_panels_are_undone():
    with served(bench_of()) as emulation:
        emulation.generator.handle(b"OUTP1:POL INV;:VOLT:OFFS 1;:BURS:NCYC 3;:OUTP2 1")
        emulation.scope.handle(b":CHAN2:PROB 10;INV 1;COUP AC;OFFS 0.3;:CHAN3:DISP 1;:STOP")
        with connect(emulation.bench) as connection:
            assert not emulation.generator.live
            connection.rig.configure(request_of())
            assert_stairs(connection.rig.play(stairs()))


@pytest.mark.parametrize("model", ["DSOX1204G", "MSO24"])
def test_an_external_trigger_input_is_used(model):
    with rigged(scope=model, **{"digitiser.trigger": "EXT"}) as (rig, emulation):
        assert_stairs(rig.play(stairs()))
        assert emulation.scope.active == [1, 2]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("model", FAMILIES)
def test_a_fault_spoils_one_playback_and_leaves_the_outputs_off(impatient, model, fault):
    with rigged(scope=model, timeout=1 if fault == "late_reply" else 10) as (rig, emulation):
        rig.play(-stairs())
        emulation.scope.faults.add(fault)
        with pytest.raises(InstrumentFault):
            rig.play(-stairs())
        assert not emulation.generator.live
        assert_stairs(rig.play(stairs()))


@pytest.mark.parametrize("generator", ["33522B", "SDG2042X"])
def test_faults_from_the_bench_file_never_give_a_wrong_capture(impatient, generator):
    chances = {f"simulation.{fault}": 0.15 for fault in FAULTS if fault != "late_reply"}
    spoiled = 0
    with rigged(generator, **chances) as (rig, emulation):
        for sign in [1, -1] * 20:
            try:
                capture = rig.play(sign * stairs())
                assert_stairs(replace(capture, scaling=sign * capture.scaling))
            except InstrumentFault:
                spoiled += 1
            assert not emulation.generator.live
    assert 10 < spoiled < 30


def test_a_slow_reply_is_no_fault():
    with rigged(**{"simulation.slow_reply": 1}) as (rig, _):
        assert_stairs(rig.play(stairs()))


@pytest.mark.parametrize("generator", ["33522B", "SDG2042X"])
def test_a_bench_in_real_time_plays(generator):
    with bench_clock() as clock, rigged(generator, **{"simulation.real_time": True}) as (rig, _):
        began = clock.now
        assert_stairs(rig.play(stairs()))
        assert 0.2 < clock.now - began < 2


@pytest.mark.parametrize("generator", ["33522B", "SDG2042X"])
def test_ctrl_c_in_the_middle_of_any_message_leaves_the_outputs_off(monkeypatch, generator):
    """Each message of a playback in turn is cut in half, the upload too, and so is each read."""
    left = [-1]

    def interrupting(method):
        def interrupted(wire, *arguments):
            left[0] -= 1
            if left[0]:
                return method(wire, *arguments)
            if method.__name__ == "send" and isinstance(wire, wires._SocketWire):
                method(wire, arguments[0][: len(arguments[0]) // 2])
            raise KeyboardInterrupt

        return interrupted

    for kind in (wires._SocketWire, wires._VisaWire):
        for name in ("send", "line", "fill"):
            monkeypatch.setattr(kind, name, interrupting(getattr(kind, name)))
    with rigged(generator) as (rig, emulation):
        for step in range(1, 1000):
            left[0] = step
            try:
                capture = rig.play(stairs())
                break
            except KeyboardInterrupt:
                rig.make_safe()
            assert not emulation.generator.live
        left[0] = -1
    assert step > 50
    assert_stairs(capture)


def test_outputs_go_off_when_only_the_scope_is_unreachable():
    with served(bench_of()) as emulation, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"TCPIP::127.0.0.1::{unused.getsockname()[1]}::SOCKET"
        emulation.generator.handle(b"OUTP1 1;:OUTP2 1")
        with pytest.raises(InstrumentError, match="cannot reach the digitiser"):
            connect(emulation.bench.changed({"digitiser.address": address})).__enter__()
        assert not emulation.generator.live


def test_a_generator_that_cannot_be_turned_off_says_so(monkeypatch):
    with served(bench_of(timeout=1)) as emulation, pair.connect(emulation.bench) as rig:
        monkeypatch.setattr(emulation.generator, "strikes", lambda fault: True)
        monkeypatch.setattr("innocap_drivers.transport._RECONNECT_PAUSES", (0,))
        with pytest.raises(InstrumentError, match="outputs may still be on; turn them off by hand"):
            rig.make_safe()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"digitiser.trigger": "EXT"}, "DHO804. has no free input EXT.*digitiser.trigger = 4"),
        ({"digitiser.trigger": 2}, "has no free input 2"),
        ({"digitiser.readout": [2, 3, 4]}, "use one readout fewer"),
        ({"digitiser.readout": 5}, "has no channel 5"),
        ({"generator.drive": 0}, "has no output 0"),
        ({"digitiser.rate": 5e9}, "cannot record at 5 GS/s"),
    ],
)
def test_wiring_that_the_instruments_lack_is_refused(overrides, message):
    with pytest.raises(InstrumentError, match=message):
        connect(bench_of(**overrides)).__enter__()


@pytest.mark.parametrize(
    ("generator", "change", "message"),
    [
        ("33522B", {"rate": 1e8}, "its limit is 62.5 MS/s"),
        ("33522B", {"samples": 2_000_000}, "cannot play 2,000,000 samples"),
        ("33522B", {"peaks": (11, 0)}, "its limit is 10 V"),
        ("33522B", {"ranges": (1, 50)}, "cannot show 50 V on channel 2"),
        ("33522B", {"rate": 100}, "cannot record 50 s at 1 MS/s"),
        ("SDG2042X", {"peaks": (6, 6)}, "drive and noise on one output"),
    ],
)
def test_a_request_past_a_limit_is_refused(generator, change, message):
    with rigged(generator) as (rig, _):
        with pytest.raises(InstrumentError, match=message):
            rig.configure(replace(request_of(), **change))
        with pytest.raises(InstrumentError, match="must be configured"):
            rig.play(stairs())


@pytest.mark.parametrize("generator", ["33522B", "SDG2042X"])
def test_the_whole_of_a_generators_limits_can_be_played(generator):
    with rigged(generator) as (rig, _):
        most = rig.limits.volts
        rig.configure(request_of(peaks=(most, 0), ranges=(12, 12)))
        volts = volts_of(rig.play(stairs() / np.float32(0.8) * np.float32(most)))[0]
    assert np.median(volts[volts > 5]) == pytest.approx(most, rel=1e-3)


@pytest.mark.parametrize("volts", [stairs() * 2, stairs() * np.nan, stairs()[:, :-1]])
def test_a_waveform_unlike_the_request_is_refused_and_not_clipped(volts):
    with rigged() as (rig, _), pytest.raises(InputError, match="was configured"):
        rig.play(volts)


def test_swapped_addresses_are_named_as_such():
    with served(bench_of()) as emulation:
        swapped = emulation.bench.changed({"generator.address": emulation.bench.digitiser.address})
        with pytest.raises(InstrumentError, match=r"DHO804.*keysight-33500.*not swapped"):
            connect(swapped).__enter__()


class Stranger(RigolDho):
    identity = "ACME,"


def test_a_family_is_found_through_its_entry_point(monkeypatch):
    known = metadata.entry_points
    added = metadata.EntryPoints([metadata.EntryPoint("acme", "acme:Stranger", "innocap.scopes")])
    monkeypatch.setitem(sys.modules, "acme", sys.modules[__name__])
    monkeypatch.setattr(
        metadata, "entry_points", lambda group: added.select(group=group) or known(group=group)
    )
    with served(bench_of()) as emulation:
        emulation.scope.identity = "Acme,DHO804,1,1"
        with pair.connect(emulation.bench) as rig:
            assert type(rig.scope) is Stranger


def test_a_failure_of_the_simulation_reaches_the_user():
    bench = load_bench("sim-duffing", {"circuit.beta": -50})
    with pytest.raises(InputError, match="well"), connect(bench) as connection:
        connection.rig.configure(request_of())
        connection.rig.play(stairs())


@pytest.mark.parametrize("generator", ["33522B", "SDG2042X"])
def test_a_playback_outlasts_a_network_outage_that_begins_with_the_outputs_on(generator):
    with rigged(generator) as (rig, emulation):
        handle, back = emulation.generator.handle, []

        def flaky(message):
            if len(emulation.generator.live) == 2 and message.strip().endswith((b"OFF", b" 0")):
                back.append(time.monotonic() + 2.5)
            if back and time.monotonic() < back[0]:
                raise ConnectionAbortedError
            return handle(message)

        emulation.generator.handle = flaky
        assert_stairs(rig.play(stairs()))
        assert back and not emulation.generator.live
