"""Which inputs of two records were played alike, as their own data show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import NDArray

from innocap.capacity.arrays import Array, Samples

MOST_INPUTS, MOST_STEPS, MOST_FEATURES = 64, 2**14, 4
"""What a fingerprint holds. The steps are those of all its inputs together."""
SLOW_STEPS = 8
"""Features are also averaged over so many steps, since noise hides the steps of a slow one."""
BEYOND_CHANCE = 6
"""Standard errors of agreement. Chance gives so many to two series once in 500 million times."""


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """A small sample of a record, by which another with the same inputs or noise knows it."""

    inputs: Sequence[int]
    """The numbers of all its inputs, in the order taken."""
    steps: int
    """Of each input."""
    signs: NDArray[np.int8]
    """(first inputs, series, first steps): whether the symbols and some features rose or fell."""

    @classmethod
    def of(
        cls,
        inputs: Sequence[int],
        steps: int,
        mean: Callable[[int], Samples | None],
        symbols: Callable[[int], Samples | None],
    ) -> Self:
        """From each input's trial mean, (steps, features), and its symbols, where known."""
        first = list(islice(inputs, MOST_INPUTS))
        head = min(steps, MOST_STEPS // max(len(first), 1))
        signs = np.zeros((len(first), 1 + 2 * MOST_FEATURES, head), np.int8)
        for own, input in zip(signs, first, strict=True):
            if (u := symbols(input)) is not None:
                _rises(u[:head].reshape(len(u[:head]), -1)[:, :1], 1, own[:1])
            if (x := mean(input)) is not None:
                features = x[:head, :: -(-x.shape[1] // MOST_FEATURES)]
                _rises(features, 1, own[1 : 1 + MOST_FEATURES])
                _rises(features, SLOW_STEPS, own[1 + MOST_FEATURES :])
        return cls(inputs, steps, signs)


@dataclass(frozen=True, eq=False)
class Pairing:
    """How the inputs of one record lie among those of another."""

    one: Fingerprint
    other: Fingerprint
    partners: NDArray[np.intp]
    """For each input of the one, its place among the other's; -1 if it has none."""
    alike: NDArray[np.bool_]
    """Whether it agrees with that one beyond chance. If not, the two only have one number."""
    found: bool
    """Whether any inputs agree, alone or all together."""

    @classmethod
    def of(cls, one: Fingerprint, other: Fingerprint) -> Self:
        places = {number: place for place, number in enumerate(other.inputs)}
        partners = np.array([places.get(number, -1) for number in one.inputs])
        agreement = _agreement(one.signs, other.signs)
        held = partners[: len(one.signs)]
        own = np.flatnonzero((held >= 0) & (held < len(other.signs)))
        # Inputs that are too short to know each other alone may still do so all together.
        together = abs(agreement[own, held[own]].sum(axis=0)).max() / np.sqrt(max(len(own), 1))
        alone = abs(agreement).max(axis=(2, 3))
        alike = np.zeros(len(partners), bool)
        alike[own] = alone[own, held[own]] > BEYOND_CHANCE
        for place in np.flatnonzero(~alike[: len(alone)]):
            alone[place, partners[alike]] = 0
            if alone[place, partner := alone[place].argmax()] > BEYOND_CHANCE:
                partners[partners == partner] = -1
                partners[place], alike[place] = partner, True
        return cls(one, other, partners, alike, bool(alike.any() or together > BEYOND_CHANCE))

    @property
    def in_order(self) -> bool:
        """Whether both have as many inputs, and each has the other's of its own place."""
        return np.array_equal(self.partners, np.arange(len(self.other.inputs)))

    def reversed(self) -> "Pairing":
        partners, has = np.full(len(self.other.inputs), -1), self.partners >= 0
        partners[self.partners[has]] = np.flatnonzero(has)
        return Pairing(self.other, self.one, partners, self.alike[partners], self.found)

    def among_other(self, steps: Array) -> tuple[Array, NDArray[np.bool_]]:
        """For these steps of the one: the other's, or -1, and whether their inputs are alike.

        Steps are counted with the inputs end to end.
        """
        place, step = np.divmod(steps, self.one.steps)
        place = np.minimum(place.astype(int), len(self.partners) - 1)
        shared = (self.partners[place] >= 0) & (step < self.other.steps)
        theirs = self.partners[place] * self.other.steps + step
        return np.where(shared, theirs, -1), self.alike[place]


@np.errstate(over="ignore", invalid="ignore")  # The split names values that are too large.
def _rises(values: Samples, span: int, out: NDArray[np.int8]) -> None:
    """Write whether each series of (steps, series) rose from one `span` of steps to the next."""
    sums = np.subtract(values[span:], values[:-span], dtype=float).cumsum(axis=0)
    rises = (sums[span:] - sums[:-span]).T
    out[: len(rises), : rises.shape[1]] = (rises > 0).astype(np.int8) - (rises < 0)


def _agreement(one: NDArray[np.int8], other: NDArray[np.int8]) -> Array:
    """(inputs, other's inputs, series, other's series): sums of products, in standard errors."""
    head = min(one.shape[2], other.shape[2])
    a, b = (signs[..., :head].astype(np.float32) for signs in (one, other))
    a, b = (signs - signs.mean(axis=2, keepdims=True) for signs in (a, b))
    # Bartlett's formula: series that are slow, or that ring alike, agree more by chance.
    error = np.sqrt(_power(a) @ _power(b).T) / head + 1e-6
    return np.asarray(np.tensordot(a, b, (2, 2)).transpose(0, 2, 1, 3) / error)


def _power(signs: Samples) -> Array:
    """(series, frequencies): the mean over the inputs that hold each series."""
    held = np.maximum(signs.any(axis=2).sum(axis=0), 1)
    return np.asarray((abs(np.fft.fft(signs)) ** 2).sum(axis=0) / held[:, None])
