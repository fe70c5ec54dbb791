"""`estimate` and `crossed_split`, with their intervals, beside a bare mean and Gram matrix."""

from functools import partial

import numpy as np

from benchmarks.harness import Row, best_time
from innocap import crossed_split, estimate

SHAPES = [
    (estimate, (8, 100_000, 50)),
    (estimate, (2, 1_000_003, 1)),
    (estimate, (4, 20_011, 500)),
    (estimate, (5000, 997, 6)),
    (estimate, (1000, 2, 501, 4)),
    (estimate, (4, 2000, 2)),
    (crossed_split, (4, 4, 2, 20_000, 20)),
]


def bare(x):
    flat = x.reshape(-1, x.shape[-1])
    return x.mean(axis=-3), flat.T @ flat


def rows():
    for job, shape in SHAPES:
        x = np.random.default_rng(0).random(shape)
        name = f"{job.__name__}, {' x '.join(f'{n:,}' for n in shape)}"
        yield Row(
            name, best_time(partial(job, x)), "NumPy mean and Gram", best_time(partial(bare, x))
        )
    for shape in [(4, 2000, 2), (4, 20_011, 500)]:
        split = estimate(np.random.default_rng(0).random(shape))
        yield Row(f"`Split.averaged`, {shape[-1]} features", best_time(partial(split.averaged, 4)))
