"""The whole chain against the closed form: the RLC table, bad clocks and instrument faults."""

import tempfile
from pathlib import Path

import numpy as np

from tests.chain import TEMPERATURES, bad_clock, faulty_run, rlc_row
from tests.runs import split_at


def main(folder):
    print("| Taps | " + " | ".join(f"T = {t}" for t in TEMPERATURES) + " | Covered |")
    print("|---|---|---|---|---|---|")
    for taps in (1, 2, 4):
        rows = []
        for seed in range(25):
            with tempfile.TemporaryDirectory() as out:
                rows.append(rlc_row(Path(out), taps, seed))
        pairs = np.array([[(split.c_ip, truth) for split, truth in row] for row in rows])
        cells = [f"{ours:.4f} ({truth:.4f})" for ours, truth in pairs.mean(axis=0)]
        hits = [s.c_ip_interval[0] <= t <= s.c_ip_interval[1] for row in rows for s, t in row]
        print(f"| {taps} | {' | '.join(cells)} | {sum(hits)} of {len(hits)} |", flush=True)
    print("\nC_i: flawless {:.5f}, aligned {:.5f}, unaligned {:.3f}".format(*bad_clock(folder)))
    point, truth, memory = faulty_run(folder / "faults", 100)
    print(
        f"\n{len(point.rows('trial'))} trials, {len(point.rows('rejected'))} retakes: "
        f"{split_at(point)}, closed form {truth:.4f}; "
        f"{memory[1]:.1f} MB held early, {memory[-1]:.1f} MB at the end"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
