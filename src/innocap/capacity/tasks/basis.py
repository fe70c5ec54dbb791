"""What tasks are made of, and the list of them.

A letter is a polynomial of one step of the input, made orthonormal under the input's own law. A
task is a product of letters at different delays. When the input is independent in time, tasks are
orthonormal because letters are.

Tasks that differ only by a shift in time have one shape, and one correlation of that shape with
the readout scores them all. When the readout is narrow it pays to move each task's latest factor,
its head, over to the readout's side: the shapes that remain are a degree lower, and far fewer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from innocap.capacity.arrays import Array
from innocap.capacity.tasks.request import Tasks, count
from innocap.errors import InputError

Index: TypeAlias = NDArray[np.integer[Any]]
Factors: TypeAlias = Index
"""(tasks, factors, 2): each factor's letter and delay. Letter 0, the constant, fills up."""

NOTHING_NEW = 1e-10
"""A polynomial is dropped when the earlier ones leave less than this share of its power."""
FALSE_ALARM = 1e-4
"""About how often an independent input is taken for a dependent one, which only costs time."""
TRANSFORM = 25
"""The cost of forming and transforming a series, in correlations of one pair of spectra."""
SUMS = 2**17
"""Sums that a group with heads may give for each block of time."""


@dataclass(frozen=True)
class Basis:
    """The letters of an input."""

    values: Array
    """(letters, steps), in order of degree. Letter 0 is the constant 1."""
    terms: list[tuple[int, ...]]
    """Each letter's leading term, as the channels multiplied: (0, 0, 1) is u0^2 u1."""

    @classmethod
    def fit(cls, u: Array, degree: int) -> "Basis":
        """Gram-Schmidt on the samples of u, (steps, channels), up to a total degree.

        An input with q levels runs out of letters after degree q - 1, and a channel that copies
        another adds none.
        """
        steps, channels = u.shape
        standard = np.subtract(u.T, u[0][:, None], order="C")
        standard -= standard.mean(axis=1, keepdims=True)
        standard /= np.maximum(np.abs(standard).max(axis=1, keepdims=True), 1e-300)
        by_degree = [np.ones((1, steps))]
        terms: list[tuple[int, ...]] = [()]
        for power in range(1, degree + 1):
            latest = dict(zip(terms[-len(by_degree[-1]) :], by_degree[-1], strict=True))
            used = sorted({term[0] for term in terms[1:]}) or range(channels)
            new = [t for t in combinations_with_replacement(used, power) if t[:-1] in latest]
            if not new:
                break
            # Growing each from a letter, not from a monomial, keeps high degrees well conditioned.
            block = np.array([latest[term[:-1]] * standard[term[-1]] for term in new])
            size = np.vecdot(block, block) / steps
            for earlier in by_degree:
                block -= np.dot(block @ earlier.T / steps, earlier)
            kept, weights = _orthonormal(block @ block.T / steps, size)
            if not kept:
                break
            by_degree.append(np.dot(weights, block))
            terms += [new[i] for i in kept]
        if len(terms) == 1:
            raise InputError("u is constant, so it sets no task; pass the symbols that were played")
        return cls(np.vstack(by_degree), terms)

    @property
    def degrees(self) -> list[int]:
        return [len(term) for term in self.terms]

    @property
    def counts(self) -> list[int]:
        """How many letters there are of degree 0, 1, 2..."""
        return [int(number) for number in np.bincount(self.degrees)]

    def independent(self) -> bool:
        """Whether no letter of degree 1 or 2 is correlated with one at another step."""
        tested = min(sum(self.counts[1:3]), self.counts[1] + 8)
        letters = self.values[1 : 1 + tested, : 2**15 if tested < 4 else 2**13]
        letters = np.clip(letters, -4, 4).astype(np.float32)
        letters -= letters.mean(axis=1, keepdims=True)
        if np.abs(letters[0]).max() < 1.5:
            # Two even levels may come from a shift register. That looks white, but the product
            # of two neighbours recurs in it.
            letters = np.vstack([letters, letters[0] * np.roll(letters[0], 1)])
        letters /= np.maximum(letters.std(axis=1, keepdims=True), 1e-30)
        steps = letters.shape[1]
        size = fft.next_fast_len(steps, real=True)
        spectra = fft.rfft(letters, size)
        # Short lags are the likeliest, so they get most of the allowance for false alarms.
        lags = np.arange(1, size // 2 + 1, dtype=np.float32)
        bound = 2 * np.log(lags**2 * (len(letters) ** 2 / FALSE_ALARM))
        for letter, spectrum in zip(letters, spectra, strict=True):
            sums = fft.irfft(spectra * spectrum.conj(), size)[:, 1 : len(lags) + 1]
            for other, lag in np.argwhere(sums**2 > steps * bound)[:64]:
                # A few spikes can meet by chance, so a sum must also stand out from its own terms.
                terms = letter[: steps - lag - 1] * letters[other, lag + 1 :]
                if terms.sum() ** 2 > (terms @ terms) * bound[lag] / 2:
                    return False
        return True


def _orthonormal(gram: Array, size: Array) -> tuple[list[int], Array]:
    """Gram-Schmidt on a Gram matrix: the vectors that add something, and the weights on all."""
    weights = np.eye(len(gram))
    kept = []
    for i, row in enumerate(weights):
        overlap = gram @ row
        if (power := row @ overlap) > NOTHING_NEW * size[i]:
            weights[i + 1 :] -= np.outer(weights[i + 1 :] @ overlap / power, row)
            row /= np.sqrt(power)
            kept.append(i)
    return kept, weights[kept]


@dataclass(frozen=True)
class Group:
    """Tasks of one degree that are scored together: head x shape, with the shape shifted."""

    degree: int
    shapes: Factors
    heads: Factors
    """One factor each, or none at all."""
    shifts: int
    members: tuple[Index, ...]
    """Each task's shift, shape and head."""

    @property
    def factors(self) -> Factors:
        shift, shape, head = self.members
        factors = self.shapes[shape]
        factors[..., 1] += shift[:, None] * (factors[..., 0] > 0)
        return np.hstack([self.heads[head], factors])

    def only(self, marked: NDArray[np.bool_]) -> "Group":
        """With just the marked tasks, and the shapes that they need."""
        shift, shape, head = (each[marked] for each in self.members)
        needed = np.bincount(shape, minlength=len(self.shapes)) > 0
        members = shift, (needed.cumsum() - 1)[shape], head
        return replace(self, shapes=self.shapes[needed], members=members)


def groups_beyond(degrees: list[int], tasks: Tasks, had: Tasks, rank: int) -> list[Group]:
    """The groups of what `tasks` adds to the list `had`."""
    added = [(degree, delay) for degree, delay in tasks.items() if delay > had.get(degree, -1)]
    groups = [group for pair in added for group in task_groups(degrees, *pair, rank)]
    if had:
        groups = [g.only(longest(g.factors) > had.get(g.degree, -1)) for g in groups]
    return [group for group in groups if len(group.shapes)]


def task_groups(degrees: list[int], degree: int, delay: int, rank: int) -> Iterator[Group]:
    """Every task of a degree, once, from letters with these `degrees`."""
    counts = np.bincount(degrees).tolist()
    heads = [[(letter, lag)] for lag in range(delay) for letter in range(1, counts[1] + 1)]
    headless = np.zeros((1, 0, 2), np.int32)
    first = 1
    if degree > 2 and delay > 1:
        tails = count(counts, degree - 1, delay - 1) - count(counts, degree - 1, delay - 2)
        whole = counts[1] * count(counts, degree - 1, delay - 1)
        columns = len(heads) * rank
        cost_with_heads = (tails + columns) * TRANSFORM + 2 * tails * columns
        if cost_with_heads < whole * (TRANSFORM + rank):
            shapes = _shapes(degrees, degree - 1, delay - 1, 1)
            yield from _grouped(degree, delay, rank, shapes, np.array(heads, np.int32))
            first += counts[1]
    yield from _grouped(degree, delay, rank, _shapes(degrees, degree, delay, first), headless)


def joined(parts: list[Factors]) -> Factors:
    """One list of tasks from several, whatever their widths."""
    width = max(part.shape[1] for part in parts)
    out = np.zeros((sum(map(len, parts)), width, 2), np.int32)
    end = 0
    for part in parts:
        end += len(part)
        out[end - len(part) : end, : part.shape[1]] = part
    return out


def longest(factors: Factors) -> Index:
    """Each task's longest delay."""
    delays: Index = factors[..., 1].max(axis=1)
    return delays


def _grouped(
    degree: int, delay: int, rank: int, shapes: Factors, heads: Factors
) -> Iterator[Group]:
    span = longest(shapes)
    order = np.argsort(span, kind="stable")
    after = heads[..., 1].max(axis=1, initial=-1)
    while len(order):
        shifts = delay - int(span[order[0]]) + 1
        usable = after < shifts - 1
        size = np.clip(SUMS // (shifts * usable.sum() * rank), 16, 128) if heads.size else 128
        some, order = order[:size], order[size:]
        some = some[np.argsort(np.count_nonzero(shapes[some, :, 0], axis=1), kind="stable")]
        shift = np.arange(shifts)[:, None, None]
        exists = (shift + span[some, None] <= delay) & (shift > after[usable])
        yield Group(degree, shapes[some], heads[usable], shifts, np.nonzero(exists))


def _shapes(degrees: list[int], degree: int, delay: int, first: int) -> Factors:
    """The tasks that have a factor at delay 0, where its letter is `first` or a later one."""
    power = np.array(degrees)
    width = min(degree, delay + 1)
    growing = np.zeros((len(power) - first, width, 2), np.int32)
    growing[:, 0, 0] = np.arange(first, len(power))
    left = degree - power[first:]
    done = [growing[left == 0]]
    for place in range(1, width):
        lags = np.arange(delay + 1)[:, None]
        rest = left[:, None, None] - power[1:]
        # What is left of the degree must fit into the delays that are left.
        fits = (rest >= 0) & (rest <= (delay - lags) * power[-1])
        row, lag, letter = np.nonzero(fits & (lags > growing[:, place - 1, 1, None, None]))
        growing, left = growing[row], rest[row, 0, letter]
        growing[:, place] = np.column_stack([letter + 1, lag])
        done.append(growing[left == 0])
        growing, left = growing[left > 0], left[left > 0]
    return np.concatenate(done)
