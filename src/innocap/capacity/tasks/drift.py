"""Keeping a bench's drift out of the task capacities, as the split keeps it out of C_ip.

Series here are (rank, steps), with the scored steps of the inputs end to end, and `ends` holds 0
and then the step at which each input ends.
"""

from itertools import pairwise

import numpy as np
from scipy import special

from innocap.capacity.arrays import Samples

PARTS = 4
"""The parts of an input whose scatter says how much whole inputs may differ by chance."""
STANDS_OUT, SLACK = 0.999, 1.5
"""Inputs differ when they pass this quantile of chance by this factor."""
MOST_DIRECTIONS, STEPS_PER_DIRECTION, LEAST_SHARE = 32, 16, 0.05
STRETCHES = 32
"""About how many stretches of time a slow drift is followed over."""
DRIFTING = 0.6
"""The correlation between neighbouring stretches above which a direction drifts."""


def centre_inputs(y: Samples, ends: Samples) -> None:
    for start, stop in pairwise(ends):
        y[:, start:stop] -= y[:, start:stop].mean(axis=1, keepdims=True)


def between_inputs(
    residual: Samples, fitted: Samples, ends: Samples, levels: bool
) -> Samples | None:
    """The part of a fit's residual that is change between inputs; None if they do not change.

    A gain or phase that creeps gives each input its own mixture of the fitted response. With
    `levels`, each input's mean counts as change too.
    """
    steps = int(np.diff(ends).min())
    variance, turn = np.linalg.eigh(fitted @ fitted.T / ends[-1])
    count = min(MOST_DIRECTIONS, steps // STEPS_PER_DIRECTION, int(np.sum(variance > LEAST_SHARE)))
    strongest = slice(len(variance) - count, None)
    response = (turn[:, strongest] / np.sqrt(variance[strongest])).T @ fitted
    columns = [response] if count and _mixtures_differ(residual, response, ends) else []
    if levels:
        columns.append(np.ones_like(fitted[:1]))
    if not columns:
        return None
    design, change = np.vstack(columns), np.empty_like(residual)
    for start, stop in pairwise(ends):
        own = design[:, start:stop]
        weights = np.linalg.lstsq(own @ own.T, own @ residual[:, start:stop].T)[0]
        change[:, start:stop] = weights.T @ own
    # The fits also take this share of the noise, which is put back.
    taken = min(len(design) * (len(ends) - 2) / ends[-1], 0.5)
    change -= (residual - change) * ((1 - taken) ** -0.5 - 1)
    return change


def _mixtures_differ(residual: Samples, response: Samples, ends: Samples) -> bool:
    """An F test of the residual's covariance with the response, between inputs and within them."""
    inputs, edges = len(ends) - 1, _edges(ends, PARTS)
    parts = [residual[:, a:b] @ response[:, a:b].T / (b - a) for a, b in pairwise(edges)]
    covariance = np.reshape(parts, (inputs, PARTS, -1))
    between = covariance.mean(axis=1).var(axis=0, ddof=1).sum() * PARTS
    within = covariance.var(axis=1, ddof=1).mean(axis=0).sum()
    terms = len(response)
    limit = special.fdtri((inputs - 1) * terms, inputs * (PARTS - 1) * terms, STANDS_OUT)
    return bool(between > SLACK * limit * within + 1e-10)


def take_off_slow(residual: Samples, ends: Samples) -> None:
    """Take from each stretch of the residual what the stretches beside it foretell of its mean.

    Drift and offsets would give all shifts of a task the same chance score, which adds up. A
    stretch's own mean holds part of the tasks, and its neighbours' next to nothing.
    """
    cuts = max(STRETCHES // (len(ends) - 1), 2)
    if np.diff(ends).min() < cuts:
        return
    edges = _edges(ends, cuts)
    means = np.add.reduceat(residual, edges[:-1], axis=1) / np.diff(edges)
    # These directions do not depend on the order of the stretches, so that order can test them.
    directions = np.linalg.svd(means, full_matrices=False)[0]
    own = directions.T @ means
    mirrored = np.pad(own.reshape(len(own), -1, cuts), [(0, 0), (0, 0), (1, 1)], "reflect")
    beside = (mirrored[..., :-2] + mirrored[..., 2:]).reshape(own.shape) / 2
    power = np.vecdot(own, own)
    drifts = np.vecdot(own, beside) > DRIFTING * power + 1e-6 * power.max()
    if drifts.any():
        residual -= np.repeat(directions[:, drifts] @ beside[drifts], np.diff(edges), axis=1)


def _edges(ends: Samples, cuts: int) -> Samples:
    """`ends`, with each input cut into so many parts."""
    starts = np.linspace(ends[:-1], ends[1:], cuts, endpoint=False, axis=1)
    return np.append(starts.astype(int), ends[-1])
