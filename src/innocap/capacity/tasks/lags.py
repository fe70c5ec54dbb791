"""Searching every delay, past and future, for single polynomials of the input in the readout.

This finds echoes that lie beyond any list of tasks, and a readout that runs ahead of its input.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, special

from innocap.capacity.arrays import Array, Samples
from innocap.capacity.tasks.basis import Basis
from innocap.capacity.tasks.blocks import Responses

FALSE_ALARM = 1e-4
"""About how often chance makes some delay stand out."""
MOST_STEPS, MOST_VALUES, FEWEST_STEPS = 2**14, 2**20, 64
MOST_LETTERS = 16
WHITENING_ORDER = 16
"""The past steps from which an input that is not independent in time is foretold."""
LEAST_NEWS = 1e-6
"""An input of which less than this share is new at each step cannot be searched."""
WORTH_NAMING, WORTH_NAMING_DEPENDENT = (1, 0.002), (3, 0.05)
"""The least lead, in steps, and capacity for future symbols. A circuit also feels a smooth input
between its samples, and one that was measured without its noise, so it may foretell a little."""


@dataclass(frozen=True)
class Early:
    """A readout that knows symbols before they are played, as no circuit can."""

    steps: int
    """How far ahead the furthest such symbol is."""
    capacity: float
    """The capacity for future symbols, which no task counts."""


class LagSearch:
    """A copy of the first steps of a record, which is searched when first asked."""

    def __init__(self, responses: Responses, weights: Array) -> None:
        """`weights` whiten a single trial of the readout."""
        most = int(np.clip(MOST_VALUES // weights.shape[1], 4096, MOST_STEPS))
        inputs = math.ceil(most / len(responses.means[0]))
        u = np.array([symbols[:most] for symbols in responses.symbols[:inputs]])
        places = np.arange(u.shape[1]) if responses.kept is None else responses.kept
        places = places[places < most]
        x = np.array([mean[: len(places)] for mean in responses.means[:inputs]])
        self._sample: list[Samples] = [x, u, places, weights]

    @cached_property
    def found(self) -> tuple[dict[int, int], Early | None]:
        """For each degree the longest delay that stands out, and whether the readout is early."""
        found = _search(*self._sample)
        self._sample.clear()
        return found


def _search(
    x: Samples, u: Array, places: Samples, weights: Array
) -> tuple[dict[int, int], Early | None]:
    """x is (inputs, steps, features), and its steps have these `places` among those of u."""
    if len(places) < FEWEST_STEPS or not np.ptp(u, axis=(0, 1)).any():
        return {}, None
    top = 3 if u.shape[2] < 4 else 1
    basis, least = Basis.fit(np.concatenate(u), top), WORTH_NAMING
    if not basis.independent():
        # Such an input foretells itself, so only what is new in each symbol can be searched for.
        letters = basis.values[1 : 1 + basis.counts[1]].T.reshape(*u.shape[:2], -1)
        news = _news(letters)
        if news.var(axis=0).min() < LEAST_NEWS:
            return {}, None
        basis, least = Basis.fit(news, top), WORTH_NAMING_DEPENDENT
        if not basis.independent():
            return {}, None

    y = np.zeros((weights.shape[1], *u.shape[:2]))
    y[..., places] = ((x - x.mean(axis=1, keepdims=True, dtype=float)) @ weights).transpose(2, 0, 1)
    letters = basis.values.reshape(len(basis.terms), len(u), -1)[1 : 1 + MOST_LETTERS]
    y = y[..., -letters.shape[2] :]
    furthest = y.shape[2] // 3
    delays = np.arange(-furthest, furthest + 1)
    capacity, stands_out = lagged_capacity(letters, y, delays)

    degrees = np.array(basis.degrees[1 : 1 + MOST_LETTERS])
    letter, place = np.nonzero(stands_out)
    last: dict[int, int] = {}
    for degree, delay in zip(degrees[letter].tolist(), delays[place].tolist(), strict=True):
        last[degree] = max(last.get(degree, 0), delay)
    ahead = -int(delays[place].min(initial=0))
    future = float(capacity[np.unique(letter), furthest - ahead : furthest].sum())
    future *= (u.shape[1] / len(places)) ** 2  # Missing steps were counted as zeros.
    least_steps, least_capacity = least
    return last, Early(ahead, future) if ahead >= least_steps and future > least_capacity else None


def lagged_capacity(sources: Samples, y: Samples, delays: Samples) -> tuple[Array, Samples]:
    """How much of y each source explains at each delay, less chance, and where that stands out.

    Both are (series, records, steps), centred. The sources have variance 1, and either they or y
    are white. Both results are (sources, delays).
    """
    rank, records, steps = y.shape
    flat = y.reshape(rank, -1)
    variance, turn = np.linalg.eigh(flat @ flat.T / flat.shape[1])
    variance = np.maximum(variance, 1e-12 * variance[-1] + 1e-30)
    white = ((turn / np.sqrt(variance)).T @ flat).reshape(y.shape).astype(np.float32)
    sources = sources.astype(np.float32)

    size = fft.next_fast_len(steps + int(np.abs(delays).max()), real=True)

    def correlate(source: Samples, spectra: Samples) -> Samples:
        products = (spectra * fft.rfft(source, size).conj()).sum(axis=-2)
        sums: Samples = fft.irfft(products, size)[..., delays]
        return sums

    spectra, power = fft.rfft(white, size), fft.rfft(np.mean(white**2, axis=0), size)
    pairs = records * (steps - np.abs(delays))
    # Short delays are the likeliest, so they get most of the allowance for false alarms.
    allowance = FALSE_ALARM / len(sources) / (1 + np.abs(delays)) / np.log(len(delays) + 1) / 2
    capacity, stands_out = [], []
    for source in sources:
        squares = correlate(source, spectra) ** 2
        # A few spikes can meet by chance, so each sum is set against the size of its own terms.
        chance = np.maximum(correlate(source**2, power), pairs)
        capacity.append(variance @ (squares - pairs) / pairs**2)
        ratio = squares.sum(axis=0) / chance
        clear = ratio > special.chdtri(rank, allowance.max())
        clear[clear] = special.chdtrc(rank, ratio[clear]) < allowance[clear]
        stands_out.append(clear)
    return np.array(capacity), np.array(stands_out)


def _news(u: Array) -> Array:
    """(time, channels): what the steps before do not foretell of u, (inputs, steps, channels)."""
    windows = sliding_window_view(u, WHITENING_ORDER + 1, axis=1)
    now = windows[..., -1].reshape(-1, u.shape[2])
    past = windows[..., :-1].reshape(len(now), -1)
    news: Array = now - past @ np.linalg.lstsq(past.T @ past, past.T @ now, rcond=1e-14)[0]
    return news
