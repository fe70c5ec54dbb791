"""Which tasks were asked for, how many that is, and what to ask for instead."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Integral
from typing import TypeAlias

import numpy as np

from innocap.capacity.arrays import Array
from innocap.errors import InputError

Tasks: TypeAlias = dict[int, int]
"""Degree -> largest delay."""

MOST_TASKS = 5_000_000
MOST_DEGREE = 64
MOST_LETTERS = 2000


def parse_tasks(text: str) -> Tasks:
    """From "1:100,2:30" to {1: 100, 2: 30}."""
    tasks: Tasks = {}
    for item in text.split(","):
        pair = re.fullmatch(r"\s*(\d{1,18})\s*:\s*(\d{1,18})\s*", item)
        if not pair:
            raise InputError(
                f"cannot read the tasks {text!r}; give DEGREE:DELAY pairs, as in 1:100,2:30,3:20"
            )
        if int(pair[1]) in tasks:
            raise InputError(f"the tasks {text!r} give degree {pair[1]} twice; keep one")
        tasks[int(pair[1])] = int(pair[2])
    return checked(tasks)


def spell_tasks(tasks: Tasks) -> str:
    return ",".join(f"{degree}:{delay}" for degree, delay in tasks.items())


def checked(tasks: Mapping[int, int] | str) -> Tasks:
    """A user's tasks, in order of degree."""
    if isinstance(tasks, str):
        return parse_tasks(tasks)
    if not isinstance(tasks, Mapping) or not tasks:
        raise InputError(
            f"tasks is {tasks!r}; it must map each degree to its largest delay, as in "
            "{1: 100, 2: 30}, or be left out to have them picked from the data"
        )
    for degree, delay in tasks.items():
        whole = all(isinstance(number, Integral) for number in (degree, delay))
        if not (whole and 1 <= degree <= MOST_DEGREE and delay >= 0):
            raise InputError(
                f"tasks holds {degree!r}: {delay!r}; a degree is a whole number from 1 to "
                f"{MOST_DEGREE}, and a delay is a whole number of steps from 0"
            )
    return {int(degree): int(tasks[degree]) for degree in sorted(tasks)}


def count(letters: Sequence[int], degree: int, delay: int) -> int:
    """The tasks of one degree, given how many letters there are of degree 0, 1, 2..."""
    ways = [1]
    total = 0
    for factors in range(1, degree + 1):
        ways = _times(ways, [0, *letters[1:]], degree)
        total += math.comb(delay + 1, factors) * ways[degree]
    return total


def longest_delay(letters: Sequence[int], degree: int, budget: int, most: int) -> int:
    """The largest delay up to `most` at which a degree has at most `budget` tasks, or -1."""
    return bisect_right(range(most + 1), budget, key=lambda lag: count(letters, degree, lag)) - 1


def require_few(tasks: Tasks, letters: Sequence[int], limit: int, why: str = "") -> None:
    """Refuse more than `limit` tasks, and suggest a request that fits."""
    total = total_count(tasks, letters)
    if total <= limit:
        return
    left, smaller = min(limit, 100_000), {}
    for place, (degree, delay) in enumerate(tasks.items()):
        share = left // (len(tasks) - place)
        if (fits := longest_delay(letters, degree, share, min(delay, share))) >= 0:
            smaller[degree] = fits
            left -= count(letters, degree, fits)
    asked = f"{total:,}" if total < 10**24 else f"{Decimal(total):.2e}"
    remedy = f"{spell_tasks(smaller)} ({total_count(smaller, letters):,} tasks)"
    raise InputError(
        f"{spell_tasks(tasks)} is {asked} tasks, and the limit is {limit:,}{why}; "
        f"try {remedy if smaller else 'a lower degree'}"
    )


def require_feasible(tasks: Tasks, u: Array) -> None:
    """Refuse what is out of reach before any work is done. u is (steps, channels)."""
    top, channels = max(tasks), u.shape[1]
    letters = letter_counts([top + 1] * channels, top)
    if total_count(tasks, letters) > MOST_TASKS or sum(letters) > MOST_LETTERS:
        letters = letter_counts([len(np.unique(channel)) for channel in u.T], top)
    require_few(tasks, letters, MOST_TASKS)
    if sum(letters) > MOST_LETTERS:
        raise InputError(
            f"{channels} input channels have {sum(letters):,} polynomials up to degree {top}, and "
            f"the limit is {MOST_LETTERS:,}; use a lower degree or fewer channels"
        )


def letter_counts(levels: Iterable[int], degree: int) -> list[int]:
    """Letters of each degree, at most, for channels that take so many different values."""
    counts = [1]
    for level in levels:
        counts = _times(counts, [1] * min(level, degree + 1), degree)
    return counts


def total_count(tasks: Tasks, letters: Sequence[int]) -> int:
    return sum(count(letters, degree, delay) for degree, delay in tasks.items())


def _times(first: Sequence[int], second: Sequence[int], degree: int) -> list[int]:
    """The product of two polynomials up to `degree`, in integers that cannot overflow."""
    product = [0] * (degree + 1)
    for i, a in enumerate(first):
        for j, b in enumerate(second[: degree + 1 - i] if a else ()):
            product[i + j] += a * b
    return product
