"""Capacities of polynomial tasks of the input (eq. 7): from readouts and symbols to a result."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from innocap.capacity.arrays import Array, as_symbols, as_trials, precision, trimmed
from innocap.capacity.intervals import Interval, within_rank
from innocap.capacity.moments import one_blas_thread
from innocap.capacity.split import Split, means_and_split
from innocap.capacity.tasks.automatic import NEGLIGIBLE, WORTH_SEEKING, Room, most_capacity
from innocap.capacity.tasks.basis import Basis, groups_beyond, joined
from innocap.capacity.tasks.blocks import Blocks, Responses, Whitening
from innocap.capacity.tasks.drift import centre_inputs
from innocap.capacity.tasks.lags import Early, LagSearch
from innocap.capacity.tasks.regression import OnProgress, covariances, leaning, unbiased, unreported
from innocap.capacity.tasks.request import (
    Tasks,
    checked,
    parse_tasks,
    require_feasible,
    require_few,
    spell_tasks,
    total_count,
)
from innocap.capacity.tasks.result import ROUNDING, Listing, TaskCapacities
from innocap.capacity.tasks.scoring import Fit, Scores, effective_rank
from innocap.errors import InputError

__all__ = [
    "Early",
    "Responses",
    "TaskCapacities",
    "capacities_of",
    "early_readout",
    "parse_tasks",
    "spell_tasks",
    "task_capacities",
]

WORTH_EXPLAINING = 0.01
"""Automatic tasks grow while more than this share of their total is surely unexplained."""
UNSURE = 0.03
"""The share of C_ip by which whole trials may move it, if it is to vouch for a narrow list."""
WEAK_STEPS = 2**17
"""The steps on which weak nonlinear tasks are scored, unless the user asked for them."""
MOST_DEPENDENT = 4000
"""Tasks that can be projected and whitened: memory grows with their square."""


def task_capacities(
    x: ArrayLike,
    u: ArrayLike,
    tasks: Mapping[int, int] | str | None = None,
    *,
    trim: bool = False,
    progress: OnProgress | None = None,
) -> TaskCapacities:
    """The capacity of the readout for polynomials of the delayed input (eq. 7).

    x is (steps, features), (trials, steps, features) or (inputs, trials, steps, features).
    u is (steps,) or (steps, channels), with a leading inputs axis when x has one; it may have any
    law, offset and scale. Delay 0 pairs x[t] with u[t]. `tasks` maps each degree to its largest
    delay, as in {1: 100, 2: 30}; left out, it is picked from the data. `trim` leaves out the
    steps that any trial lacks. `progress` is called now and then with the fraction done.
    """
    trials, kept = as_trials(x, single=True, ragged=trim), None
    symbols = as_symbols(u, trials.shape[0], trials.shape[2])
    if trim:
        whole = trimmed(trials)
        trials, kept = whole.x, whole.kept
    if tasks is not None:
        require_feasible(checked(tasks), np.concatenate(symbols))
    repeats = trials.shape[1]
    means, split = means_and_split(trials) if repeats > 1 else (list(trials[:, 0]), None)
    responses = Responses()
    for mean, played in zip(means, symbols, strict=True):
        responses.add(mean, played, repeats, precision(trials.dtype), kept)
    return capacities_of(responses, split, tasks, progress)


def early_readout(x: ArrayLike, u: ArrayLike) -> Early | None:
    """Whether the readout knows future symbols. x and u are as for `task_capacities`."""
    first = as_trials(x, single=True)[:, 0]
    responses = Responses()
    for trial, played in zip(first, as_symbols(u, *first.shape[:2]), strict=True):
        responses.add(trial, played)
    return LagSearch(responses, responses.whitening().weights).found[1]


def capacities_of(
    responses: Responses,
    split: Split | None,
    tasks: Mapping[int, int] | str | None = None,
    progress: OnProgress | None = None,
) -> TaskCapacities:
    """`task_capacities` from trial means and the split of their trials (None for single ones)."""
    report = progress or unreported
    u, asked = responses.u, None if tasks is None else checked(tasks)
    with one_blas_thread():
        if asked:
            require_feasible(asked, u)
            degree = max(asked)
        else:
            degree = 2 if u.shape[1] < 16 else 1
        job = _Job(responses, split, degree)
    # Projecting every task takes a few large products, which BLAS shares out well by itself.
    with one_blas_thread() if job.independent else nullcontext():
        if not asked:
            return job.automatic(report)
        job.measure(asked, report)
        report(1.0)
        return job.result()


class _Job:
    """One readout and its input, ready to be scored on any list of tasks."""

    fit: Fit
    scores: Scores
    noise: Array
    """Whitened replicates of N."""
    freedom: float
    """Chance gives a task its score in about so many directions."""

    def __init__(self, responses: Responses, split: Split | None, degree: int) -> None:
        self.responses, self.split = responses, split
        if split:
            self.whitening = Whitening(split.mean, split.signal + split.noise, split.whitener)
        else:
            self.whitening = responses.whitening()
        self.rank = self.whitening.weights.shape[1]
        self.basis = Basis.fit(responses.u, degree)
        self.independent = self.basis.independent()
        self.search = LagSearch(responses, self.whitening.weights)
        self._most: dict[int, float] = {}
        """By degree, the most capacity that longer lists have been found able to hold."""

    def automatic(self, progress: OnProgress) -> TaskCapacities:
        """Score longer and longer lists, until the data ask for no more or have no more room."""
        u = self.responses.u
        room = Room.of(u, len(self.responses.means), self.rank, self.independent)
        split, narrow = self.split, False
        if split and self.independent:
            narrow = max(split._errors.trials) < UNSURE * split.c_ip
        tasks, left = room.first(self.search.found[0], narrow), 1.0

        def report(done: float) -> None:
            """Each list takes half of what is left, since another may follow."""
            progress(1 - left + left * done / 2)

        self.basis = Basis.fit(u, max(tasks))
        self.measure(tasks, report, WEAK_STEPS)
        while True:
            left /= 2
            result, narrow = self.result(), room.is_narrow(tasks)
            low, high = result.unexplained_interval or (0, 0)
            unexplained = low > (NEGLIGIBLE if narrow else WORTH_EXPLAINING) * abs(result.total)
            hopeful = partial(self._hopeful, room, low)
            wider = room.grown(self.scores.cells, unexplained, hopeful)
            if wider == tasks:
                progress(1.0)
                return replace(result, _beyond=high) if narrow else result
            if max(wider) > max(self.basis.degrees):
                self.basis = Basis.fit(u, len(room.letters) - 1)
            if not self._extend(wider, report):
                left /= 2
                self.measure(wider, report, WEAK_STEPS)
            tasks = wider

    def measure(self, tasks: Tasks, progress: OnProgress, weak_steps: int | None = None) -> None:
        basis, split, whitening = self.basis, self.split, self.whitening
        if not total_count(tasks, basis.counts):
            raise InputError(
                f"u takes too few values for any task of {spell_tasks(tasks)}; allow longer delays"
            )
        dtype = np.float32 if self.independent else np.float64
        data = Blocks.of(self.responses, basis.values, whitening, max(tasks.values()), dtype)
        if not self.independent:
            why = f" for {data.steps:,} steps of an input that is not independent in time"
            require_few(tasks, basis.counts, min(MOST_DEPENDENT, data.steps * 4 // 5), why)
        centred = bool(split and split._errors.centred)
        if centred:
            centre_inputs(data.flat, data.ends)
        groups = groups_beyond(basis.degrees, tasks, {}, self.rank)
        self.fit = fit = Fit(data, groups, self.independent, progress)
        if centred or len(data.ends) > 2:
            fit.steady(levels=centred)
        total = covariances(data.y)
        self.freedom = min(map(effective_rank, [total[0], total[0] - fit.c[0].T @ fit.c[0]]))
        if split:
            self.noise, missing = _noise(split, float(np.mean(self.responses.leaks)), total)
            total += missing
        self.scores = Scores(data, tasks, total)
        fit.score(self.scores, weak_steps, progress)

    def result(self) -> TaskCapacities:
        """Of the list that was scored last."""
        scores, split, data = self.scores, self.split, self.fit.data
        unexplained, interval = _unexplained(scores, split, self.noise) if split else (None, None)
        return TaskCapacities(
            tasks=scores.tasks,
            rank=self.rank,
            steps=data.steps,
            independent=self.independent,
            unexplained=unexplained,
            unexplained_interval=interval,
            _explained=scores.explained,
            _whitening=self.whitening,
            _search=self.search,
            _listing=Listing(
                joined(scores.factors),
                self.basis.terms,
                np.concatenate(scores.capacities),
                np.concatenate(scores.ratios),
                (self.freedom, self.freedom * (len(data.starts) - 1)),
            ),
            _cells=scores.cells,
            _pairs=scores.pairs,
            _edges=np.r_[data.starts[:, 0], data.starts[-1, -1] + data.y.shape[3]]
            - max(scores.tasks.values()),
            _split=split,
        )

    def _extend(self, wider: Tasks, progress: OnProgress) -> bool:
        """Score only what a wider list adds, if the present blocks and fit can serve for it."""
        tasks, letters = self.scores.tasks, self.basis.degrees
        if not self.independent or max(wider.values()) > max(tasks.values()):
            return False
        if bisect_right(letters, max(wider)) > len(self.fit.data.windows):
            return False
        self.scores.widen(wider)
        added = groups_beyond(letters, wider, tasks, self.rank)
        return self.fit.score_weak(self.scores, added, WEAK_STEPS, progress)

    def _hopeful(self, room: Room, unexplained: float) -> list[int]:
        """The degrees whose further tasks may hold a good part of what is unexplained."""
        tasks, worth = self.scores.tasks, WORTH_SEEKING * unexplained
        unsure = {
            degree: delay
            for degree, delay in room.furthest.items()
            if delay > tasks.get(degree, -1) and self._most.get(degree, math.inf) > worth
        }
        if not (self.independent and unsure):
            return list(unsure)
        basis = Basis.fit(self.responses.u, max(tasks | unsure))
        delay = max(*tasks.values(), *unsure.values())
        data = Blocks.of(self.responses, basis.values, self.whitening, delay, np.float32)
        residual = self.fit.left(data)
        for degree, delay in unsure.items():
            groups = groups_beyond(basis.degrees, {degree: delay}, tasks, self.rank)
            self._most[degree] = most_capacity(residual, groups, worth) if groups else 0
        return [degree for degree in unsure if self._most[degree] > worth]


def _noise(split: Split, leak: float, covariance: Array) -> tuple[Array, Array]:
    """Whitened replicates of N, and of what single trials have beyond their mean's `covariance`.

    `leak` is the share of N that stays in the mean. The split may hold far more steps than are
    scored, so its own blocks cannot serve: the replicates only scatter as those would.
    """
    errors, white, blocks = split._errors, split.whitener, len(covariance) - 1
    if errors.aligned:
        # The split's N is scaled to a covariance that still holds what turned between inputs.
        pooled = 1 - (1 - leak) * (1 - split.gamma)
        white = white * np.sqrt(np.diag(covariance[0]) / np.maximum(pooled, leak))
    # Each wave of N's error is spread over the blocks by a cosine of its own, so that they add in
    # squares. Middling cosines come first, since they neither look like ringing nor hide it.
    order = sorted(range(1, blocks), key=lambda k: abs(k - blocks / 2))
    angles = np.pi / blocks * np.outer(np.arange(blocks) + 0.5, np.resize(order, len(errors.noise)))
    mixing = np.cos(angles) * math.sqrt(2 / (blocks - 1))
    scatter = np.tensordot(np.vstack([0 * mixing[0], mixing]), errors.noise, 1)
    noise = white.T @ (split.noise + scatter) @ white
    # Centring takes the trials' offsets out of their mean, and the split puts this much back.
    restored = leak / (1 + leak) / (1 if errors.centred else split.inputs)
    return noise, (1 - leak) * noise + restored * white.T @ errors.offsets @ white


def _unexplained(scores: Scores, split: Split, noise: Array) -> tuple[float, Interval]:
    """C_ip less the total, from replicates of the whitened N."""
    totals = np.sum([own.sum(axis=1) for own in scores.cells.values()], axis=0)
    total = float(unbiased(totals))
    value = split.c_ip - total
    # On the very steps that were scored, most of the error in C_ip and the total cancels.
    left = split.rank - np.einsum("bij,bji->b", scores.inverse, noise) - totals
    pairs = np.sum(list(scores.pairs.values()), axis=0)
    by_trials = max(split._errors.trials)
    # What is left is too high when the total is too low.
    above, below = (
        math.hypot(arm, by_trials) + ROUNDING * abs(total) for arm in leaning(total, left, pairs)
    )
    scored = float(unbiased(left))
    low, high = min(scored - below, value), max(scored + above, value)
    return value, within_rank(value, low, high, split.rank)
