"""How much later one record shows a waveform than another does."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from innocap.signals.fir import Array
from innocap.signals.interpolation import REACH, resample

SHORTEST = 256
"""Samples that `find_delay` needs."""
_SEARCH = 24
"""Samples searched on each side of a coarse lag, for the right cycle of a carrier."""
_FINE = 16
"""Lags tried in each sample of that search."""
_PER_SAMPLE = 1e-5
"""Correlation that a larger shift must gain, since interpolation errs by as much."""
_MOST_MOVES = 20
_SETTLED = 1e-3
"""Samples."""
_LEAST_SLIP = 0.02
"""Samples over a whole record. Clocks that part by less count as one."""
_MOST_RATIO_ERROR = 0.03
_MOST_POLISHES = 16
_SURE_MATCH = 0.98
_LEAST_HALF_MATCH = 0.3
_SIGMAS = 4


@dataclass(frozen=True)
class Delay:
    """The best fit of `record[shift + ratio * i]` to `gain * template[i]`."""

    shift: float
    match: float
    """Their correlation."""
    gain: float
    ratio: float = 1.0


def correlation(y: Array, template: Array) -> Array:
    """The template's product with `y` at each index, padded to a whole number of templates."""
    size = template.size
    templates = min(7, -(-y.size // size))
    hop, length = templates * size, fft.next_fast_len((templates + 1) * size, real=True)
    padded = np.full(-(-y.size // hop) * hop + length - hop, y[-1], np.float32)
    padded[: y.size] = y
    pieces = fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, length)[::hop])
    pieces *= fft.rfft(template, length).conj()
    return np.asarray(fft.irfft(pieces, length)[:, :hop].ravel())


def find_delay(template: Array, record: Array) -> Delay:
    """Where a record best matches a template, within half their length.

    Both are (samples,). Of the equally good shifts of a periodic signal, this gives the smallest.
    """
    template, record = (x - x.mean(dtype=float) for x in (template, record))
    most = len(template) // 2
    size = fft.next_fast_len(max(len(record), len(template)) + most + 1, real=True)
    one, other = (fft.rfft(x, size) for x in (record, template))
    by_lag = np.roll(fft.irfft(one * other.conj(), size), most)
    shift = float(by_lag[: 2 * most + 1].argmax() - most)
    # The overlap shrinks with the lag, which pulls that peak towards 0 for a smooth signal. And
    # the peak of a signal that fills the whole band is placed without bias only at a whole lag.
    for _ in range(_MOST_MOVES):
        whole = int(np.clip(round(shift), -most, most))
        moved = resample(record, shift - round(shift), 1, len(record), whole_band=True)
        found = _best_near(template, moved, whole)
        shift += found.shift - round(shift)
        if abs(found.shift - whole) < _SETTLED:
            break
    return Delay(shift, found.match, found.gain)


def find_delay_and_ratio(template: Array, record: Array) -> Delay:
    """As `find_delay`, for a record whose clock may also run up to 3 % fast or slow.

    The ratio is exactly 1 unless another fits clearly better.
    """
    template, record = (x - x.mean(dtype=float) for x in (template, record))
    best = find_delay(template, record)
    best = _better(template, record, best, guess=best)
    # Clocks that slip by more than the signal's finest detail smear the match of whole records.
    size = len(template) // 8
    while best.match < _SURE_MATCH and size >= SHORTEST // 4:
        begins = np.array([3, 7]) * len(template) // 10 - size // 2
        found = np.array([correlation(record, template[n : n + size]).argmax() for n in begins])
        ratio = float(np.diff(found)[0] / np.diff(begins)[0])
        middles, places = begins + size / 2, found + size / 2
        if np.abs(best.shift + best.ratio * middles - places).max() < 1:
            break
        guess = replace(best, shift=float(places[0] - ratio * middles[0]), ratio=ratio)
        best = _better(template, record, best, guess)
        size //= 3
    return best


def _better(template: Array, record: Array, best: Delay, guess: Delay) -> Delay:
    """The guess, polished until both halves of the record match, if it then beats the best."""
    for _ in range(_MOST_POLISHES):
        shared = _overlap(template, record, guess)
        if abs(guess.ratio - 1) > _MOST_RATIO_ERROR or len(shared) < 2 * SHORTEST:
            return best
        expected, seen = (np.array_split(x, 2) for x in _paired(template, record, guess, shared))
        halves = [_best_near(expected[half], seen[half], 0) for half in (0, 1)]
        early, late = (half.shift for half in halves)
        slope = (late - early) / (len(shared) / 2)
        at_zero = early - slope * (shared.start + len(shared) / 4)
        shift, ratio = guess.shift + guess.ratio * at_zero, guess.ratio * (1 + slope)
        guess = replace(guess, shift=shift, ratio=ratio)
        if max(abs(early), abs(late)) < _LEAST_SLIP:
            break
    slip = abs(guess.ratio - best.ratio) * len(template)
    # A half that holds only noise, as beside a lone pulse, says nothing of the ratio.
    if slip < _LEAST_SLIP or min(half.match for half in halves) < _LEAST_HALF_MATCH:
        return best
    own, other = _overlap(template, record, guess), _overlap(template, record, best)
    shared = range(max(own.start, other.start), min(own.stop, other.stop))
    if len(shared) < SHORTEST:
        shared = own
        old = best.match
    else:
        old = float(np.corrcoef(*_paired(template, record, best, shared))[0, 1])
    new = float(np.corrcoef(*_paired(template, record, guess, shared))[0, 1])
    # By chance a further parameter gains a little, and so does pairing the noises anew.
    chance = _SIGMAS**2 / len(shared) + _SIGMAS * min(slip, 1) / np.sqrt(len(shared))
    return replace(guess, match=new) if new - old > chance * (1 - new) else best


def _overlap(template: Array, record: Array, delay: Delay) -> range:
    """The template's samples that the record covers, clear of its ends."""
    first, last = ((n - delay.shift) / (delay.ratio or 1) for n in (REACH, len(record) - REACH))
    return range(max(0, int(first) + 1), min(len(template), int(last)))


def _paired(template: Array, record: Array, delay: Delay, shared: range) -> tuple[Array, Array]:
    """These samples of the template, and the record at the same instants."""
    start = delay.shift + delay.ratio * shared.start
    moved = resample(record, start, delay.ratio, len(shared), whole_band=True)
    return template[shared.start : shared.stop], moved


def _best_near(template: Array, record: Array, centre: int) -> Delay:
    """The peak of the normalised correlation near a lag, over one fixed stretch of the template.

    The stretch has tapered ends, so that the sums below are band-limited functions of the lag.
    """
    reach = _SEARCH + REACH
    margin = reach + REACH  # The record's own ends may have been interpolated.
    begin, end = max(0, margin - centre), min(len(template), len(record) - centre - margin)
    count = end - begin
    edge = np.minimum(np.arange(count), np.arange(count)[::-1]) / min(count // 4, 64)
    weight = np.sin(np.pi / 2 * edge.clip(max=1)) ** 2
    weight /= weight.sum()
    stretch = template[begin:end] - weight @ template[begin:end]
    around = record[begin + centre - reach : end + centre + reach]
    product, mean, square = (
        resample(np.correlate(x, kernel), REACH, 1 / _FINE, 2 * _SEARCH * _FINE + 1)
        for x, kernel in ((around, weight * stretch), (around, weight), (around**2, weight))
    )
    variance = weight @ stretch**2
    power = (square - mean**2) * variance
    match = product / np.sqrt(np.where(power > 0, power, np.inf))
    offsets = np.arange(len(match)) / _FINE - _SEARCH
    # Among peaks of one height, such as those of a sine, prefer the smallest shift.
    peaks = np.flatnonzero((match[1:-1] >= match[:-2]) & (match[1:-1] > match[2:])) + 1
    if not peaks.size:
        return Delay(centre + float(offsets[match.argmax()]), float(match.max()), 0.0)
    left, middle, right = match[peaks - 1], match[peaks], match[peaks + 1]
    nudge = (left - right) / (2 * (left - 2 * middle + right))
    height = middle - (left - right) * nudge / 4
    best = np.argmax(height - _PER_SAMPLE * np.abs(centre + offsets[peaks]))
    shift = centre + offsets[peaks[best]] + nudge[best] / _FINE
    return Delay(float(shift), float(height[best]), float(product[peaks[best]] / variance))
