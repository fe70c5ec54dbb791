"""Timing errors, false alarms and faults caught by the comparison with the whole reference."""

import numpy as np

from tests.signals.paths import CARD, PATHS, Trial

SEEDS = range(10)
TRIALS = {
    "RLC load": Trial(),
    "RLC load, no noise": Trial(noise=0),
    "RLC load, 8 bits": Trial(bits=8),
    "RLC load and a diode": Trial(PATHS["diode"]),
    "300 ns edges": Trial(PATHS["slow edges"]),
    "Sound card": Trial(CARD, 48e3, noise=0.004, cycles=1),
}


def main():
    print("| Path | Timing, rms | By the marks alone | False alarms | Slips caught | Gaps caught |")
    print("|---|---|---|---|---|---|")
    for name, trial in TRIALS.items():
        found, fitted, marks = zip(*map(trial.take, SEEDS), strict=True)
        cells = [f"{1e9 * np.std(errors):.1f} ns" for errors in (fitted, marks)]
        spoiled = [[trial.take(seed, fault)[0] for seed in SEEDS] for fault in ("lost", "gap")]
        for taken in [found, *spoiled]:
            cells.append(f"{sum(bool(each.fault) for each in taken)} of {len(SEEDS)}")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
