"""Errors and coverage of tasks picked from the data, on awkward benches with known capacities.

python -m benchmarks.accuracy.automatic_tasks [SEEDS [SITUATION]...]
"""

import sys

import numpy as np

from tests.capacity.tasks.situations import SITUATIONS, study


def cell(truth, values, low, high):
    covered = np.mean((low <= truth) & (truth <= high))
    return f"{truth:.3f}, {values.mean():z.3f} ± {np.median(high - low) / 2:.3f}, {covered:.0%}"


def main(seeds=100, *names):
    print(f"{seeds} records for each row: truth, mean ± median half-width, covered.\n")
    print("| Situation | Total | Nonlinear | Unexplained |\n" + "|---" * 4 + "|")
    for situation in SITUATIONS:
        if not names or situation.__name__ in names:
            cells = [cell(*found) for found in study(situation, seeds).values()]
            cells += [""] * (3 - len(cells))
            print(f"| {situation.__doc__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
