"""One RLC protocol on every emulated card and on every generator with every scope."""

import itertools
import tempfile
from pathlib import Path

import numpy as np

from innocap_sim.scpi import GENERATORS, SCOPES
from tests.chain import CARDS, against_closed_form, pairs


def main():
    print("| Rig | Runs | Mean error of C_ip | Covered |\n|---|---|---|---|")
    for name, (bench, changes) in (CARDS | pairs(itertools.product(GENERATORS, SCOPES))).items():
        errors, covered = [], 0
        for seed in range(40 if name in CARDS else 2):
            seeds = {"seed": seed, "simulation.seed": seed}
            with tempfile.TemporaryDirectory() as out:
                split, truth = against_closed_form(Path(out), bench, changes | seeds)
            errors.append(split.c_ip - truth)
            covered += split.c_ip_interval[0] <= truth <= split.c_ip_interval[1]
        spread = np.std(errors, ddof=1) / np.sqrt(len(errors))
        print(f"| {name} | {len(errors)} | {np.mean(errors):+.4f} ± {spread:.4f} | {covered} |")


if __name__ == "__main__":
    main()
