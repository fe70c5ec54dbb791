"""How the readout depends on time: it must forget the past, and must not know the future."""

from collections.abc import Iterator

import numpy as np

from innocap.analysis.findings.sample import (
    LEAST_STEPS,
    MOST_TRIALS,
    MOST_VALUES,
    SIGNIFICANT,
    Finding,
    agreement,
)
from innocap.analysis.trials import Trials
from innocap.capacity.arrays import Array, precision, whitener

FORGOTTEN = 1e-3
"""A difference below this share of the response's variance has died away."""
LASTING, LASTING_IN_DRIFT = 0.05, 0.3
"""One above this has not. Drift also sets the two records apart, though seldom as far."""
AHEAD = 4
LEAST_AHEAD = 0.002
"""Capacity at negative delays that is worth a finding."""


def fading(trials: Trials, drifting: bool, blurred: float) -> Iterator[Finding]:
    """Compare one noise-free input, played after silence and after full drive.

    `blurred` is the variance that a timing error of the usual size adds to a feature.
    """
    lead_ins, washout = trials.controls("lead_in"), trials.washout
    if len(lead_ins) != 2 or washout is None:
        return
    first, second = (np.asarray(x, float) for x in lead_ins)
    variance = (first.var(axis=0) + second.var(axis=0)).mean() / 2
    if not variance:
        return
    apart = ((first - second) ** 2).mean(axis=1) / variance
    late = apart[len(apart) // 2 :]
    floor = sum(x.var(axis=0).mean() for x in trials.controls("floor")[:1]) / variance
    # Two records of nothing but the floor differ by twice its variance.
    if late.mean() > (LASTING_IN_DRIFT if drifting else LASTING) + 4 * floor:
        yield Finding(
            "no_fading_memory",
            "one noise-free input, played after two different lead-ins, gave responses that still "
            f"differ by {late.mean():.2g} of their variance after {len(late):,} steps; the circuit "
            "is bistable, chaotic or very slow, and its state counts as C_i",
            float(late.mean()),
            "lower drive.amplitude, detune or damp the circuit; if it is only slow, raise symbols "
            "and washout",
        )
        return
    # The noise's level is read at the very end, where a slow decay has gone furthest.
    # Timing may be right there and at its worst at the start: 12 times `blurred`, more at a peak.
    limit = max(FORGOTTEN, 30 * late[len(late) // 2 :].mean(), 100 * blurred / variance)
    memory = int(np.flatnonzero(apart > limit).max(initial=-1)) + 1
    if memory > washout:
        yield Finding(
            "short_washout",
            f"the circuit remembers its lead-in for {memory:,} symbols and washout is {washout:,}, "
            "so each trial begins with a transient",
            memory,
            f"set washout = {3 * memory} or more",
        )


def negative_delays(trials: Trials) -> Iterator[Finding]:
    """Score the symbols just ahead of each step, on one trial of each input."""
    steps = min(trials.sampling.steps, MOST_VALUES // len(trials.features))
    most = min(MOST_TRIALS, MOST_VALUES // (steps * len(trials.features)))
    if trials.symbols is None or steps < LEAST_STEPS + AHEAD:
        return
    inputs = list(trials.inputs)[:most]
    known = {i: u[:steps].copy() for i in inputs if (u := trials.symbols(i)) is not None}
    if not known:
        return
    x = np.array([trials.readout(trials.independent(i)[0])[:steps].copy() for i in known])
    u = np.array(list(known.values()))
    x, u = _standard(x), _standard(u.reshape(len(known), steps, -1))
    if not (x.size and u.size and _is_white(u)):
        return
    ahead = np.concatenate([u[:, k : steps - AHEAD + k] for k in range(1, AHEAD + 1)], axis=-1)
    size, z = agreement(*(a.reshape(1, -1, a.shape[-1]) for a in (ahead, x[:, :-AHEAD])))
    if z > SIGNIFICANT and size > LEAST_AHEAD:
        yield Finding(
            "negative_delay",
            f"the readout has a capacity of {size:.2g} for the next {AHEAD} symbols, which no "
            "circuit can know",
            size,
            "turn off zero-phase or delay-compensated filters, and check that readout and input "
            "begin at the same instant",
        )


def _standard(values: Array) -> Array:
    """(inputs, steps, columns), centred and whitened."""
    flat = values.reshape(-1, values.shape[-1]).astype(float)
    mean = flat.mean(axis=0)
    flat -= mean
    white: Array = flat @ whitener(flat.T @ flat / len(flat), mean, precision(values.dtype))
    return white.reshape(*values.shape[:2], white.shape[-1])


def _is_white(u: Array) -> bool:
    """A correlated input foretells itself, so a readout may rightly know what comes next."""
    flat = u.reshape(-1, u.shape[-1])
    lags = range(1, 33)
    squares = sum(np.sum((flat[lag:].T @ flat[:-lag] / len(flat)) ** 2) for lag in lags)
    return bool(squares < 2 * len(lags) * flat.shape[1] ** 2 / len(flat))
