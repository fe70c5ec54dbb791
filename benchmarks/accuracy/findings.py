"""Findings on simulated benches: none when clean, and each flaw's own."""

import sys
from collections import Counter

from tests.analysis.findings.benches import CLEAN, FLAWED, codes, measure


def main(seeds):
    print("| Bench | Expected | Seeds with just that | Otherwise |\n|---|---|---|---|")
    cases = [(name, *case, set(), seeds) for name, case in CLEAN.items()]
    cases += [(name, *case, seeds // 4) for name, case in FLAWED.items()]
    for name, setup, overrides, expected, count in cases:
        raised = [codes(measure(setup, overrides, seed)) for seed in range(count)]
        others = Counter(" + ".join(sorted(c)) or "none" for c in raised if c != expected)
        otherwise = ", ".join(f"{found} ({times})" for found, times in others.items())
        right = f"{raised.count(expected)} of {count}"
        print(
            f"| {name} | {' + '.join(sorted(expected)) or 'none'} | {right} | {otherwise} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
