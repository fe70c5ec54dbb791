"""A readout's error on a task, with its intervals and its weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from innocap.analysis.scores.blocks import BLOCKS
from innocap.analysis.scores.ridge import Regression, RidgeSums
from innocap.capacity.arrays import Array, as_readout
from innocap.capacity.difference import Quantity
from innocap.capacity.intervals import Interval, corner, half_width, quote, slow_waves
from innocap.capacity.split import averaged_count
from innocap.config.units import brief
from innocap.errors import InputError

ESTIMATES = {
    "nmse": "NMSE",
    "baseline": "baseline",
    "error_rate": "error rate",
    "baseline_error_rate": "baseline error rate",
    "noise_part": "from innovation",
    "noise_free": "averaging limit",
}
"""The fields of a Score that have an interval, with their headings."""


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """How well a weighted sum of one trial's features gives a target, on held-out steps.

    Errors are mean squares over the target's variance, and intervals are 95 %.
    """

    task: str
    run: str
    point: int
    coords: dict[str, Any]
    """The swept values of the point."""
    features: tuple[str, ...]
    """The names of the readout's columns."""
    blocks: NDArray[np.int8]
    """(inputs, steps): the block of time that each step was scored in, or -1."""
    history: int
    """The symbols that the baseline is fitted to."""
    _sums: RidgeSums
    _column: int
    baseline: float | None = None
    """The NMSE of a linear fit to the latest symbols; None if the input is not known."""
    baseline_interval: Interval | None = None
    error_rate: float | None = None
    """For a target of few levels, the share of steps at which another level is nearest."""
    error_rate_interval: Interval | None = None
    baseline_error_rate: float | None = None
    baseline_error_rate_interval: Interval | None = None
    example: Array | None = None
    """(2, steps): the target at the first scored steps, and one trial's held-out estimate."""
    notes: tuple[str, ...] = ()
    mean_of: float = 1
    """The number of trials whose mean is scored; see `averaged`."""
    _rate_of_mean: tuple[float, Interval] | None = None
    """The error rate of the mean of the trials taken, with its interval."""

    @property
    def _fit(self) -> Regression:
        return self._sums.regression(self.mean_of)

    @property
    def steps(self) -> int:
        """Those scored, of all inputs together."""
        return int(self._sums.steps.sum())

    @property
    def trials(self) -> int:
        """Of each input; the fewest, if they differ."""
        return min(self._sums.counts)

    @property
    def ridge(self) -> float:
        """What was added to the variance of each feature, once that was scaled to 1."""
        return float(self._fit.ridge[self._column])

    @property
    def weights(self) -> Array:
        """(features,), in the readout's units, fitted to all scored steps."""
        return self._fit.weights[:-1, self._column].copy()

    @property
    def intercept(self) -> float:
        level = self._sums.z_origin[self._column] + self._fit.weights[-1, self._column]
        return float(level - self._sums.x_origin @ self.weights)

    def predict(self, x: ArrayLike) -> Array:
        """The target's estimate from any readout, (..., features): x @ weights + intercept."""
        return np.asarray(as_readout(x, len(self.features)) @ self.weights + self.intercept)

    @property
    def nmse(self) -> float:
        return self._error.value

    @property
    def nmse_interval(self) -> Interval:
        return _interval(self._error, foretold=self.mean_of > self.trials)

    @property
    def noise_part(self) -> float | None:
        """The part of `nmse` that differs from trial to trial; None for single trials."""
        return self._noise.value if self.trials > 1 else None

    @property
    def noise_part_interval(self) -> Interval | None:
        if self.trials == 1:
            return None
        low, high = _interval(self._noise)
        return (low if beats_a_constant(self) else 0.0), high

    @property
    def noise_free(self) -> float | None:
        """The NMSE of the mean of endless trials; None unless those taken resolve it."""
        return self._limit.nmse if self._limit else None

    @property
    def noise_free_interval(self) -> Interval | None:
        return self._limit.nmse_interval if self._limit else None

    def averaged(self, m: float) -> "Score":
        """The score of the mean of m trials, with weights fitted to that mean.

        It has an error rate only if m is the number of trials taken. m may exceed that, or be
        infinite, only if they resolve every direction that so much averaging would bring out.
        Otherwise it is refused.
        """
        if (mean_of := self.mean_of * averaged_count(m)) == self.mean_of:
            return self
        if not self._sums.resolves(mean_of):
            raise InputError(
                f"{self.trials:,} trials of each input cannot foretell the mean of "
                f"{mean_of:g}: it would bring out directions too faint for them to resolve. "
                "Average fewer, or record more trials or steps"
            )
        known = self._rate_of_mean if mean_of == self.trials else None
        rate, ends = known or (None, None)
        return replace(
            self, mean_of=mean_of, error_rate=rate, error_rate_interval=ends, example=None
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as for JSON. `mean_of` is None for the mean of endless trials."""
        names = ["task", "run", "point", "coords", "steps", "trials", "history"]
        names += [name + part for name in ESTIMATES for part in ("", "_interval")]
        names += ["ridge", "features", "intercept", "notes"]
        values = {name: getattr(self, name) for name in names}
        plain = {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}
        mean_of = int(self.mean_of) if self.mean_of < math.inf else None
        return plain | {"mean_of": mean_of, "weights": self.weights.tolist()}

    def _quantity(self) -> Quantity:
        """The NMSE with the parts of its error, for a comparison."""
        return self._error

    @cached_property
    def _error(self) -> Quantity:
        own, column = self._share(self._fit.errors), self._column
        excess = float(self._fit.excess[column] / self._sums.variation[:, column].sum())
        # The excess is itself a chi-square, whose scatter the blocks show only in part. The best
        # weights have none of it and those returned have most, so the interval lies between.
        half = math.hypot(own.half, 6 * excess / math.sqrt(self._fit.freedom[column]))
        return replace(own, half=half, bias=own.bias + 0.7 * excess)

    @cached_property
    def _noise(self) -> Quantity:
        return self._share(self._fit.noise)

    @cached_property
    def _limit(self) -> "Score | None":
        return self.averaged(math.inf) if self._sums.resolves(math.inf) else None

    def _share(self, squares: Array) -> Quantity:
        """Of the target's variance, from (blocks, targets) sums of squares."""
        own, variation = squares[:, self._column], self._sums.variation[:, self._column]
        total = variation.sum()
        value = float(own.sum() / total)
        influence = (own - value * variation) / total
        waves = slow_waves(BLOCKS, corner(influence))
        below, above = (self._fit.unseen[:, self._column] / total).tolist()
        # A slow target's variance is measured short, about its own mean, and divides with error.
        sums, steps = self._sums.xz[:, -1, self._column], self._sums.steps
        means = sums - steps * sums.sum() / steps.sum()
        short = means @ means / steps.sum() / total
        return Quantity(
            value=max(value, 0.0),
            bias=float(value * short - influence @ (variation / total - steps / steps.sum())),
            half=half_width(influence, waves),
            dof=len(waves),
            influence=influence,
            edges=np.linspace(0, self.blocks.size, BLOCKS + 1),
            trials=(below, above),
        )

    def _summary(self) -> str:
        """Its estimates in one line."""
        parts = [f"the mean of {self.mean_of:g} trials"] if self.mean_of > 1 else []
        for name, heading in ESTIMATES.items():
            if (value := getattr(self, name)) is not None:
                parts.append(f"{heading} {quote(value, getattr(self, f'{name}_interval'))}")
        return f"{self.task}: {', '.join(parts)}"

    def __repr__(self) -> str:
        return f"Score({'; '.join([self._summary(), *self.notes])})"


def beats_a_constant(score: Score) -> bool:
    """If not, its weights may be all chance, and differ from one fit to the next."""
    return score.nmse_interval[1] < 1


def _interval(error: Quantity, foretold: bool = False) -> Interval:
    """A mean square scatters in proportion to its size, unless it is `foretold` by a difference."""
    below = above = error.half
    if not foretold and error.value > error.half / 3:
        ratio = error.half / error.value
        below, above = -error.value * math.expm1(-ratio), error.value * math.expm1(ratio)
    below = math.hypot(below, error.trials[0]) + error.bias
    above = math.hypot(above, error.trials[1]) - error.bias
    return max(error.value - max(below, 0.0), 0.0), error.value + max(above, 0.0)


class ScoreList(Sequence[Score]):
    """Several scores, by point and then by task. One is picked by its place or its task's name."""

    def __init__(self, scores: Sequence[Score]) -> None:
        self._scores = list(scores)

    @overload
    def __getitem__(self, key: int | str) -> Score: ...
    @overload
    def __getitem__(self, key: slice) -> "ScoreList": ...
    def __getitem__(self, key: int | str | slice) -> "Score | ScoreList":
        if isinstance(key, slice):
            return ScoreList(self._scores[key])
        if isinstance(key, Integral):
            return self._scores[int(key)]
        named = [score for score in self if score.task == key]
        if len(named) != 1:
            tasks = ", ".join(dict.fromkeys(score.task for score in self))
            raise InputError(
                f"{len(named)} of these scores are of {key!r}; the tasks are {tasks}, and a score "
                "of a sweep is picked by its place in the list"
            )
        return named[0]

    def __len__(self) -> int:
        return len(self._scores)

    @property
    def nmse(self) -> Array:
        """(scores,)."""
        return np.array([score.nmse for score in self])

    @property
    def nmse_interval(self) -> Array:
        """(scores, 2)."""
        return np.array([score.nmse_interval for score in self])

    @property
    def baseline(self) -> Array:
        """(scores,); NaN where the input is not known."""
        return np.array([score.baseline for score in self], float)

    def __repr__(self) -> str:
        lines = []
        for score in self:
            place = [f"{key} = {brief(value)}, " for key, value in score.coords.items()]
            lines.append("".join(place) + score._summary())
        notes = dict.fromkeys(f"note: {note}" for score in self for note in score.notes)
        return "\n".join([*lines, *notes])
