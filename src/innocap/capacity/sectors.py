"""Sectors of the innovation capacity, from ordinary repeated trials (section III.1, eq. 9).

The residual dX is regressed on its own past, then on input tasks times its past. Only the past is
used: dX at delay 0 would explain all of C_i, for any circuit, and leave nothing for the rest.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from innocap.capacity.arrays import Array, Samples, as_symbols, as_trials, require_finite
from innocap.capacity.intervals import Interval, quote, within_rank
from innocap.capacity.split import Split, estimate
from innocap.capacity.tasks.basis import Basis, Index
from innocap.capacity.tasks.blocks import longest_stretch
from innocap.capacity.tasks.lags import lagged_capacity
from innocap.capacity.tasks.regression import (
    covariances,
    inverses,
    margin,
    projections,
    replicates,
    unbiased,
)
from innocap.errors import InputError

NAMES = ("noise", "mixed", "fresh")
ROUNDING = 3e-5
"""The share of C_i that single precision can move from one sector to another."""
MOST_STEPS, MOST_VALUES = 2**20, 2**24
"""The most, of all trials together, that the proportions come from."""
SEARCH_STEPS, SEARCH_SOURCES, SEARCH_ROUNDS = 2**14, 8, 12
"""The most steps, directions of dX and rounds in the search for echoes."""
RECENT = 4
"""How many recent values of dX, of the input and of its linear response enter products."""


@dataclass(frozen=True, repr=False)
class Sectors:
    """The parts of C_i: noise + mixed + fresh. A part near zero may be a little negative."""

    noise: float
    """What is linear in past dX."""
    mixed: float
    """What input tasks times past dX add. Not the larger `mixed` of `crossed_split`."""
    fresh: float
    """The rest: mostly noise that arrived since the last step."""
    intervals: dict[str, Interval]
    """95 %, by the name of the part."""

    def __repr__(self) -> str:
        parts = (f"{name} = {quote(getattr(self, name), self.intervals[name])}" for name in NAMES)
        return f"Sectors({', '.join(parts)})"


def innovation_sectors(
    x: ArrayLike, u: ArrayLike, *, trim: bool = False, split: Split | None = None
) -> Sectors:
    """Split C_i into noise, mixed and fresh, with 95 % intervals (section III.1).

    x is (trials, steps, features) or (inputs, trials, steps, features). u is (steps,) or
    (steps, channels), with a leading inputs axis when x has one. Given the `split` of a whole
    measurement, x may be a part of it, which then sets the proportions. With `trim`, steps that any
    trial lacks are left out, and the longest unbroken stretch sets the proportions.
    """
    trials = as_trials(x, single=True, ragged=trim)
    symbols = as_symbols(u, trials.shape[0], trials.shape[2])
    split = split or estimate(trials, trim=trim)
    if trim:
        stretch = longest_stretch(trials)
        trials, symbols = trials[:, :, stretch], symbols[:, stretch]
    most = min(MOST_STEPS, MOST_VALUES // trials.shape[3])
    steps = min(trials.shape[2], most // 4)
    repeats = min(trials.shape[1], most // steps)
    inputs = math.ceil(most / (repeats * steps))
    if repeats < 2:
        raise InputError("the sectors of C_i need 2 or more trials of one input; record more")
    end_to_end = np.concatenate(trials[:inputs, :repeats, :steps], axis=1)
    require_finite(end_to_end)
    parts = _parts(_Regressors(end_to_end, np.concatenate(symbols[:inputs, :steps]), steps, split))

    whole = float(unbiased(parts.sum(axis=0)))
    if whole <= 0 or split.c_i == 0:
        return Sectors(0.0, 0.0, 0.0, dict.fromkeys(NAMES, (0.0, 0.0)))
    parts *= split.c_i / whole
    values, intervals = unbiased(parts.T).tolist(), {}
    # Blocks of time miss what whole trials, and too few independent steps, add to C_i's interval.
    few_steps = np.maximum([split._errors.left, -split._errors.left], 0)
    trial_arms = np.array(split._errors.trials)
    offsets = split._errors.offsets.any()
    for name, value, part in zip(NAMES, values, parts, strict=True):
        share = abs(value) / split.c_i
        by_trials = share * trial_arms
        if offsets:
            # Larger offsets are more of `noise`, and leave less of the rank to the other parts.
            others = split.c_i - value if name == "noise" else abs(value)
            by_trials = trial_arms * others / max(split.c_ip, others)
            by_trials = trial_arms + by_trials if name == "noise" else by_trials[::-1]
        below, above = np.hypot(margin(part), by_trials) + share * few_steps + ROUNDING * split.c_i
        intervals[name] = within_rank(value, value - float(below), value + float(above), split.rank)
    return Sectors(values[0], values[1], values[2], intervals)


class _Past:
    """Past dX: its latest values, its means over ever longer spans, and its echoes."""

    def __init__(self, values: Samples, steps: int, offsets: bool) -> None:
        """`values` is white, (rank, trials, time), for inputs of `steps` laid end to end."""
        self.values, self.steps, self.offsets = values, steps, offsets
        self.near = int(np.clip(min(96 // len(values), steps // 16), 1, 12))
        self.echoes: list[int] = []
        """Delays beyond `near` at which noise comes back, the strongest first."""
        self._sums = np.cumsum(values, axis=-1, dtype=np.float32)

    def columns(self, t: Index) -> Samples:
        """(columns, trials, instants). Slow noise and a trial's offset show in the means."""
        delays = [*range(1, self.near + 1), *self.echoes]
        columns = [self.values.take(t - delay, axis=-1) for delay in delays]
        if self.offsets:
            columns.append(self._mean(t, len(self.values), self.steps))
        span = 2 * self.near
        while span < self.steps // 8:
            columns.append(self._mean(t, RECENT, span))
            span *= 3
        return np.concatenate(columns)

    def find_echoes(self, most: int) -> None:
        """Add the delays that explain what the columns so far leave, until there are none."""
        rank, trials, time = self.values.shape
        steps = min(self.steps, SEARCH_STEPS)
        pairs = min(trials // 2, SEARCH_STEPS // steps)
        inputs = min(time // self.steps, SEARCH_STEPS // (steps * pairs))
        # Differences between pairs of trials are independent of each other, as residuals are not.
        apart = self.values[:, : 2 * pairs : 2] - self.values[:, 1 : 2 * pairs : 2]
        apart = apart.reshape(rank, pairs, -1, self.steps)[:, :, :inputs, :steps]
        apart = apart * np.float32(math.sqrt((1 - 1 / trials) / 2))
        sample = _Past(apart.reshape(rank, pairs, -1), steps, self.offsets)
        sample.near, sample.echoes = self.near, self.echoes
        records = apart.reshape(rank, -1, steps)
        for _ in range(SEARCH_ROUNDS):
            delays = np.setdiff1d(np.arange(self.near + 1, steps // 4), self.echoes)
            if len(self.echoes) >= most or not len(delays):
                return
            left = sample._unpredicted().reshape(records.shape)
            capacity, stands_out = lagged_capacity(records[:SEARCH_SOURCES], left, delays)
            found = np.flatnonzero(stands_out.any(axis=0))
            if not len(found):
                break
            # The neighbours of an echo stand out with it, and may hold nothing of their own.
            strongest = found[np.argsort(-capacity[:, found].sum(axis=0))]
            self.echoes += delays[strongest[: min(8, most - len(self.echoes))]].tolist()
        # A train of echoes goes on after it has sunk into chance.
        if self.echoes and 2 * self.echoes[0] in self.echoes:
            further = max(self.echoes) + self.echoes[0] * np.arange(1, 3)
            self.echoes += further[further < steps // 4][: most - len(self.echoes)].tolist()

    def _mean(self, t: Index, rows: int, span: int) -> Samples:
        """Of so many rows, over the `span` steps before each instant, within its input."""
        first = np.maximum(t - span, t - t % self.steps)
        sums = self._sums[:rows]
        total: Samples = sums.take(t - 1, axis=-1) - sums.take(first, axis=-1)
        total /= np.maximum(t - 1 - first, 1)
        return total

    def _unpredicted(self) -> Samples:
        """What the columns leave of the values, and 0 at steps that lack a past."""
        place = np.arange(self.values.shape[2]) % self.steps
        t = np.flatnonzero(place >= max([self.near, *self.echoes]))
        columns = self.columns(t).reshape(-1, self.values.shape[1] * len(t))
        now = self.values[..., t].reshape(len(self.values), -1)
        gram = (columns @ columns.T).astype(np.float64)
        gram += np.diag(1e-5 * np.diag(gram) + 1e-30)
        weights = np.linalg.solve(gram, columns @ now.T).astype(np.float32)
        left = np.zeros_like(self.values)
        left[..., t] = (now - weights.T @ columns).reshape(*left.shape[:2], -1)
        return left


class _Regressors:
    """The columns of the regression, (1, past dX, products, dX), for any instants."""

    def __init__(self, x: Samples, u: Array, steps: int, split: Split) -> None:
        """x is (trials, time, features) and u (time, channels): inputs of `steps`, end to end."""
        self.trials, rank = len(x), split.rank
        mean = x.mean(axis=0, dtype=np.float64)
        by_input = mean.reshape(-1, steps, mean.shape[1])
        self.y = split.whitener.T @ np.vstack(by_input - by_input.mean(axis=1, keepdims=True)).T
        residual = np.array([(trial - mean) @ split.whitener for trial in x], np.float32)
        # Residuals from the mean of K trials hold 1 - 1/K of the noise.
        self.dx = residual.transpose(2, 0, 1) * np.float32(1 / math.sqrt(1 - 1 / self.trials))
        self.past = _Past(_persistent(self.dx), steps, bool(split._errors.offsets.any()))
        self.u = Basis.fit(u, 1).values[1:].astype(np.float32)
        memory = max(min(48 // len(self.u), steps // 16), 1)
        self.response = _linear_response(self.y, self.u, memory)

        skipped = max(memory, self.past.near) + 2 * RECENT
        scored = len(u) // steps * (steps - skipped)
        free = scored * (self.trials - 1)
        if scored < 64 or free < 4 * (rank * self.past.near + 16):
            raise InputError(
                f"{self.trials} trials of {len(u):,} steps are too few to split the C_i of "
                f"{rank} directions into sectors; record more steps or trials"
            )
        self.past.find_echoes(min(max(192 // rank, 2), free // (32 * rank)))
        times = np.flatnonzero(np.arange(len(u)) % steps >= max([skipped, *self.past.echoes]))
        blocks = 32 if free >= 8192 and rank < 64 else 16
        self.blocks = times[len(times) % blocks :].reshape(blocks, -1)
        # Each product adds chance scatter, so a short record gets fewer.
        self.tasks = max(free // 128, 4)
        self.sources = RECENT if free >= 2**14 else 2

    def columns(self, t: Index) -> list[Samples]:
        """Each group of columns, as (columns, trials, instants)."""
        symbols = _recent(self.u, t, 0, max(2 * RECENT, 2 * len(self.u)))[: 8 * RECENT]
        response = _recent(self.response, t, 0, RECENT)
        first = np.vstack([symbols[:RECENT], response, symbols[RECENT:]])
        # A Duffing force is odd, so it is degree 2 in u that multiplies dX, and u times dX squared.
        second = [_pairs(response), _pairs(symbols[:RECENT])]
        tasks = np.vstack([first[:RECENT], *second, first[RECENT:]])[: self.tasks]
        recent = _recent(self.past.values, t, 1, self.sources)
        squares = _pairs(recent[:2])
        # Uncentred squares would leak into the predictable part. Two trials leave nothing of them.
        squares = squares - squares.mean(axis=1, keepdims=True) if self.trials > 2 else squares[:0]
        for delay in self.past.echoes[:1]:
            recent = np.vstack([recent, self.past.values[: self.sources // 2].take(t - delay, -1)])
        shape = -1, self.trials, len(t)
        return [
            np.ones((1, *shape[1:]), np.float32),
            self.past.columns(t),
            (tasks[:, None, None] * recent).reshape(shape),
            (first[: self.tasks // 8, None, None] * squares).reshape(shape),
            self.dx[..., t],
        ]


def _parts(design: _Regressors) -> Array:
    """Jackknife replicates, (3, 1 + blocks), of noise, mixed and fresh."""
    rank, trials, _ = design.dx.shape
    grams = []
    for t in design.blocks:
        columns = np.concatenate(design.columns(t)).reshape(-1, trials * len(t))
        grams.append((columns @ columns.T).astype(np.float64))
    whole = np.sum(grams, axis=0)
    rows = ((whole - left_out)[:-rank] for left_out in (0, *grams))
    c, _ = projections(((own[:, :-rank], own[:, -rank:]) for own in rows), np.float32)
    noise = replicates(np.array([gram[-rank:, -rank:] / gram[0, 0] for gram in grams]))
    # Sigma is the split's, whatever drift that left out. These blocks show how far it may be off.
    total = covariances(design.y[:, design.blocks]) + (1 - 1 / trials) * noise
    inverse = inverses(total - total[0] + np.eye(rank))

    scores = np.vecdot(c @ inverse, c)
    _, past, _, squares, _ = map(len, design.columns(design.blocks[0, :1]))
    if squares:
        # Centred squares of residuals hold only 1 - 2/K of the squares of the noise.
        scores[:, -squares:] *= trials / (trials - 2)
    linear, mixed = (part.sum(axis=1) for part in np.split(scores, [past], axis=1))
    return np.array([linear, mixed, np.einsum("bij,bji->b", inverse, noise) - linear - mixed])


def _persistent(dx: Samples) -> Samples:
    """dX whitened by its own covariance, with the directions that last longest first."""
    flat = dx.reshape(len(dx), -1)
    values, vectors = np.linalg.eigh((flat @ flat.T).astype(np.float64) / flat.shape[1])
    weights = vectors / np.sqrt(np.maximum(values, 0) + 1e-6 * values[-1] + 1e-30)
    turn = np.linalg.svd(weights.T @ (flat[:, :-1] @ flat[:, 1:].T) @ weights)[0]
    past: Samples = ((weights @ turn).T.astype(np.float32) @ flat).reshape(dx.shape)
    return past


def _linear_response(y: Array, u: Samples, memory: int) -> Samples:
    """(directions, time): the strongest sums of delayed inputs in y, which stand for the state."""
    t = np.arange(memory, min(y.shape[1], 2**14))
    delayed = _recent(u, t, 0, memory * len(u)).astype(np.float64)
    cross = delayed @ y[:, t].T
    weights = np.linalg.lstsq(delayed @ delayed.T, cross, rcond=1e-9)[0]
    leading = np.linalg.eigh(cross.T @ weights)[1][:, ::-1][:, :RECENT]
    filters = (weights @ leading).T.reshape(-1, memory, len(u)).mT
    response = np.zeros((len(filters), u.shape[1] + memory - 1))
    for direction, channel in np.ndindex(filters.shape[:2]):
        response[direction] += np.convolve(u[channel], filters[direction, channel])
    response /= response.std(axis=1, keepdims=True) + 1e-30
    return response.astype(np.float32)


def _recent(series: Samples, t: Index, delay: int, count: int) -> Samples:
    """The first `count` of all rows of `series` at `delay`, then at each longer delay."""
    lags = range(delay, delay + math.ceil(count / len(series)))
    return np.concatenate([series[:count].take(t - lag, axis=-1) for lag in lags])[:count]


def _pairs(rows: Samples) -> Samples:
    return np.concatenate([rows[i] * rows[: i + 1] for i in range(len(rows))])
