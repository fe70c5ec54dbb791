"""Whether stopping early spoils coverage, and how well a run foretells its own length.

python -m benchmarks.accuracy.stopping [SEEDS]
"""

import math
import sys

import numpy as np
from scipy import signal

from innocap.acquisition.schedule import GROWTH
from innocap.acquisition.widths import growth_needed, interval_of
from innocap.analysis.trials import Trials

GAMMA = np.array([0.7, 0.4])
FIRST_INPUTS, TRIALS, WASHOUT = 2, 3, 100
CASES = [
    ("c_ip", 500, 0.0, 0.025),
    ("c_ip", 500, 0.9, 0.07),
    ("nonlinear", 500, 0.0, 0.02),
    ("nonlinear", 500, 0.7, 0.035),
    ("delay0", 500, 0.0, 0.01),
    ("delay0", 500, 0.7, 0.012),
]
"""The measure, the steps of an input, the radius of the circuit's pole, and stop.half_width."""


def more_inputs(rng, count, steps, radius):
    """Two low-passed features with noise: one linear in the symbol, and one quadratic."""
    u = rng.uniform(-1, 1, (count, WASHOUT + steps))
    legendre = np.stack([3**0.5 * u, 5**0.5 * (1.5 * u**2 - 0.5)], axis=-1)[:, None]
    noise = rng.normal(size=(count, TRIALS, WASHOUT + steps, 2))
    x = signal.lfilter([1], [1, -radius], GAMMA**0.5 * legendre + (1 - GAMMA) ** 0.5 * noise, 2)
    return x[:, :, WASHOUT:], u[:, WASHOUT:]


def truth(measure, radius):
    return {"c_ip": GAMMA.sum(), "nonlinear": GAMMA[1], "delay0": 1 - GAMMA[0] * (1 - radius**2)}[
        measure
    ]


def stopped(rng, measure, steps, radius, asked):
    """The last interval, the inputs taken, those foretold at first, and those read in all looks."""
    (x, u), foretold, read = more_inputs(rng, FIRST_INPUTS, steps, radius), None, 0
    while True:
        low, high = interval_of(Trials.from_arrays(x, u), measure)
        needed = math.ceil(len(x) * growth_needed((high - low) / 2, asked))
        foretold, read = foretold or needed, read + len(x)
        if needed == len(x):
            return low, high, len(x), foretold, read
        more = more_inputs(rng, min(needed, GROWTH * len(x)) - len(x), steps, radius)
        x, u = (np.concatenate(pair) for pair in zip((x, u), more, strict=True))


def main(seeds):
    print(
        "| Measure | Pole | Half-width | Inputs | Covered, % | At a fixed length, % "
        "| Foretold / taken | Read / taken |"
    )
    print("|---" * 8 + "|")
    for measure, steps, radius, asked in CASES:
        rng, true = np.random.default_rng(0), truth(measure, radius)
        runs = [stopped(rng, measure, steps, radius, asked) for _ in range(seeds)]
        low, high, taken, foretold, read = np.transpose(runs)
        usual = round(np.median(taken))
        draws = (Trials.from_arrays(*more_inputs(rng, usual, steps, radius)) for _ in runs)
        fixed = [a <= true <= b for a, b in (interval_of(each, measure) for each in draws)]
        tenth, median, ninth = np.quantile(foretold / taken, [0.1, 0.5, 0.9])
        print(
            f"| {measure} | {radius} | {asked} | {usual} "
            f"| {100 * np.mean((low <= true) & (true <= high)):.1f} | {100 * np.mean(fixed):.1f} "
            f"| {median:.2f} ({tenth:.2f} to {ninth:.2f}) | {np.mean(read / taken):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
