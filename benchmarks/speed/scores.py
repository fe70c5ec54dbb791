"""`score`, with its intervals, beside scikit-learn's ways to choose among the same ridges."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import sklearn
from sklearn.linear_model import Ridge, RidgeCV

import innocap
from benchmarks.harness import Row, best_time, command
from benchmarks.speed.tasks import reservoir
from innocap.analysis.scores.ridge import RIDGES
from tests.stores import delay_line, write_store

JOBS = [(100_000, 100, 20), (20_000, 500, 20), (4_000, 20, 1)]


def leave_one_out(x, z):
    return RidgeCV(RIDGES * len(x), alpha_per_target=True).fit(x, z)


def one_split(x, z):
    """No cross-validation: one fit tries every ridge on a copy of the targets."""
    cut, copies = len(x) * 4 // 5, np.tile(z, len(RIDGES))
    model = Ridge(RIDGES.repeat(z.shape[1]) * cut, solver="svd").fit(x[:cut], copies[:cut])
    return np.mean((model.predict(x[cut:]) - copies[cut:]) ** 2, axis=0)


def each_ridge(x, z):
    """The same, with a fit for each ridge."""
    cut = len(x) * 4 // 5
    models = (Ridge(ridge * cut, solver="cholesky").fit(x[:cut], z[:cut]) for ridge in RIDGES)
    return [model.score(x[cut:], z[cut:]) for model in models]


def scored(x, u, z):
    return innocap.score(x, u, {"z": z}).nmse_interval


def rows():
    for steps, features, targets in JOBS:
        x, u = reservoir(steps, features)
        z = np.column_stack([u * np.roll(u, delay) for delay in range(targets)])
        peers = {"RidgeCV": leave_one_out, "one split, one fit": one_split, "one split": each_ridge}
        times = {name: best_time(partial(peer, x, z), 1) for name, peer in peers.items()}
        best = min(times, key=times.get)
        yield Row(
            f"{steps:,} steps x {features} features, {targets} target(s)",
            best_time(partial(scored, x, u, z)),
            f"scikit-learn {sklearn.__version__} {best}",
            times[best],
            "; ".join(f"{name} {seconds:.3g} s" for name, seconds in times.items() if name != best),
        )
    with tempfile.TemporaryDirectory() as folder:
        u, readouts = delay_line(np.random.default_rng(0), 50, 4, 5000, 50)
        run = write_store(Path(folder) / "run.zarr", readouts, u)
        whole = partial(command, "score", run, "--task", "narma10-tanh")
        yield Row("`innocap score`, 50 inputs x 4 trials x 5,000 steps x 50", best_time(whole, 2))
