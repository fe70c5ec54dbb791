"""How often the intervals of `score` hold the truth. Its arguments: the seeds, and some systems."""

import math
import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy import special

from innocap import score
from tests.analysis.scores.systems import SYSTEMS

HEADINGS = [
    "NMSE of the weights",
    "Least NMSE",
    "Mean of the trials",
    "From innovation",
    "Averaging limit",
    "Error rate",
]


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
    if own.error_rate is not None:
        s, _, z = system.record(np.random.default_rng(0), 20_000)
        margins = z * own.predict(s) / (system.noise * np.linalg.norm(own.weights))
        yield own.error_rate_interval, special.ndtr(-margins).mean()


def coverage(seeds, names):
    print(f"| System | NMSE | Half-width | {' | '.join(HEADINGS)} |\n|{'---|' * 9}")
    for name, system in SYSTEMS.items():
        if names and not any(word in name for word in names):
            continue
        system = replace(system, long=2_000_000)
        held, widths = defaultdict(list), []
        for seed in range(seeds):
            given = list(claims(system, seed))
            widths.append(np.ptp(given[0][0]) / 2)
            for heading, (ends, truth) in zip(HEADINGS, given, strict=False):
                if ends:
                    held[heading].append(ends[0] <= truth <= ends[1])
        cells = [name, f"{system.least_error():.3f}", f"{np.median(widths):.2g}"]
        for own in map(held.get, HEADINGS):
            count = f" of {len(own)}" if own and len(own) < seeds else ""
            cells.append(f"{100 * np.mean(own):.0f} %{count}" if own else "-")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    coverage(int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:])
