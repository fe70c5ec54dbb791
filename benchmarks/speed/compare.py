"""`compare`, with its findings, beside SciPy's paired bootstrap of the same difference."""

from functools import partial

import numpy as np
from scipy import stats

from benchmarks.harness import Row, best_time
from innocap import compare

SHAPES = [(4, 2000, 2), (4, 20_000, 20)]
RESAMPLES = 99
"""About the fewest that give a usable standard error."""


def c_ip(x):
    trials, steps, features = x.shape
    mean = x.mean(axis=0)
    apart = (x - mean).reshape(-1, features)
    noise = apart.T @ apart / (steps * (trials - 1))
    total = np.cov(mean, rowvar=False) + noise * (1 - 1 / trials)
    return features - np.trace(np.linalg.solve(total, noise))


def bootstrap(a, b):
    def difference(steps):
        return c_ip(b[:, steps]) - c_ip(a[:, steps])

    steps = np.arange(a.shape[1])
    return stats.bootstrap([steps], difference, n_resamples=RESAMPLES, method="percentile")


def rows():
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        signal, noise = rng.normal(size=shape[1:]), rng.normal(size=shape)
        a, b = signal + noise, 1.03 * signal + noise
        yield Row(
            f"`compare`, {' x '.join(f'{n:,}' for n in shape)}",
            best_time(partial(compare, a, b)),
            f"scipy.stats.bootstrap, {RESAMPLES} resamples",
            best_time(partial(bootstrap, a, b), repeats=1),
        )
