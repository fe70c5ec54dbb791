"""The sound card's driver, through the real PortAudio and JACK."""

import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from typer.testing import CliRunner

import innocap
from innocap import InnocapError
from innocap.acquisition.check import check
from innocap.acquisition.measurement import rehearse
from innocap.acquisition.tune import tune
from innocap.api import load
from innocap.bench import connect, load_bench, served
from innocap.cli import app
from innocap_drivers.audio import band_limited
from innocap_sim.audio import Card

jack = pytest.mark.program("jackd")
UNCALIBRATED = {"generator.full_scale": None, "digitiser.full_scale": None}


@pytest.fixture
def played(monkeypatch):
    """The peak volts of each block on the emulated card's wired output."""
    peaks, process = [], Card.process

    def watched(card, block):
        peaks.append(2.0 * float(np.abs(block[0]).max()))
        return process(card, block)

    monkeypatch.setattr(Card, "process", watched)
    return peaks


@given(st.fractions(Fraction(1, 2), 16, max_denominator=12), st.floats(0.01, 0.2))
def test_a_held_sine_comes_out_with_the_droop_and_the_phase_of_a_staircase(ratio, cycles):
    per_hold = cycles * min(1, ratio) / ratio
    held = np.sin(2 * np.pi * per_hold * (np.arange(int(3000 * ratio)) + 0.5))
    wave, samples = band_limited(held, ratio, 100)[600:2600], np.arange(500, 2500)
    probe = np.hanning(2000) * np.exp(-2j * np.pi * per_hold * float(ratio) * samples)
    assert 4j * np.mean(wave * probe) == pytest.approx(np.sinc(float(per_hold)), abs=2e-3)


@jack
def test_audio_quick_meets_its_closed_form_with_no_finding(tmp_path):
    (point,) = innocap.run("audio-quick", "sim-rlc-audio", out=tmp_path).points
    assert point.c_ip_interval[0] < point.theory_c_ip < point.c_ip_interval[1]
    assert (point.split.half_width < 0.06, point.findings) == (True, [])


@jack
def test_tune_finds_the_resonance():
    assert tune(load_bench("sim-rlc-audio")).resonance == pytest.approx(5033, rel=0.02)


@jack
def test_a_sound_card_passes_its_check_until_its_scale_is_wrong():
    assert check(load_bench("sim-rlc-audio")).failures == []
    (failure,) = check(load_bench("sim-rlc-audio", UNCALIBRATED)).failures
    assert 'digitiser.full_scale = "30 V"' in failure.remedy


def automatic_gain(process, played):
    heard = process(played)
    return heard / (0.5 + 10 * heard.std())


def mixer_at_a_lower_rate():
    b, state = signal.firwin(201, 19e3, fs=48e3), [np.zeros((2, 200))]

    def flaw(process, played):
        mixed, state[0] = signal.lfilter(b, 1, played, zi=state[0])
        return process(mixed)

    return flaw


def late_right_input():
    last = [0.0]

    def flaw(process, played):
        heard = process(played)
        last[0], heard[1] = heard[1, -1], np.r_[last[0], heard[1, :-1]]
        return heard

    return flaw


@jack
@pytest.mark.parametrize(
    ("flaw", "test", "remedy"),
    [
        (automatic_gain, "steady gain", "enhancements"),
        (mixer_at_a_lower_rate(), "resampling", "the card's own rate"),
        (lambda process, x: process(x + 0.05 * x[::-1]), "crosstalk", "enhancements"),
        (lambda process, x: process(x)[[0, 0]], "crosstalk", "mixed into one"),
        (late_right_input(), "skew", "digitiser.skew = -1.00"),
    ],
    ids=["automatic gain", "resampling", "blended outputs", "mono input", "skew"],
)
def test_check_names_what_a_card_or_its_mixer_does(monkeypatch, flaw, test, remedy):
    process = Card.process
    monkeypatch.setattr(Card, "process", lambda card, x: flaw(lambda y: process(card, y), x))
    failures = {each.test: each.remedy for each in check(load_bench("sim-rlc-audio")).failures}
    assert remedy in failures[test]
    if test == "skew":
        assert check(load_bench("sim-rlc-audio", {"digitiser.skew": -1})).failures == []


@jack
def test_one_meter_reading_gives_both_scales(tmp_path, played, monkeypatch):
    CliRunner().invoke(app, ["init", str(tmp_path), "--audio"], catch_exceptions=False)
    bench = tmp_path / "bench.toml"
    lines = bench.read_text().splitlines()
    bench.write_text("\n".join(line for line in lines if not line.startswith("full_scale")))
    monkeypatch.setattr("typer.prompt", lambda *_, **__: np.median(np.trim_zeros(played)) / 2**0.5)
    line = ["calibrate", str(bench), "--seconds", "1"]
    printed = CliRunner().invoke(app, line, catch_exceptions=False).stdout
    assert '[generator]\nfull_scale = "2 V"\n[digitiser]\nfull_scale = "3 V"' in printed


@jack
def test_until_then_the_limits_assume_the_worst(tmp_path, played):
    small = {"symbols": 50, "inputs": 1, "trials": 2, "controls": False}
    forecast = rehearse(*load("audio-quick", "sim-rlc-audio", small | UNCALIBRATED))
    innocap.run("audio-quick", "sim-rlc-audio", out=tmp_path, overrides=small | UNCALIBRATED)
    assert 0 < max(played) < forecast.peak_voltage / 10


@jack
def test_devices_are_listed_and_a_wrong_one_is_refused():
    with served(load_bench("sim-rlc-audio")) as card:
        assert '"localhost-card, JACK' in CliRunner().invoke(app, ["devices"]).stdout
        for change, message in [
            ({"digitiser.address": "missing"}, r"(?s)called 'missing'.*localhost-card"),
            ({"digitiser.readout": 3}, "has no input 3: it has 2"),
            ({"generator.noise": 2}, "remove generator.noise"),
        ]:
            with pytest.raises(InnocapError, match=message), connect(card.bench.changed(change)):
                pass


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(InnocapError, match=r"\.\[audio\]"):
        CliRunner().invoke(app, ["devices"], catch_exceptions=False)
