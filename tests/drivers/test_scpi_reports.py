"""Faults that other programs have publicly reported with these instruments.

Each test shows that the emulator has the trap, and that our driver steps around it. Those of
block framing are in test_transport.py.
"""

import struct

import numpy as np
import pytest

from innocap.bench import connect, served
from innocap.errors import InstrumentError, InstrumentFault
from innocap_sim.scpi.syntax import block
from tests.drivers.scpi_bench import (
    assert_stairs,
    bench_of,
    data_of,
    request_of,
    rigged,
    stairs,
    volts_of,
)


def overhear(monkeypatch, instrument, replace=lambda message, reply: reply):
    """The messages that an instrument gets from now on, whose replies `replace` may change."""
    heard, handle = [], instrument.handle

    def listening(message):
        heard.append(message.strip())
        return replace(heard[-1], handle(message))

    monkeypatch.setattr(instrument, "handle", listening)
    return heard


def test_byte_data_divided_by_sixteen_bit_codes_per_division():
    with rigged(scope="SDS824X HD") as (rig, emulation):
        ours = volts_of(rig.play(stairs()))[1]
        rig.scope.put(":WAV:WIDT", "BYTE")
        preamble = data_of(emulation.scope, b":WAV:PRE?", np.uint8)
        codes = data_of(emulation.scope, b":WAV:DATA?", np.int8)
        assert_stairs(rig.play(stairs()))
    scale, _, per_division = struct.unpack_from("<fff", preamble, 156)
    assert per_division == 7680
    np.testing.assert_allclose(256.0 * codes * scale / per_division, ours, atol=scale / 30)


def test_a_read_window_left_over_from_a_shorter_record():
    with rigged(scope="MSO24") as (rig, emulation):
        short = rig.play(stairs()).codes.shape[1]
        rig.configure(request_of(50_000))
        assert int(emulation.scope.handle(b"WFMO:NR_P?")) == short
        assert_stairs(capture := rig.play(stairs(50_000)))
    assert capture.codes.shape[1] > 50_000


def test_a_preamble_stuck_at_1200_points():
    with rigged(scope="DS1054Z", samples=600_000) as (rig, emulation):
        assert_stairs(capture := rig.play(stairs(600_000)))
        assert emulation.scope.handle(b":WAV:PRE?").split(b",")[2] == b"1200"
    assert capture.codes.shape[1] > 600_000


def test_pieces_shorter_than_the_scope_promises():
    with rigged(scope="SDS824X HD") as (rig, emulation):
        whole = rig.play(stairs())
        emulation.scope.piece = 777
        assert len(data_of(emulation.scope, b":WAV:DATA?", "<i2")) == 777
        np.testing.assert_array_equal(rig.scope.fetch().codes, whole.codes)


