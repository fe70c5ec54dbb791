"""Software demodulation to the complex envelope (eq. 22, 23)."""

import functools
import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from innocap.errors import InputError
from innocap.signals.filters import STOP_RATIO, lowpass, lowpass_span
from innocap.signals.fir import Array, fir_at, working_type

_TIME_DIMENSIONS = ("time", "sample", "step")
_MOST_TAPS = 10_000_000
_TAPS_ROUNDED_TO = 32
"""A whole number of vector registers leaves the compiled loop no slow remainder."""


@functools.lru_cache(maxsize=4)
def lowpass_taps(rate: float, cutoff: float, stop: float | None, phases: int = 1) -> Array:
    """The low-pass at `phases` instants between samples: (phases, length), oldest sample first."""
    length = math.ceil(lowpass_span(cutoff, stop) * rate) + 1
    if length > _MOST_TAPS:
        raise InputError(
            f"a cutoff of {cutoff:g} Hz at {rate:g} S/s needs {length:,} filter taps, and the "
            f"limit is {_MOST_TAPS:,}; raise the cutoff"
        )
    ages = np.arange(length + -length % _TAPS_ROUNDED_TO)[::-1]
    taps = lowpass((ages + np.arange(phases)[:, None] / phases) / rate, cutoff, stop)
    return np.asarray(taps / taps.sum(axis=1, keepdims=True))


def stop_edge(sample_rate: float, carrier: float, cutoff: float, decimate: int = 1) -> float:
    """Where the stop band must begin so that nothing unwanted lands below the cutoff."""
    edges = {
        "an offset, which mixes to the carrier frequency": carrier,
        "the carrier's image about half the sample rate": sample_rate - 2 * carrier - cutoff,
        f"aliases at {sample_rate / decimate:g} S/s out": sample_rate / decimate - cutoff,
    }
    if carrier >= sample_rate / 2:
        raise InputError(f"a carrier of {carrier:g} Hz needs a rate above {2 * carrier:g} S/s")
    for what, edge in edges.items():
        if edge < 1.05 * cutoff:
            raise InputError(
                f"a cutoff of {cutoff:g} Hz leaves no room to reject {what} by 80 dB; keep it "
                f"below the carrier and below half the output rate, by a tenth or more"
            )
    return min(STOP_RATIO * cutoff, *edges.values())


class Demodulator:
    """`demodulate` for a record that comes in pieces: their results join to the whole's."""

    def __init__(self, *, sample_rate: float, carrier: float, cutoff: float, decimate: int) -> None:
        _check_positive(sample_rate=sample_rate, carrier=carrier, cutoff=cutoff, decimate=decimate)
        sample_rate, carrier, cutoff = float(sample_rate), float(carrier), float(cutoff)
        if decimate % 1:
            raise InputError(f"decimate must be a whole number, not {decimate!r}")
        self._decimate = int(decimate)
        self._turn = carrier / sample_rate
        stop = stop_edge(sample_rate, carrier, cutoff, self._decimate)
        self._taps = lowpass_taps(sample_rate, cutoff, stop)
        self.delay = lowpass_span(cutoff, stop) / 2
        """Seconds by which the envelope lags; it has settled after twice this."""
        self._seen = 0
        self._history: Array | None = None

    def __call__(self, y: ArrayLike) -> Array:
        """The envelope of the next piece; see `demodulate`."""
        piece = _samples(y)
        first, origin = -self._seen % self._decimate, -self._seen
        count = len(range(first, piece.shape[-1], self._decimate))
        record = piece
        if self._history is not None:
            record = np.concatenate([self._history, piece], axis=-1)
            first += self._history.shape[-1]
            origin += self._history.shape[-1]
        out = np.empty((*piece.shape[:-1], count), np.result_type(working_type(record), 1j))
        for row in np.ndindex(piece.shape[:-1]):
            fir_at(
                record[row],
                self._taps,
                first,
                self._decimate,
                out[row],
                turn=self._turn,
                origin=origin,
            )
        self._history = record[..., -self._taps.shape[1] :].copy()
        # A bad sample spoils every output that it reaches, so the short output is checked.
        if piece.dtype.kind == "f" and not (_finite(out) and _finite(self._history)):
            where = tuple(map(int, np.argwhere(~np.isfinite(record))[:1].ravel()))
            raise InputError(f"y holds NaN or infinity, first at index {where}; mend or cut it")
        self._seen += piece.shape[-1]
        return out


def _check_positive(**values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
            raise InputError(f"{name} must be a positive number, not {value!r}")


def _finite(values: Array) -> bool:
    return bool(np.isfinite(values).all())


def _samples(y: Any) -> Array:
    """Plain samples with time last. A mask or a dimension's name is never passed over."""
    if isinstance(y, list | tuple) and len(y) and np.ndim(y[0]):
        rows = list(map(_samples, y))
        if len({row.shape for row in rows}) > 1:
            raise InputError("the records in y differ in length; demodulate each by itself")
        return np.stack(rows)
    if np.ma.is_masked(y):
        where = tuple(np.argwhere(np.ma.getmaskarray(y))[0].tolist())
        raise InputError(f"y has masked samples, first at index {where}; mend or cut it")
    if hasattr(y, "columns") or hasattr(y, "data_vars"):
        raise InputError(f"y is a {type(y).__name__}; give one of its channels")
    names = [str(name) for name in getattr(y, "dims", ())]
    if len(names) > 1 and not all(name.startswith("dim_") for name in names):
        times = [n for n, name in enumerate(names) if name in _TIME_DIMENSIONS]
        if len(times) != 1:
            raise InputError(
                f"y has the dimensions {', '.join(names)}; name the one along which the samples "
                f"run {' or '.join(_TIME_DIMENSIONS)}"
            )
        y = np.moveaxis(np.asarray(y), times[0], -1)
    samples = np.asarray(y)
    if samples.dtype.kind not in "iuf" or samples.ndim == 0:
        raise InputError(
            f"y must hold real samples with time last, not {samples.dtype} of shape {samples.shape}"
        )
    return samples


def demodulate(
    y: ArrayLike, *, sample_rate: float, carrier: float, cutoff: float, decimate: int
) -> Array:
    """The complex envelope of real samples (eq. 22, 23): a cos(wt + p) gives a exp(ip).

    `y` is (..., samples), integer or float, with t = 0 at its first sample. Output k belongs
    to sample k * decimate and depends on no later one. The low-pass is 6 dB down at `cutoff`
    (Hz); the image, any offset and all that would alias below the cutoff are 80 dB down.
    The result is complex64 for samples that float32 holds exactly, else complex128.
    A DataArray's dimension `time`, `sample` or `step` may lie anywhere, and is last in the result.
    """
    return Demodulator(sample_rate=sample_rate, carrier=carrier, cutoff=cutoff, decimate=decimate)(
        y
    )
