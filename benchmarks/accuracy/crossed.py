"""Bias and coverage of `crossed_split` for x = a u + b e + c u e + d w, low-passed or not."""

import sys

from tests.capacity.split_systems import crossed_study

CASES = [
    ((1, 0.7, 0.5, 0.3), (2, 2, 2, 2000), 0.0, 0.0),
    ((1, 0.7, 0.5, 0.3), (4, 4, 2, 2000), 0.0, 0.0),
    ((1, 0.7, 0.0, 0.3), (4, 4, 2, 2000), 0.0, 0.0),
    ((1, 0.1, 0.05, 0.01), (3, 5, 3, 2000), 0.0, 0.0),
    ((1, 0.7, 0.5, 0.3), (4, 4, 2, 4000), 0.95, 0.0),
    ((1, 0.1, 0.0, 0.003), (4, 4, 2, 2000), 0.0, 0.01),
]


def main(seeds=400):
    print("| a, b, c, d | Shape | Pole | Gain scatter | Largest mean error | Covered, % |")
    print("|---|---|---|---|---|---|")
    for weights, shape, pole, gain in CASES:
        errors, covered = crossed_study(weights, shape, pole, gain, seeds)
        cells = [
            str(weights)[1:-1],
            str(shape)[1:-1],
            f"{pole:g}",
            f"{gain:g}",
            f"{abs(errors).max():.4f}",
        ]
        print("|", " | ".join([*cells, ", ".join(f"{100 * c:.0f}" for c in covered)]), "|")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
