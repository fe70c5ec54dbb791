"""Demodulation beside the best SciPy recipe: the carrier folded into float32 taps, `upfirdn`."""

import numpy as np
from scipy import signal

from benchmarks.harness import Row, best_time
from innocap import demodulate
from innocap.analysis.selection import derive
from innocap.store import Record, Sampling

RATE, CARRIER = 1e6, 187_654.3
LINE, CUBIC = (4e-4, 3e-4), (4e-4, 3e-4, 6e-13, -6e-17)


def scipy_recipe(y, carrier, cutoff, stop, decimate):
    """The shortest Kaiser filter with the same cutoff and stop edge, at exactly 80 dB."""
    count, beta = signal.kaiserord(80, 2 * (stop - cutoff) / (RATE / 2))
    turn = 2j * np.pi * carrier / RATE
    taps = 2 * signal.firwin(count, cutoff, window=("kaiser", beta), fs=RATE)
    taps = (taps * np.exp(turn * np.arange(count))).astype(np.complex64)
    y = y.astype(np.float32)
    out = signal.upfirdn(taps.real, y, down=decimate)
    out = out + 1j * signal.upfirdn(taps.imag, y, down=decimate)
    return out * np.exp(-turn * decimate * np.arange(out.size))


def samples(count, dtype=np.int16):
    return np.random.default_rng(0).integers(-2000, 2000, count).astype(dtype)


def row(job, y, ours, peer):
    seconds = best_time(ours, 9)
    return Row(job, seconds, "upfirdn", best_time(peer), f"{y.size / seconds / 1e6:,.0f} MS/s")


def whole_record(count, decimate, share):
    y, cutoff = samples(count), share * RATE / decimate
    stop = min(1.5 * cutoff, RATE / decimate - cutoff)
    settings = {"sample_rate": RATE, "carrier": CARRIER, "cutoff": cutoff, "decimate": decimate}
    return row(
        f"`demodulate`, {count:,} int16, decimation {decimate}, cutoff {share} of the output rate",
        y,
        lambda: demodulate(y, **settings),
        lambda: scipy_recipe(y, CARRIER, cutoff, stop, decimate),
    )


def trial(name, steps, per_symbol, taps, ratio, scaling=(), dtype=np.int16):
    """As runs and imports do it. SciPy is spared the volts, the clocks' ratio and the start."""
    carrier = 5 * RATE / per_symbol
    cutoff, y = carrier / 4, samples(round((steps + 6) * per_symbol * ratio), dtype)
    record = Record("trial", start=5.37 * per_symbol, ratio=ratio, scaling=scaling and (scaling,))
    sampling = Sampling(steps, per_symbol / RATE, RATE, carrier)
    return row(
        f"{name}: {steps:,} symbols of {per_symbol} {y.dtype}, {taps} tap(s)",
        y,
        lambda: derive(record, y[None], [0], sampling, taps, cutoff),
        lambda: scipy_recipe(y, carrier, cutoff, 1.5 * cutoff, per_symbol // taps),
    )


def rows():
    yield trial("a run on a scope", 1000, 500, 1, 1.000052, LINE)
    yield trial("a run on a scope", 20_000, 500, 1, 1.000021, LINE)
    yield trial("a run on a scope", 10_000, 100, 4, 1.000036, LINE)
    yield trial("a run on a card", 1000, 500, 1, 1.0, CUBIC)
    yield trial("a run on a card", 20_000, 48, 2, 1.0, CUBIC)
    yield trial("an import, clocks 0.1 % apart", 10_000, 200, 2, 1.001, dtype=np.float32)
    yield trial("an import", 10_000, 200, 1, 1.0, dtype=np.float64)
    for decimate in (4, 13, 47, 50, 333, 2000):
        yield whole_record(10_000_019, decimate, 0.4)
    yield whole_record(10_000_019, 50, 0.1)
    yield whole_record(20_011, 50, 0.4)
