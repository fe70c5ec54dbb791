"""How often the intervals of `score` hold the truth. Its arguments: the seeds, and some systems."""

import math
import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from innocap import score
from tests.analysis.scores.systems import SYSTEMS

HEADINGS = ["NMSE", "least NMSE", "all trials averaged", "from innovation", "averaging limit"]


def claims(system, seed):
    """Each interval that a score gives, with its truth."""
    own = score(*system.draw(seed))
    yield own.nmse_interval, system.error(own.weights, own.intercept)
    yield own.nmse_interval, system.least_error()
    if system.trials > 1:
        mean = own.averaged(system.trials)
        yield mean.nmse_interval, system.error(mean.weights, mean.intercept, system.trials)
        yield own.noise_part_interval, system.noise_part(own.weights)
        yield own.noise_free_interval, system.least_error(math.inf)


def coverage(seeds, names):
    print(f"| System | Least NMSE | Half-width | {' | '.join(HEADINGS)} |\n|{'---|' * 8}")
    for name, system in SYSTEMS.items():
        if names and not any(word in name for word in names):
            continue
        system = replace(system, long=2_000_000)
        sides, widths = defaultdict(list), []
        for seed in range(seeds):
            for heading, (ends, truth) in zip(HEADINGS, claims(system, seed), strict=False):
                if ends:
                    sides[heading].append((truth > ends[1]) * 1 - (truth < ends[0]))
                if heading == "NMSE":
                    widths.append((ends[1] - ends[0]) / 2)
        cells = [name, f"{system.least_error():.3f}", f"{np.median(widths):.2g}"]
        for own in map(sides.get, HEADINGS):
            given = f" of {len(own)}" if own and len(own) < seeds else ""
            cells.append(
                f"{100 * own.count(0) / len(own):.0f} %{given} (-{own.count(-1)} +{own.count(1)})"
                if own
                else "-"
            )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    coverage(int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:])
