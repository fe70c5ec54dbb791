"""Interpolation must not give a readout directions that the circuit lacks."""

import numpy as np
import pytest
from scipy import signal

from innocap import estimate
from innocap.signals.readout import readouts

FINE, SKEWS, LEAD = 6, (1 / 3, 2 / 3), 5


def c_ips(
    floor, noise=0.0, *, resonance=0.08, samples=20, taps=2, steps=600, mask=(1,), memory=0, **more
):
    """Of a series RLC's capacitor and resistor: exactly at the taps, interpolated, and mended."""
    rng, w = np.random.default_rng(0), 2 * np.pi * resonance
    u = signal.lfilter([1 - memory], [1, -memory], rng.uniform(-1, 1, steps + 2 * LEAD))
    circuits = [signal.cont2discrete((top, [1, w / 2, w * w]), 1 / FINE) for top in (w * w, [w, 0])]
    timing = {"start": LEAD * samples, "rate": 1, "symbol_time": samples, "steps": steps}
    timing |= {"skews": SKEWS, "taps": taps} | more
    instants = FINE * samples * (LEAD * taps + np.arange(1, steps * taps + 1)) // taps
    trials = []
    for _ in range(3):
        drive = np.outer(u, mask).ravel().repeat(samples // len(mask))
        drive = (drive + rng.normal(0, noise, drive.size)).repeat(FINE)
        fine = [signal.lfilter(top[0], bottom, drive) for top, bottom, _ in circuits]
        record = np.array([y[round(s * FINE) :: FINE] for y, s in zip(fine, SKEWS, strict=True)])
        hiss = rng.normal(0, floor, record.shape)
        exact = np.hstack([y[instants].reshape(steps, taps) for y in fine])
        mended = readouts(record + hiss, symbols=u[LEAD:-LEAD], **timing)
        trials.append([exact + readouts(hiss, **timing), readouts(record + hiss, **timing), mended])
    return [estimate(x).c_ip for x in np.swapaxes(trials, 0, 1)]


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"steps": 97},
        {"taps": 3, "whole_band": True},
        {"taps": 10, "resonance": 0.03},
        {"taps": 4, "samples": 4, "resonance": 0.05},
        {"taps": 5, "mask": (1, -1, -1, 1, 1)},
        {"taps": 10, "memory": 0.95},
        {"noise": 0.02},
        {"noise": 0.2, "taps": 20, "resonance": 0.025},
    ],
    ids=str,
)
def test_a_quiet_bench_gives_the_circuits_own_capacity(case):
    exact, interpolated, mended = c_ips(1e-4, **case)
    assert interpolated > exact + 0.6
    assert mended == pytest.approx(exact, abs=0.08)


@pytest.mark.parametrize("floor", [3e-3, 0.05, 0.5])
def test_a_noisy_digitiser_loses_nothing_by_it(floor):
    exact, _, mended = c_ips(floor, taps=10)
    assert mended == pytest.approx(exact, abs=0.03)


def test_a_readout_that_really_is_early_still_shows_it():
    u = np.random.default_rng(0).uniform(-1, 1, 400)
    y = signal.lfilter([0.3], [1, -0.7], u.repeat(20))[None]
    x = readouts(y, start=45.5, rate=1, symbol_time=20, steps=390, symbols=u[2:392])
    assert np.corrcoef(x[:, 0], u[3:393])[0, 1] > 0.9
