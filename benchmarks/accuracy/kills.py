"""`innocap run` killed at random moments, again and again, and resumed to its end."""

import random
import sys
import tempfile
from pathlib import Path

from tests.store.kills import survive


def main(wanted):
    rng = random.Random(0)
    runs = kills = trials = 0
    while kills < wanted:
        overrides = {
            "seed": runs,
            "symbols": (100, 400)[runs % 2],
            "inputs": 24,
            "interleave": "true",
        }
        # Counted in commits, so that a slow machine is killed as far into a run as a fast one.
        moments = [(rng.randint(1, 9), rng.uniform(0, 0.05)) for _ in range(min(5, wanted - kills))]
        with tempfile.TemporaryDirectory() as folder:
            cut, kept = survive(Path(folder, "run.zarr"), overrides, moments)
        runs, kills, trials = runs + 1, kills + cut, trials + kept
    print("| Kills | Runs, all resumed to their end | Trials committed before a kill, all kept |")
    print(f"|---|---|---|\n| {kills} | {runs} | {trials} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
