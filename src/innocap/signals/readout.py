"""From one aligned record to its rows of features."""

import math
from collections.abc import Sequence

import numpy as np

from innocap.defaults import default_cutoff
from innocap.errors import InputError
from innocap.signals.demodulation import lowpass_taps, stop_edge
from innocap.signals.filters import STOP_RATIO, lowpass_span
from innocap.signals.fir import Array, fir_at, working_type
from innocap.signals.interpolation import resample
from innocap.signals.leakage import remove_leak

_TIMING_STEPS = 16384
"""The low-pass is placed to one part in this many of its length. The carrier's phase is exact."""


def feature_names(channel_names: Sequence[str], taps: int, carrier: float | None) -> list[str]:
    """The columns of `readouts`, such as "CH2 tap 1 I"."""
    instants = [f" tap {tap + 1}" for tap in range(taps)] if taps > 1 else [""]
    parts = [" I", " Q"] if carrier else [""]
    return [name + tap + part for name in channel_names for tap in instants for part in parts]


def to_volts(codes: Array, polynomial: Sequence[float] | Array) -> Array:
    """One channel's codes through its scaling, constant term first."""
    real = working_type(codes).type
    *lower, top = [real(term) for term in np.trim_zeros(np.asarray(polynomial), "b")] or [real(0)]
    volts = np.full(codes.shape, top)
    for term in reversed(lower):
        volts *= codes
        volts += term
    return volts


def check_filter(rate: float, carrier: float, cutoff: float) -> None:
    """Refuse a cutoff at which the readout's low-pass would let the image or an offset through."""
    if stop_edge(rate, carrier, cutoff) < STOP_RATIO * cutoff * (1 - 1e-9):
        most = min(carrier / STOP_RATIO, (rate - 2 * carrier) / (1 + STOP_RATIO))
        raise InputError(
            f"a cutoff of {cutoff:g} Hz is too near the carrier of {carrier:g} Hz or its image "
            f"at {rate:g} S/s; use at most {most:.4g} Hz"
        )


def readouts(
    codes: Array | Sequence[Array],
    *,
    scaling: Sequence[Sequence[float]] | Array = (),
    start: float,
    ratio: float = 1.0,
    skews: Sequence[float] | None = None,
    rate: float,
    symbol_time: float,
    steps: int,
    taps: int = 1,
    carrier: float | None = None,
    cutoff: float | None = None,
    whole_band: bool = False,
    symbols: Array | None = None,
) -> Array:
    """(steps, features) from (channels, samples) codes, ordered by channel, tap, then I and Q.

    Tap j of step t is read t + (j + 1) / taps symbol times after the fractional index `start`,
    where the carrier's phase is 0. `ratio` is how many samples really pass per nominal one, and
    `skews` are the seconds by which each channel is sampled late. With a carrier the features
    are the envelope of eq. 23 (`cutoff` defaults to a quarter of it); without, the voltage, for
    which `whole_band` is as in `resample`. Given the steps' `symbols`, it is also kept free of the
    neighbouring ones, which interpolation lets in.
    """
    clock = rate * ratio
    step = symbol_time * clock / taps
    if start < -1 or start + steps * taps * step > len(codes[0]) + 1:
        raise InputError(
            f"{steps} symbols from sample {start:.1f} do not fit a record of {len(codes[0])}"
        )
    origins = [start - skew * clock for skew in skews or [0.0] * len(codes)]
    polynomials = scaling if len(scaling) else [()] * len(codes)
    channels = list(zip(codes, polynomials, origins, strict=True))
    if not carrier:
        volts = [to_volts(row, terms) if len(terms) else row for row, terms, _ in channels]
        x = _voltages(volts, origins, step, (steps, taps), whole_band, symbols)
        return x.reshape(steps, -1)
    cutoff = cutoff or default_cutoff(carrier)
    check_filter(rate, carrier, cutoff)
    phases = math.ceil(_TIMING_STEPS / (lowpass_span(cutoff) * rate))
    kernel, real = lowpass_taps(rate, cutoff, None, phases), working_type(codes[0])
    envelopes = np.empty((len(codes), steps * taps), np.result_type(real, 1j))
    for (row, terms, origin), out in zip(channels, envelopes, strict=True):
        turn = carrier / clock
        fir_at(row, kernel, origin + step, step, out, scaling=terms, turn=turn, origin=origin)
    return np.hstack(list(envelopes.view(real).reshape(len(codes), steps, -1)))


def _voltages(
    volts: list[Array],
    origins: list[float],
    step: float,
    shape: tuple[int, int],
    whole_band: bool,
    symbols: Array | None,
) -> Array:
    """(steps, channels, taps) for a `shape` of (steps, taps), taps being `step` samples apart."""

    def interpolated(whole_band: bool) -> Array:
        columns = [
            resample(row, origin + step, step, math.prod(shape), whole_band).reshape(shape)
            for row, origin in zip(volts, origins, strict=True)
        ]
        return np.stack(columns, axis=1)

    if symbols is None:
        return interpolated(whole_band)
    leaky = interpolated(False)
    x = leaky.copy()
    leak = remove_leak(x, volts, origins, step * shape[1], symbols)
    # The top of the band leaks from far-off symbols too, which is worse than its loss if quiet.
    return interpolated(True) + (x - leaky) if whole_band and leak < 1 else x
