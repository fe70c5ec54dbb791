"""Bias and coverage of `estimate` on linear systems whose C_ip is known in closed form."""

import sys
from dataclasses import replace

from tests.capacity.split_systems import QUIET, System, gamma_study, study

STEADY = [
    System(2, 2),
    System(2, 32),
    System(8, 2),
    System(8, 8),
    System(32, 4),
    System(32, 2, noise=0.01),
    System(2, 4, radius=0.98),
    System(2, 4, radius=0.995, steps=10_000),
    System(8, 3, radius=0.97),
    System(32, 4, radius=0.95),
    System(4, 4, noise=0.001),
    System(4, 4, noise=30),
    System(4, 2, steps=100, inputs=20),
    System(4, 4, steps=500, inputs=3),
    System(2, 4, steps=200),
]
VARYING = [
    *(replace(QUIET, gain=gain) for gain in (0.002, 0.01, 0.1)),
    *(replace(QUIET, offset=offset) for offset in (0.002, 0.01, 3)),
    System(2, 8, gain=0.05),
    System(8, 8, gain=0.1),
    System(8, 8, offset=0.2),
    replace(QUIET, gain=0.01, inputs=3, steps=700),
    replace(QUIET, gain=0.01, inputs=20, steps=200, trials=2),
    replace(QUIET, gain=0.01, trials=32),
    replace(QUIET, gain=0.01, trials=4),
    replace(QUIET, gain=0.01, trials=2),
]
STOPPED = [
    (System(2, 4, steps=500), 0.02),
    (System(2, 2, steps=200, radius=0.9), 0.04),
    (System(8, 4, steps=500), 0.03),
    (System(2, 4, steps=2000), 0.02),
]
GAMMAS = {
    "50 of 0": [0.0] * 50,
    "20 of 0.55": [0.55] * 20,
    "0.9 x 0.7^k, 20 of them": [0.9 * 0.7**k for k in range(20)],
}


def main(seeds=400):
    print("| System | True C_ip | Mean error, % of rank | Covered, % | Width / scatter |")
    print("|---|---|---|---|---|")
    for system, stop in [(system, None) for system in STEADY + VARYING] + STOPPED:
        error, covered, width = study(system, seeds, stop)
        name = f"{system}, stop at {stop}" if stop else system
        figures = f"{system.c_ip():.4f} | {100 * error:+.3f} | {100 * covered:.1f} | {width:.2f}"
        print(f"| {name} | {figures} |", flush=True)

    print("\n| True gammas | Largest | Smallest | Covered, %: all, the worst |\n|---|---|---|---|")
    for name, gamma in GAMMAS.items():
        covered, intervals = gamma_study(gamma, trials=2, steps=2048, seeds=seeds // 2)
        ends = " | ".join(f"{low:.2f} to {high:.2f}" for low, high in intervals[[0, -1]])
        print(f"| {name} | {ends} | {100 * covered.mean():.0f}, {100 * covered.min():.0f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
