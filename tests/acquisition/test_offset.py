"""A bias under the drive."""

import numpy as np
import pytest

import innocap
from innocap.acquisition.measurement import rehearse
from innocap.api import load
from innocap.bench import load_bench, served
from innocap.errors import InputError
from tests.runs import measured, trials_of

SMALL = {"symbols": 400, "inputs": 1, "trials": 4}


def test_a_bias_charges_the_capacitor_and_leaves_a_linear_capacity_alone(tmp_path):
    changes = SMALL | {"sweep.drive.offset": ["-500 mV", 0, 0.3]}
    run = measured(tmp_path / "run", bench="sim-rlc", overrides=changes)
    means = [trials_of(point).mean() for point in run.points]
    assert means == pytest.approx([-0.5, 0, 0.3], abs=0.02)
    for point in innocap.analyze(run, tasks=False).points:
        assert abs(point.c_ip - point.theory_c_ip) < 2 * point.split.half_width
        assert not point.findings


def test_a_card_is_back_at_zero_after_every_playback(tmp_path, monkeypatch):
    from innocap_drivers.ni_daqmx.rig import DaqRig

    with served(load_bench("sim-rlc-ni")) as emulator:
        left, play = [], DaqRig.play

        def watched(rig, volts):
            capture = play(rig, volts)
            left.append(np.abs(emulator.device.levels).max())
            return capture

        monkeypatch.setattr(DaqRig, "play", watched)
        run = measured(tmp_path / "r", bench=emulator.bench, overrides=SMALL | {"drive.offset": 1})
    assert trials_of(run.points[0]).mean() == pytest.approx(1, abs=0.02)
    assert set(left) == {0}


def test_it_counts_in_the_limits():
    def peak(offset):
        return rehearse(*load("rlc-quick", "sim-rlc-direct", {"drive.offset": offset})).peak_voltage

    assert peak(-2) == pytest.approx(peak(0) + 2)
    with pytest.raises(InputError, match=r"limits\.voltage.*drive\.offset"):
        peak(-9)


def test_a_sound_card_refuses_it():
    with pytest.raises(InputError, match="AC-coupled"):
        rehearse(*load("audio-quick", "sim-rlc-audio", {"drive.offset": 0.1}))
