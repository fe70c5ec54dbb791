"""A lock-in's X and Y as readouts, wired as docs/instruments.md says."""

import numpy as np
import pytest

import innocap
from tests.runs import measured, trials_of

CHAIN = """
import math

STATES = {"time": 0.0, "q": 0.0, "v": 0.0, "x1": 0.0, "y1": 0.0, "x2": 0.0, "y2": 0.0}
OUTPUTS = ["x", "y"]
PARAMETERS = {"phase": 0.0, "carrier": 102e3, "resonance": 100e3, "quality": 30, "constant": 3e-5}


def derivative(x, s, p):
    angle, omega = 2 * math.pi * p.carrier * x[0], 2 * math.pi * p.resonance
    force = s[0] * math.cos(angle) / p.quality - x[1] - x[2] / p.quality
    return (
        1.0,
        omega * x[2],
        omega * force,
        (2 * x[1] * math.cos(angle + p.phase) - x[3]) / p.constant,
        (-2 * x[1] * math.sin(angle + p.phase) - x[4]) / p.constant,
        (x[3] - x[5]) / p.constant,
        (x[4] - x[6]) / p.constant,
    )


def readout(x):
    return x[5], x[6]
"""


def test_x_and_y_give_the_resonators_response_and_two_features(tmp_path):
    (tmp_path / "chain.py").write_text(CHAIN)
    changes = {
        "circuit": {"kind": "python", "file": str(tmp_path / "chain.py")},
        "digitiser.readout": [2, 3],
        "sweep.circuit.phase": [0, 1],
        "drive.offset": 0.2,
        "noise.temperature": 0.3,
        "limits.current": 1,
        "symbols": 500,
        "inputs": 1,
        "taps": 1,
    }
    run = measured(tmp_path / "run", bench="sim-rlc", overrides=changes)
    steady = 0.2 / 30 / (1 - 1.02**2 + 1.02j / 30)
    for point, phase in zip(run.points, [0, 1], strict=True):
        x, y = trials_of(point).mean(axis=(0, 1, 2))
        assert x + 1j * y == pytest.approx(steady * np.exp(-1j * phase), rel=0.08)
    first, turned = innocap.analyze(run, tasks={1: 20}).points
    assert first.rank == turned.rank == 2
    assert abs(first.c_ip - turned.c_ip) < 2 * first.split.half_width
    assert first.tasks.total == pytest.approx(first.c_ip, abs=0.15)
