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
    codes: Array,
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
) -> Array:
    """(steps, features) from (channels, samples) codes, ordered by channel, tap, then I and Q.

    Tap j of step t is read t + (j + 1) / taps symbol times after the fractional index `start`,
    where the carrier's phase is 0. `ratio` is how many samples really pass per nominal one, and
    `skews` are the seconds by which each channel is sampled late. With a carrier the features
    are the envelope of eq. 23 (`cutoff` defaults to a quarter of it); without, the voltage, for
    which `whole_band` is as in `resample`.
    """
    clock = rate * ratio
    step = symbol_time * clock / taps
    if start < -1 or start + steps * taps * step > codes.shape[1] + 1:
        raise InputError(
            f"{steps} symbols from sample {start:.1f} do not fit a record of {codes.shape[1]}"
        )
    columns = []
    for channel, row in enumerate(codes):
        polynomial = scaling[channel] if len(scaling) else ()
        origin = start - (skews[channel] * clock if skews else 0.0)
        if carrier:
            cutoff = cutoff or default_cutoff(carrier)
            check_filter(rate, carrier, cutoff)
            phases = math.ceil(_TIMING_STEPS / (lowpass_span(cutoff) * rate))
            envelope = np.empty(steps * taps, np.result_type(working_type(row), 1j))
            fir_at(
                row,
                lowpass_taps(rate, cutoff, None, phases),
                origin + step,
                step,
                envelope,
                scaling=polynomial,
                turn=carrier / clock,
                origin=origin,
            )
            values = envelope.view(working_type(row))
        else:
            volts = to_volts(row, polynomial) if len(polynomial) else row
            values = resample(volts, origin + step, step, steps * taps, whole_band)
        columns.append(values.reshape(steps, -1))
    return np.concatenate(columns, axis=1)
