"""Errors and coverage of `task_capacities` on systems whose capacities are known exactly.

    python -m benchmarks.accuracy.tasks [SEEDS [KIND]...]

Each system is a sum of Legendre products of a uniform input, plus noise, so its capacity follows
from its coefficients. ipc-module runs on the first few records when it is installed.
"""

import sys

import numpy as np

from benchmarks.speed.tasks import peer_profile, peer_version
from tests.capacity.tasks.systems import FEW, KINDS, MANY, listed, study, system


def peer_error(kind, features, tasks, seeds=3):
    """ipc-module's mean error, with its own threshold: the largest of 1,000 shuffles."""
    known = system(kind, features, tasks)
    records = (known.record(np.random.default_rng(seed), 10_000) for seed in range(seeds))
    totals = [peer_profile(x[0], u, tasks, shuffles=1000).total() for x, u in records]
    return np.mean(totals) - known.capacity(tasks)


def main(seeds=100, *kinds):
    peer = peer_version()
    print(f"{seeds} records of 10,000 steps for each row. Peer: {peer or 'not installed'}.\n")
    print("| Capacity is | d | Tasks | Trials | Truth | Mean error | Scatter | Covered ", end="")
    print("| Half-width / 1.96 scatter | Peer's mean error |\n" + "|---" * 10 + "|")
    cases = [(2, MANY, 1), (8, MANY, 1), (8, FEW, 2), (20, FEW, 1), (50, MANY, 1)]
    for kind in kinds or KINDS:
        for features, tasks, trials in cases:
            truth, errors, halves, held = study(kind, features, tasks, seeds, trials=trials)
            theirs = f"{peer_error(kind, features, tasks):+.3f}" if peer and trials == 1 else ""
            print(
                f"| {kind} | {features} | {len(listed(tasks)):,} | {trials} | {truth:.3f} "
                f"| {errors.mean():+.3f} | {errors.std():.3f} "
                f"| {held.mean():.0%} "
                f"| {halves.mean() / 1.96 / errors.std():.2f} | {theirs} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
