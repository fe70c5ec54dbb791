"""Bias and coverage of `estimate` on benches that drift, scatter or are slow."""

import sys

from tests.capacity.situations import DRIFT, OTHERS, SCATTER, SLOW

WIDE = 16
"""Features from which a situation gets a quarter of the seeds."""


def main(seeds=200):
    print("| Situation | Shape | True C_ip | Mean | Covered, % | Half-width |")
    print("|---|---|---|---|---|---|")
    for each in DRIFT + SCATTER + SLOW + OTHERS:
        mean, covered, half_width, _ = each.study(seeds if each.shape[3] < WIDE else seeds // 4)
        figures = f"{each.truth:.3f} | {mean:.3f} | {100 * covered:.0f} | {half_width:.2g}"
        print(f"| {each.name} | {' x '.join(map(str, each.shape))} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
