"""`compare` and the best point: on known systems, on equal points and through the emulators.

Name one of coverage, verdicts and pairing to run it alone, and then a number of seeds.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import innocap
from tests.analysis.compared_systems import EQUAL, PAIRS
from tests.runs import measured

BENCHES = {
    "sim-rlc": ("rlc-quick", {}),
    "sim-duffing": ("duffing-sweep", {"circuit.beta": 0.5, "noise.temperature": 1}),
}


def coverage(seeds=200):
    measures = ["c_ip", "degree_1", "degree_2", "delay2"]
    print("| Pair | Paired, % | Half-width of C_ip | Covered, %: " + " | ".join(measures) + " |")
    print("|---" * 7 + "|")
    for pair in PAIRS:
        figures, paired = pair.study(seeds)
        covered = [f"{100 * figures[m][0]:.1f}" if m in figures else "" for m in measures]
        cells = [pair.name, f"{100 * paired:.0f}", f"{figures['c_ip'][1]:.2g}", *covered]
        print(f"| {' | '.join(cells)} |", flush=True)


def verdicts(seeds=200):
    counts = 2, 5, 16
    print("| Equal points | Any ruled out, %: of " + " | ".join(map(str, counts)) + " |")
    print("|---" * 4 + "|")
    for equal in EQUAL:
        own = seeds if equal.measure == "c_ip" else seeds // 2
        cells = [f"{100 * wrong:.1f}" for wrong in equal.study(own, counts)]
        print(f"| {equal.name} | {' | '.join(cells)} |", flush=True)


def pairing(seeds=8):
    """Two amplitudes 3 % apart. A width goes as the root of the bench time."""
    print("| Bench | Paired | Difference | Half-width | Resolved | Bench time for that width |")
    print("|---" * 6 + "|")
    for bench in BENCHES:
        figures = {}
        for paired in (False, True):
            found = np.array([_three_percent(bench, seed, paired) for seed in range(seeds)])
            value, low, high = found.T
            figures[paired] = half = np.median(high - low) / 2
            saving = f"1/{(figures[False] / half) ** 2:,.0f}"
            cells = f"{value.mean():.4f} | {half:.2g} | {np.sum(low > 0)} of {seeds} | {saving}"
            print(f"| {bench} | {paired} | {cells} |", flush=True)


def _three_percent(bench, seed, paired):
    protocol, settings = BENCHES[bench]
    settings = settings | {"seed": seed, "paired": paired, "sweep.drive.amplitude": [0.1, 0.103]}
    with tempfile.TemporaryDirectory() as folder:
        measured(path := Path(folder, "run"), protocol, bench, settings)
        found = innocap.compare(*innocap.open_run(path).points, tasks=False)
    return found.c_ip, *found.c_ip_interval


if __name__ == "__main__":
    for study in (coverage, verdicts, pairing):
        if sys.argv[1:2] in ([], [study.__name__]):
            study(*map(int, sys.argv[2:]))
            print()
