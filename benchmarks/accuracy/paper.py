"""The paper's figures in numbers.

Run with `python -m benchmarks.accuracy.paper DIR`, after `innocap paper --out DIR`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import innocap
from innocap.analysis.sweep import holdouts, series
from innocap.report.sweep_figures import covers
from tests.report.figure_1 import figure_1, prediction_error


def main(folder):
    sweeps = []
    for seed in range(1, 31):
        with tempfile.TemporaryDirectory() as out:
            sweeps.append(figure_1(Path(out), seed))
    hits = np.array([[covers(point) for point in points] for points in sweeps])
    errors = np.array([[point.c_ip - point.theory_c_ip for point in points] for points in sweeps])
    print(
        f"Figure 1: {hits[0].sum()} of {hits.shape[1]} intervals hold the closed form; over "
        f"{len(hits)} seeds, {hits.sum()} of {hits.size}. The mean error is at most "
        f"{np.abs(errors.mean(axis=0)).max():.4f} at any temperature. A fit to two temperatures "
        f"predicts all others within {max(map(prediction_error, sweeps)):.3f}.\n"
    )
    print("| beta | T | C_ip | Linear | Cubic | Noise | Mixed | Mixed, by past residuals |")
    print("|---|---|---|---|---|---|---|---|")
    for point in innocap.analyze(folder / "figure-2.zarr").points:
        beta, t = point.coords.values()
        if beta in (0, 0.1, 0.4) and t in (0.03, 1, 10):
            parts = [point.c_ip, point.by_degree[1], point.by_degree[3]]
            parts += [point.crossed.noise, point.crossed.mixed, point.sectors.mixed]
            print(f"| {beta:g} | {t:g} | {' | '.join(f'{part:z.3f}' for part in parts)} |")

    print("\n| beta | Linear | Cubic | Variance at the hottest point, measured / model |")
    print("|---|---|---|---|")
    for fit in holdouts(series(innocap.analyze(folder / "figure-3.zarr").points)):
        cells = [f"{fit.worst_error(g):.3f} ({fit.baseline.worst_error(g):.3f})" for g in (1, 3)]
        cells.append(f"{fit.variance_ratio[-1]:.2f} ({fit.baseline.variance_ratio[-1]:.2f})")
        print(f"| {fit.model.beta:g} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
