"""What every rig must do. To cover a new driver, add a bench that simulates it to `RIGS`."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval

from innocap.acquisition.check import loop_back
from innocap.api import load
from innocap.bench import Request, connect
from innocap.errors import InnocapError
from innocap_sim.scpi import GENERATORS, SCOPES
from tests.chain import CARDS, against_closed_form, pairs

RIGS = {"direct": ("sim-rlc-direct", {})} | CARDS | pairs(zip(itertools.cycle(GENERATORS), SCOPES))
SAMPLES = 2000
REQUEST = Request(100e3, SAMPLES, SAMPLES, peaks=(0.5, 0.25), ranges=(1.0, 1.0))


@pytest.fixture(scope="module", params=RIGS)
def wired(request):
    """A bench with its inputs wired to the source, and the connection to it."""
    name, changes = RIGS[request.param]
    _, bench = load("rlc-quick", name, changes | {"circuit.kind": "open"})
    with connect(bench) as connection:
        yield bench, connection


@pytest.fixture
def rig(wired):
    return wired[1].rig


def pulses(drive, noise=0.0):
    """A fifth of the upload at one level on the drive, and later a tenth on the noise."""
    volts = np.zeros((2, SAMPLES), np.float32)
    volts[0, 400:800], volts[1, 1200:1400] = drive, noise
    return volts


def levels_in(capture):
    return [polyval(*pair) for pair in zip(capture.codes, capture.scaling, strict=True)]


def test_identity_and_settings_can_be_stored(rig):
    settings = rig.configure(REQUEST)
    assert json.loads(json.dumps(rig.describe())).keys() == {"generator", "digitiser"}
    assert json.loads(json.dumps(settings.details)) == settings.details


def test_settings_meet_the_request(wired, rig):
    settings = rig.configure(REQUEST)
    assert settings.generator_rate == pytest.approx(REQUEST.rate, rel=0.01)
    assert all(1 <= span <= 5 for span in settings.ranges)
    if rig.limits.shared_clock:
        assert settings.digitiser_rate == settings.generator_rate
    else:
        assert settings.digitiser_rate >= wired[0].digitiser.rate


def test_a_capture_holds_each_output_at_its_volts_for_its_time(rig):
    settings = rig.configure(REQUEST)
    capture = rig.play(pulses(0.5, -0.25))
    assert capture.codes.dtype.kind == "i"
    assert capture.scaling.shape in [(2, terms) for terms in (2, 3, 4)]
    for volts in levels_in(capture):
        for level, seconds in [(0.5, 4e-3), (-0.25, 2e-3)]:
            at_level = np.abs(volts - level) < 0.1
            assert volts[at_level].mean() == pytest.approx(level, abs=0.005)
            edges = np.flatnonzero(np.diff(at_level, prepend=False, append=False))
            longest = (edges[1::2] - edges[::2]).max()
            assert longest / settings.digitiser_rate == pytest.approx(seconds, rel=0.01)


def test_each_playback_is_new_and_a_silent_output_is_silent(rig):
    rig.configure(replace(REQUEST, peaks=(0.5, 0.0)))
    for level in (0.5, -0.4):
        volts = levels_in(rig.play(pulses(level)))[0] / level
        assert (volts.min(), volts.max()) == pytest.approx((0, 1), abs=0.12)


def test_clipping_shows_at_the_rails_and_only_then(rig):
    settings = rig.configure(replace(REQUEST, peaks=(4.0, 0.0), ranges=(5.0, 0.5)))
    assert settings.ranges[1] < 2
    for level in (4.0, -4.0):
        capture = rig.play(pulses(level))
        low, high = capture.rails
        clipped = ((capture.codes <= low) | (capture.codes >= high)).mean(axis=1)
        assert clipped[0] == 0
        assert clipped[1] > 0.1


def test_what_passes_a_limit_is_refused_and_not_clipped(rig):
    with pytest.raises(InnocapError):
        rig.configure(replace(REQUEST, rate=2 * rig.limits.rate))
    with pytest.raises(InnocapError):
        rig.configure(replace(REQUEST, peaks=(1.1 * rig.limits.volts, 0.0)))
        rig.play(pulses(1.1 * rig.limits.volts))


def test_it_can_be_made_safe_at_any_time_and_used_again(wired, rig):
    rig.make_safe()
    rig.configure(REQUEST)
    rig.make_safe()
    rig.make_safe()
    verdicts = list(loop_back(wired[0], rig))
    assert len(verdicts) == 15
    assert [verdict for verdict in verdicts if verdict.remedy] == []


@pytest.mark.parametrize("name", RIGS)
def test_the_rlc_protocol_meets_the_closed_form_with_the_measured_floor(tmp_path, name):
    bench, changes = RIGS[name]
    changes = changes | {"inputs": 1, "symbols": 1500, "generator.rate": 600e3}
    split, truth = against_closed_form(tmp_path, bench, changes)
    assert truth == pytest.approx(1.1, abs=0.04)
    assert abs(split.c_ip - truth) < 2 * split.half_width < 0.15
