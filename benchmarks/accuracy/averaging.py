"""Bias and coverage of `Split.averaged` on systems whose C_ip is known in closed form."""

import sys
from dataclasses import replace

from tests.capacity.split_systems import HALVING, QUIET, Spectrum, System, averaging_study

SYSTEMS = [
    HALVING,
    Spectrum("0.5 and 9 of 0", (0.5, *[0.0] * 9), 8),
    Spectrum("0.02, 0.005", (0.02, 0.005), 32),
    System(2, 4),
    System(8, 8, noise=3),
    System(32, 4, noise=1, steps=1000),
    System(2, 4, radius=0.98, noise=2),
    System(8, 4, radius=0.97, noise=2),
    System(4, 4, steps=100, inputs=20, noise=2),
    System(4, 4, noise=0.001),
    System(4, 4, noise=30),
    replace(QUIET, gain=0.1),
    replace(QUIET, offset=3),
    replace(QUIET, offset=1, trials=4, inputs=3, steps=700),
    System(8, 8, offset=0.2),
]


def main(seeds=400):
    print("Each cell has the true C_ip, the mean error, and the coverage where it is answered.\n")
    print("| System | m = 2 | m = trials | m = 4 x trials | m = 64 x trials |")
    print("|---|---|---|---|---|")
    for system in SYSTEMS:
        counts = [2, system.trials, 4 * system.trials, 64 * system.trials]
        cells = []
        for m, (answered, error, covered) in averaging_study(system, counts, seeds).items():
            cell = f"{system.c_ip(m):.3f}, {error:+.3f}, {100 * covered:.0f} %"
            if answered < 1:
                cell += f" of {100 * answered:.0f} %"
            cells.append(cell if answered else "refused")
        print(f"| {system} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
