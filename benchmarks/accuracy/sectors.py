"""Errors and coverage of `innovation_sectors`, on readouts with known sectors and on eq. 24.

python -m benchmarks.accuracy.sectors [SEEDS]
"""

import sys

import numpy as np

import innocap
from tests.capacity import sector_systems as known

TRIALS = {
    known.linear: (2, 8),
    known.echoing: (2, 8),
    known.reflecting: (4,),
    known.wandering: (4,),
    known.offset: (4,),
    known.multiplying: (2, 8),
    known.squaring: (3, 8),
}


def main(seeds=200):
    print(f"{seeds} records of 3,000 steps for each row: truth, mean error, covered.\n")
    print("| Readout | Trials | Noise | Mixed | Fresh |\n" + "|---" * 5 + "|")
    for make, counts in TRIALS.items():
        for trials in counts:
            parts = zip(*known.study(make, trials, 3000, seeds), strict=True)
            cells = [f"{truth:.3f}, {error:+.4f}, {held:.0%}" for truth, error, held in parts]
            print(f"| {make.__name__} | {trials} | {' | '.join(cells)} |", flush=True)
    print("\n| mu | Sectors of eq. 24 | Degree 3 |\n|---|---|---|")
    for mu in (0, 0.5, 1.5):
        x, u = known.envelope(np.random.default_rng(0), 8, 10_000, mu)
        low, high = innocap.task_capacities(x, u, {1: 20, 3: 10}).by_degree_interval[3]
        print(f"| {mu} | {innocap.innovation_sectors(x, u)} | [{low:.4f}, {high:.4f}] |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
