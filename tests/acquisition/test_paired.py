"""A sweep whose points share their random numbers."""

import numpy as np

from tests.runs import trials_of

SWEEP = {"sweep.noise.temperature": [1, 4], "sweep.drive.amplitude": [0.1, 0.2], "trials": 2}


def unlike(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(a)


def test_twice_the_drive_and_the_noise_gives_twice_each_readout_of_a_linear_circuit(take):
    first, *_, last = map(trials_of, take(SWEEP | {"paired": True}).points)
    assert unlike(2 * first, last) < 0.01
    assert unlike(first[:, 0], first[:, 1]) > 0.3, "trials still have noise of their own"

    alone, *_, last = map(trials_of, take(SWEEP, "unpaired").points)
    assert unlike(first, alone) < 0.01
    assert unlike(2 * alone, last) > 1


def test_a_swept_washout_does_not_shift_them(take):
    run = take({"paired": True, "sweep.washout": [40, 30, 55], "trials": 2})
    first, *others = map(trials_of, run.points)
    assert max(unlike(first, other) for other in others) < 0.01
