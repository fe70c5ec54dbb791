"""Coverage of `compare` on pairs of known systems, and the best-point verdict on equal points."""

import sys

from tests.analysis.compared_systems import EQUAL, PAIRS


def main(seeds=400):
    measures = ["c_ip", "degree_1", "degree_2", "delay2"]
    print("| Pair | Paired, % | Half-width of C_ip | Covered, %: " + " | ".join(measures) + " |")
    print("|---" * 7 + "|")
    for pair in PAIRS:
        figures, paired = pair.study(seeds)
        covered = [f"{100 * figures[m][0]:.1f}" if m in figures else "" for m in measures]
        cells = [pair.name, f"{100 * paired:.0f}", f"{figures['c_ip'][1]:.2g}", *covered]
        print(f"| {' | '.join(cells)} |", flush=True)

    counts = 2, 5, 20
    print("\n| Equal points | Any ruled out, %: of " + " | ".join(map(str, counts)) + " |")
    print("|---" * 4 + "|")
    for equal in EQUAL:
        cells = [f"{100 * wrong:.1f}" for wrong in equal.study(seeds, counts)]
        print(f"| {equal.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