def test_a_length_header_that_counts_samples_is_not_read_as_half_a_record(monkeypatch):
    def halved(message, reply):
        if message != b":WAV:DATA?":
            return reply
        return b"#4%04d" % (int(reply[2:7]) // 2) + reply[7:]

    with rigged(scope="SDS824X HD") as (rig, emulation):
        overhear(monkeypatch, emulation.scope, halved)
        with pytest.raises(InstrumentFault, match="does not end where its header says"):
            rig.play(stairs())


def test_a_width_command_that_does_not_take_effect(monkeypatch):
    with rigged(scope="SDS824X HD") as (rig, emulation):
        heard = overhear(monkeypatch, emulation.scope)
        emulation.scope.faults.add("lost_command")
        assert_stairs(rig.play(stairs()))
        assert heard.count(b":WAV:WIDT WORD") == 3
        emulation.scope.handle(b":WAV:WIDT BYTE")
        monkeypatch.setattr(emulation.scope, "strikes", lambda fault: fault == "lost_command")
        with pytest.raises(InstrumentError, match="reports 'BYTE' after :WAV:WIDT WORD"):
            rig.play(stairs())


def test_binary_samples_of_the_wrong_type_or_byte_order():
    with served(bench_of("33622A")) as emulation:
        generator, ramp = emulation.generator, np.arange(1, 65, dtype="<i2")
        generator.handle(b"DATA:ARB:DAC swapped," + block(ramp.tobytes()))
        assert list(generator.stored[1]["SWAPPED"]) == list(256 * ramp)
        with connect(emulation.bench) as connection:
            connection.rig.configure(request_of())
            connection.rig.play(stairs())
            stored = generator.stored[1]["INNOCAP"]
            np.testing.assert_allclose(stored[:5000], stairs()[0] * 32767, atol=0.51)
            generator.memory = 4096
            with pytest.raises(InstrumentError, match=r"refused an upload.*Not enough memory"):
                connection.rig.play(-stairs())


@pytest.mark.parametrize("model", ["DSOX1204G", "DHO804", "SDS824X HD", "MSO24"])
def test_a_stimulus_fired_before_the_scope_has_armed(monkeypatch, model):
    monkeypatch.setattr("innocap_sim.scpi.scope._UNPOLLED", np.inf)
    with rigged(scope=model) as (rig, emulation):
        assert_stairs(rig.play(stairs()))
        before = emulation.scope.acquisitions
        emulation.scope.single()
        emulation.generator.handle(b"*TRG")
        assert emulation.scope.acquisitions == before
        assert_stairs(rig.play(stairs()))
        assert emulation.scope.acquisitions == before + 1


def test_channels_read_from_different_triggers():
    with rigged("SDG2042X", "SDS824X HD") as (rig, emulation):
        scope = emulation.scope
        first, second = volts_of(rig.play(stairs()))
        assert np.abs(first - second).max() < 0.02
        assert (scope.acquisitions, scope.stopped) == (1, True)
        emulation.generator.handle(b"C1:OUTP ON")
        scope.handle(b":TRIG:MODE AUTO")
        running = [data_of(scope, b":WAV:DATA?", "<i2") for _ in range(2)]
        assert np.abs(running[0] - running[1]).max() > 5000


def test_asking_for_more_pieces_after_one_has_failed(monkeypatch):
    with rigged(scope="DS1054Z", samples=600_000) as (rig, emulation):
        heard = overhear(monkeypatch, emulation.scope)
        emulation.scope.faults.add("dropped_connection")
        with pytest.raises(InstrumentFault):
            rig.play(stairs(600_000))
        assert (heard.count(b":WAV:DATA?"), heard[-1]) == (1, b":WAV:DATA?")
        assert_stairs(rig.play(stairs(600_000)))


def test_preamble_fields_that_differ_between_models():
    fields = set()
    for model in ("MSO24", "MSO64"):
        with rigged(scope=model) as (rig, emulation):
            assert_stairs(rig.play(stairs()))
            fields.add(emulation.scope.handle(b"WFMO?").count(b";"))
    assert len(fields) == 2


def test_words_indexed_as_bytes(monkeypatch):
    """With the scaling and two codes of a real DHO824's saved capture."""

    def recorded(message, reply):
        if message == b":WAV:PRE?":
            return b",".join([*reply.split(b",")[:7], b"6.6667e-6,-22718,32768"])
        if message == b":WAV:DATA?":
            return block(
                np.resize(np.array([55237, 10190], "<u2"), int(reply[2:11]) // 2).tobytes()
            )
        return reply

    with rigged() as (rig, emulation):
        overhear(monkeypatch, emulation.scope, recorded)
        volts = volts_of(rig.play(stairs()))
    assert volts[0, :4] == pytest.approx([0.3012, 0.0009] * 2, abs=5e-5)


@pytest.mark.parametrize(
    ("query", "reply", "cause"),
    [
        (b":WAV:PRE?", b"1,2,5000,1,0.0,-4e-5,0,1e-5,0,32768", "sample interval of 0 s"),
        (b":WAV:DATA?", b"#9000000000", "holds 0 bytes"),
    ],
)
def test_a_zero_sample_interval_or_an_empty_block(monkeypatch, query, reply, cause):
    with rigged() as (rig, emulation):
        with monkeypatch.context() as patch:
            overhear(
                patch, emulation.scope, lambda asked, right: reply if asked == query else right
            )
            with pytest.raises(InstrumentFault, match=cause):
                rig.play(stairs())
        assert_stairs(rig.play(stairs()))


def test_a_preamble_of_just_zero_is_asked_for_again():
    with rigged(scope="DSOX1204G") as (rig, emulation):
        emulation.scope.faults.add("empty_preamble")
        assert_stairs(rig.play(stairs()))
        assert not emulation.scope.faults
