"""The capacity that the circuit would show to a digitiser with no noise of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from innocap.capacity.arrays import Array, Samples, require_finite
from innocap.capacity.intervals import (
    Interval,
    Part,
    combine,
    corner,
    dot,
    slow_waves,
    student,
    within_rank,
)
from innocap.capacity.moments import gram, most_blocks
from innocap.capacity.split import Split
from innocap.errors import InputError

FEWEST_STEPS = 32
RESOLVED = 4
"""Standard errors by which a direction must rise above the floor, and above chance sorting."""


@dataclass(frozen=True)
class WithoutFloor:
    """C_ip of the directions that rise above the floor: a lower bound on the circuit's own."""

    c_ip: float
    c_ip_interval: Interval
    """95 %."""
    resolved_rank: int


def without_floor(split: Split, records: Sequence[Samples]) -> WithoutFloor:
    """Tr(S (Sigma - F)^+) over the directions in which Sigma clearly exceeds the floor F.

    `records`, each (steps, features), hold the floor alone. It is best taken under drive, as
    (a - b) / sqrt(2) of two noise-free playbacks: at rest a digitiser's rounding is not all there.
    """
    floor = _whitened_floor(split, records)
    # Directions in which Sigma is 1 and the floor is diagonal, the clearest first.
    share, turn = np.linalg.eigh(floor.value)
    white = split.whitener @ turn
    variances = (floor.influence @ turn * turn).sum(axis=1)
    waves = slow_waves(len(variances), corner(variances / (abs(share) + 1e-300)))
    floor_errors = turn.T @ combine(waves, floor.influence) @ turn
    total_errors, noise_errors = (
        white.T @ e @ white for e in (split._errors.total, split._errors.noise)
    )

    # One relative error serves all directions, since the waves are few.
    relative = np.mean(_squares(floor_errors) / (share**2 + 1e-300))
    margin = (RESOLVED + 2 * math.sqrt(split.rank)) * np.sqrt(
        relative + _squares(total_errors) * share.clip(0, 1)
    )
    noise = white.T @ split.noise @ white
    if (share > 2 * np.diag(noise) * (1 + margin) + 1e-9).any():
        raise InputError(
            "the floor records are far noisier than the trials, so they are not their floor; "
            "record both with the same ranges and wiring"
        )
    rank = int(np.cumprod(share * (1 + margin) < 1).sum())
    if not rank:
        return WithoutFloor(0.0, (0.0, 0.0), 0)

    # With C the circuit's share of each direction, C_ip = sum of diag(S) / C.
    circuit, signal = 1 - share[:rank], (np.eye(split.rank) - noise)[:rank, :rank]
    inverse, pull = np.diag(1 / circuit), signal / np.outer(circuit, circuit)
    c_ip = float(np.vdot(inverse, signal))
    kept = np.s_[:, :rank, :rank]
    of_trials = dot(total_errors[kept], inverse - pull) - dot(noise_errors[kept], inverse)
    of_floor = dot(floor_errors[kept], pull)
    half = math.hypot(*(student(len(e)) * math.sqrt(e @ e) for e in (of_trials, of_floor)))
    # What whole trials add to the split's interval grows as the error of its blocks does.
    plain = dot(total_errors, noise) - dot(noise_errors, np.eye(split.rank))
    scale = math.sqrt(of_trials @ of_trials / (plain @ plain + 1e-300))
    below, above = split._errors.arms(half, scale)
    return WithoutFloor(c_ip, within_rank(c_ip, c_ip - below, c_ip + above, split.rank), rank)


def _whitened_floor(split: Split, records: Sequence[Samples]) -> Part:
    features = len(split.mean)
    if any(np.ndim(record) != 2 or record.shape[1] != features for record in records):
        raise InputError(f"each floor record must be (steps, {features}), like a trial")
    steps, needed = sum(map(len, records)), max(FEWEST_STEPS, 4 * split.rank)
    if steps < needed:
        raise InputError(
            f"the floor has {steps:,} steps and needs {needed:,}; record longer trials"
        )
    for record in records:
        require_finite(record, "the floor")
    centred = [record - record.mean(axis=0, dtype=np.float64) for record in records if len(record)]
    blocks = np.array_split(
        np.concatenate(centred) @ split.whitener, min(most_blocks(features), steps // 4)
    )
    counts = np.array([len(block) for block in blocks]) * (1 - len(centred) / steps)
    return Part.mean(np.array([gram(block) for block in blocks]), counts)


def _squares(errors: Array) -> Array:
    """(rank,): the variance of each diagonal entry, from its independent errors."""
    return np.asarray((np.diagonal(errors, axis1=1, axis2=2) ** 2).sum(axis=0))
