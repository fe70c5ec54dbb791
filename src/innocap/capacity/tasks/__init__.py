"""Capacities of polynomial tasks of the input (eq. 7): from readouts and symbols to a result."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from innocap.capacity.arrays import Array, as_trials, precision
from innocap.capacity.intervals import Interval
from innocap.capacity.split import Split, means_and_split
from innocap.capacity.tasks import request
from innocap.capacity.tasks.basis import Basis, joined, task_groups
from innocap.capacity.tasks.blocks import Blocks, Responses, Whitening, symbols_for
from innocap.capacity.tasks.regression import Progress, margin, trial_margin, unbiased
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
from innocap.capacity.tasks.scoring import Scores, score_tasks
from innocap.capacity.threads import one_blas_thread
from innocap.errors import InputError

__all__ = [
    "Progress",
    "Responses",
    "TaskCapacities",
    "capacities_of",
    "parse_tasks",
    "spell_tasks",
    "task_capacities",
]

MOST_DEPENDENT = 4000
"""Tasks that can be projected and whitened: memory grows with their square."""


def task_capacities(
    x: ArrayLike,
    u: ArrayLike,
    tasks: Mapping[int, int] | str | None = None,
    *,
    progress: Progress | None = None,
) -> TaskCapacities:
    """The capacity of the readout for polynomials of the delayed input (eq. 7).

    x is (steps, features), (trials, steps, features) or (inputs, trials, steps, features).
    u is (steps,) or (steps, channels), with a leading inputs axis when x has one; it may have any
    law, offset and scale. Delay 0 pairs x[t] with u[t]. `tasks` maps each degree to its largest
    delay, as in {1: 100, 2: 30}; left out, it is picked from the data. `progress` is called now
    and then with the fraction done.
    """
    trials = as_trials(x, single=True)
    symbols = symbols_for(x, u)
    if tasks is not None:
        require_feasible(checked(tasks), np.concatenate(symbols))
    repeats = trials.shape[1]
    means, split = means_and_split(trials) if repeats > 1 else (list(trials[:, 0]), None)
    responses = Responses()
    for mean, played in zip(means, symbols, strict=True):
        responses.add(mean, played, repeats, precision(trials.dtype))
    return capacities_of(responses, split, tasks, progress)


def capacities_of(
    responses: Responses,
    split: Split | None,
    tasks: Mapping[int, int] | str | None = None,
    progress: Progress | None = None,
) -> TaskCapacities:
    """`task_capacities` from trial means and the split of their trials (None for single ones)."""
    with one_blas_thread():
        if split:
            whitening = Whitening(split.mean, split.signal + split.noise, split.whitener)
        else:
            whitening = responses.whitening()
        tasks = _chosen(responses, split, whitening) if tasks is None else checked(tasks)
        u = responses.u
        require_feasible(tasks, u)
        basis = Basis.fit(u, max(tasks))
        if basis.independent():
            return _measured(responses, split, whitening, basis, True, tasks, progress)
    # Projecting every task takes a few large products, which BLAS shares out well by itself.
    return _measured(responses, split, whitening, basis, False, tasks, progress)


def _chosen(responses: Responses, split: Split | None, whitening: Whitening) -> Tasks:
    """Tasks that reach as far as a wide scan of the first steps finds capacity."""
    sample = responses.first(request.SCAN)
    if not np.ptp(sample.u, axis=0).any():
        sample = responses
    degree = request.top_degree(sample.u)
    basis = Basis.fit(sample.u, degree)
    independent = Basis.fit(responses.u, min(degree, 2)).independent()
    shape = len(sample.means), len(sample.means[0]), whitening.weights.shape[1]
    scan = request.widest(basis.counts, degree, *shape, independent)
    return request.trimmed(
        _measured(sample, split, whitening, basis, independent, scan, None)._cells
    )


def _measured(
    responses: Responses,
    split: Split | None,
    whitening: Whitening,
    basis: Basis,
    independent: bool,
    tasks: Tasks,
    progress: Progress | None,
) -> TaskCapacities:
    if not total_count(tasks, basis.counts):
        raise InputError(
            f"u takes too few values for any task of {spell_tasks(tasks)}; allow longer delays"
        )
    dtype = np.float32 if independent else np.float64
    data = Blocks.of(responses, basis.values, whitening, max(tasks.values()), dtype)
    if not independent:
        why = f" for {data.steps:,} steps of an input that is not independent in time"
        require_few(tasks, basis.counts, min(MOST_DEPENDENT, data.steps * 4 // 5), why)
    rank, blocks, _, _ = data.y.shape
    leak = float(np.mean(responses.leaks))
    noise = _noise_replicates(split, blocks) if split else np.zeros((rank, rank))
    scores = Scores(data, tasks, (1 - leak) * noise)
    groups = [g for pair in tasks.items() for g in task_groups(basis.degrees, *pair, rank)]
    score_tasks(groups, scores, independent, progress or (lambda done: None))

    unexplained, interval, scale_error = None, None, 0.0
    if split:
        unexplained, interval = _unexplained(scores, split, leak * noise)
        scale_error = trial_margin(split) / max(split.c_ip, trial_margin(split), 1e-300)
    colour = whitening.covariance @ whitening.weights
    return TaskCapacities(
        tasks=tasks,
        rank=rank,
        steps=data.steps,
        independent=independent,
        explained={degree: colour @ own @ colour.T for degree, own in scores.explained.items()},
        unexplained=unexplained,
        unexplained_interval=interval,
        _listing=Listing(
            joined(scores.factors),
            basis.terms,
            np.concatenate(scores.capacities),
            np.concatenate(scores.ratios),
            (scores.freedom, scores.freedom * (blocks - 1)),
        ),
        _cells=scores.cells,
        _scale_error=scale_error,
    )


def _noise_replicates(split: Split, blocks: int) -> Array:
    """The whitened N, then stand-ins for N without each block, which scatter as those would.

    The split may hold far more steps than are scored, so its own blocks cannot serve.
    """
    mixing = np.random.default_rng(0).normal(size=(blocks, len(split.noise_errors)))
    mixing = np.sign(mixing - np.median(mixing, axis=0))
    mixing /= np.sqrt(np.mean(mixing**2, axis=0) * (blocks - 1))
    errors = np.tensordot(np.vstack([0 * mixing[0], mixing]), split.noise_errors, 1)
    noise: Array = split.whitener.T @ (split.noise + errors) @ split.whitener
    return noise


def _unexplained(scores: Scores, split: Split, leaked: Array) -> tuple[float, Interval]:
    """C_ip less the total. `leaked` are replicates of the noise that stays in the trial mean."""
    totals = np.sum([own.sum(axis=1) for own in scores.cells.values()], axis=0)
    total = float(unbiased(totals))
    value = split.c_ip - total
    # On the very steps that were scored, most of the error in C_ip and the total cancels.
    left = np.einsum("bij,bji->b", scores.inverse, scores.covariance - leaked) - totals
    half = math.hypot(margin(left), trial_margin(split))
    half += abs(value - float(unbiased(left))) + ROUNDING * abs(total)
    return value, (value - half, value + half)
