"""Sums of Legendre products of a uniform input, plus noise: their capacities are known exactly."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import signal, special

import innocap

KINDS = ("concentrated", "ringing", "thin", "absent")
FEW, MANY = {1: 100, 2: 23}, {1: 19, 2: 19, 3: 19}
RING = 150


def listed(tasks):
    """Each task as its delays, with a delay repeated for each power."""
    return [
        delays
        for degree, last in tasks.items()
        for delays in combinations_with_replacement(range(last + 1), degree)
    ]


@dataclass
class System:
    terms: list
    weights: np.ndarray
    noise: np.ndarray
    pole: float = 0.0

    def capacity(self, tasks):
        covariance = self.weights.T @ self.weights + np.diag(self.noise**2)
        inside = self.weights[[max(term) <= tasks.get(len(term), -1) for term in self.terms]]
        return np.trace(np.linalg.solve(covariance, inside.T @ inside))

    def record(self, rng, steps, trials=1):
        """x, (trials, steps, features), and u."""
        u = rng.uniform(-1, 1, steps + RING)
        letters = [np.sqrt(2 * k + 1) * special.eval_legendre(k, u) for k in range(4)]
        letters = np.array(letters, np.float32)
        series = np.ones((len(self.terms), steps), np.float32)
        for row, term in zip(series, self.terms, strict=True):
            for delay, power in Counter(term).items():
                row *= letters[power, RING - delay : len(u) - delay]
        white = rng.normal(size=(trials, len(u), len(self.noise)))
        noise = signal.lfilter([np.sqrt(1 - self.pole**2)], [1, -self.pole], white, axis=1)
        return series.T @ self.weights.astype(np.float32) + noise[:, RING:] * self.noise, u[RING:]


def system(kind, features, tasks):
    rng = np.random.default_rng(features)
    noise = rng.uniform(0.2, 1, features)
    terms = listed(tasks)
    if kind == "concentrated":
        terms = [terms[i] for i in rng.choice(len(terms), features + 3, replace=False)]
    if kind == "absent":
        return System([], np.zeros((0, features)), noise, pole=0.8)
    if kind != "ringing":
        weights = rng.normal(size=(len(terms), features)) / np.sqrt(len(terms))
        return System(terms, weights, noise)
    shapes = [(0,), (0, 0), (0, 1), (0, 0, 0), (0, 1, 2), (0, 0, 3)]
    lags = np.arange(RING - 3)[:, None]
    decay = rng.uniform(0.85, 0.96, features)
    turn = rng.uniform(0.2, 3, features)
    weights = [
        size * decay**lags * np.cos(turn * lags + rng.uniform(0, 7, features)) / 2
        for size in (1, 0.5, 0.5, 0.4, 0.4, 0.4)
    ]
    terms = [tuple(delay + lag for delay in shape) for shape in shapes for lag in range(len(lags))]
    return System(terms, np.vstack(weights), noise / 2, pole=0.8)


def study(kind, features, tasks, seeds, steps=10_000, trials=1):
    """The truth, and each record's error, half-width and whether its interval held the truth."""
    known = system(kind, features, tasks)
    truth = known.capacity(tasks)
    errors, halves, held = [], [], []
    for seed in range(seeds):
        x, u = known.record(np.random.default_rng(seed), steps, trials)
        result = innocap.task_capacities(x, u, tasks)
        errors.append(result.total - truth)
        low, high = result.total_interval
        # An interval that is cut off at 0 is judged by its upper arm.
        halves.append(high - result.total if low <= 0 else (high - low) / 2)
        held.append(low <= truth <= high)
    return truth, np.array(errors), np.array(halves), np.array(held)
