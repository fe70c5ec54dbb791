"""A generator that something else changes in the middle of a run."""

import itertools

import numpy as np
import pytest

from innocap import InnocapError
from innocap.bench import load_bench, served
from innocap.errors import InstrumentFault
from innocap_drivers.pair import Pair
from tests.drivers.scpi_bench import assert_stairs, request_of, rigged, stairs
from tests.runs import Listener, addresses, measured, trials_of

CHANGES = [
    ("33522B", "*RST", "OUTP1:LOAD"),
    ("33522B", "OUTP1:LOAD 50", "OUTP1:LOAD"),
    ("33522B", "OUTP2:LOAD 50", "OUTP2:LOAD"),
    ("33522B", "SOUR1:FUNC SIN", "SOUR1:FUNC is SIN"),
    ("33522B", "SOUR1:BURS:STAT OFF", "SOUR1:BURS:STAT"),
    ("33522B", "SOUR1:BURS:NCYC 2", "SOUR1:BURS:NCYC"),
    ("33522B", "TRIG2:SOUR IMM", "TRIG2:SOUR"),
    ("33522B", "OUTP1:POL INV", "OUTP1:POL"),
    ("33522B", "OUTP1 1", "OUTP1 is 1"),
    ("SDG2042X", "*RST", "C2:"),
    ("SDG2042X", "C1:OUTP LOAD,50", "C1:OUTP LOAD is 50"),
    ("SDG2042X", "C2:BSWV WVTP,SINE,AMP,5", "C2:BSWV WVTP is SINE"),
    ("SDG2042X", "C2:BSWV OFST,3", "C2:BSWV OFST"),
    ("SDG2042X", "C1:BTWV STATE,ON", "C1:BTWV STATE"),
]
UNDONE_BY_AN_UPLOAD = [
    ("33522B", "SOUR2:FUNC SIN", "SOUR2:FUNC is SIN"),
    ("33522B", "SOUR1:VOLT 8", "SOUR1:VOLT is"),
    ("33522B", "SOUR2:VOLT:OFFS 2", "SOUR2:VOLT:OFFS"),
    ("33522B", "SOUR1:FUNC:ARB EXP_RISE", "SOUR1:FUNC:ARB is"),
    ("SDG2042X", "C1:BSWV AMP,8", "C1:BSWV AMP"),
    ("SDG2042X", "C1:SRATE MODE,DDS", "C1:SRATE MODE"),
]


def refused_then_restored(rig, emulation, setting):
    handle, turned_on = emulation.generator.handle, []

    def watched(message):
        turned_on.append(message.strip() in (b"OUTP1 1", b"OUTP2 1", b"C1:OUTP ON", b"C2:OUTP ON"))
        return handle(message)

    emulation.generator.handle = watched
    with pytest.raises(InstrumentFault, match=f"changed the generator's settings .*{setting}"):
        rig.play(stairs())
    assert not any(turned_on) and not emulation.generator.live
    assert_stairs(rig.play(stairs()))
    assert any(turned_on)


@pytest.mark.parametrize(("model", "command", "setting"), CHANGES)
def test_a_change_between_uploads_is_named_and_undone(model, command, setting):
    with rigged(model) as (rig, emulation):
        rig.play(stairs())
        emulation.generator.handle(command.encode())
        refused_then_restored(rig, emulation, setting.removeprefix("C2:"))


@pytest.mark.parametrize(("model", "command", "setting"), UNDONE_BY_AN_UPLOAD + CHANGES[1:3])
def test_a_change_just_after_an_upload_is_too(model, command, setting):
    with rigged(model) as (rig, emulation):
        load, handle = rig.generator.load, emulation.generator.handle

        def meddled(volts):
            load(volts)
            handle(command.encode())
            del rig.generator.load

        rig.generator.load = meddled
        refused_then_restored(rig, emulation, setting)


def test_an_output_turned_on_by_hand_never_plays_freely_while_its_burst_is_off():
    with rigged() as (rig, emulation):
        generator, put, free = emulation.generator, emulation.generator.put, []

        def watched(*setting):
            put(*setting)
            free.extend(filter(generator.continuous, generator.live))

        rig.play(stairs())
        generator.put = watched
        generator.handle(b"OUTP1 1")
        rig.play(-stairs())
        generator.handle(b"OUTP1 1")
        rig.configure(request_of(peaks=(2.0, 0.5)))
    assert not free


def test_the_keysight_is_confirmed_in_one_round_trip(caplog):
    with rigged() as (rig, _):
        rig.play(stairs())
        with caplog.at_level("DEBUG", "innocap.transcript"):
            assert rig.generator.changes() == []
    assert len(caplog.messages) == 2


@pytest.mark.parametrize(("command", "lasting"), [("*RST", 0), ("OUTP2:LOAD 50", 0), ("*RST", 1)])
def test_a_run_stays_within_its_limit_and_gets_the_same_trials(
    tmp_path, monkeypatch, source_peaks, command, lasting
):
    small = {"symbols": 100, "interleave": True, "limits.voltage": 0.86}
    (clean,) = measured(tmp_path / "clean", bench="sim-rlc", overrides=small).points
    with served(load_bench("sim-rlc")) as emulation:
        play, count, listener = Pair.play, itertools.count(), Listener()

        def meddled(rig, volts):
            if (upload := next(count)) == 2 or (lasting and upload > 2):
                emulation.generator.handle(command.encode())
            return play(rig, volts)

        def run():
            overrides = small | addresses(emulation.bench)
            return measured(tmp_path / "run", "rlc-quick", "sim-rlc", overrides, operator=listener)

        monkeypatch.setattr(Pair, "play", meddled)
        if lasting:
            with pytest.raises(InnocapError, match=r"8 times in a row.*LOAD"):
                run()
        else:
            np.testing.assert_allclose(trials_of(run().points[0]), trials_of(clean), atol=0.01)
    assert "LOAD" in listener.notes[0]
    assert max(source_peaks) <= 0.86
