"""What `task_capacities` gives."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from innocap.capacity.arrays import Array
from innocap.capacity.difference import Quantity
from innocap.capacity.intervals import Interval, quote, within_rank
from innocap.capacity.split import Split
from innocap.capacity.tasks.basis import Factors, longest
from innocap.capacity.tasks.blocks import Whitening
from innocap.capacity.tasks.lags import Early, LagSearch
from innocap.capacity.tasks.regression import leaning, margin, unbiased
from innocap.capacity.tasks.request import Tasks, spell_tasks
from innocap.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

ROUNDING = 2e-6
"""The relative error that sums in single precision can bring."""
SHORT_DELAYS = 4, 12, 40
STRICTER = 1.6
"""How much wider the intervals of short delays are taken, so that trying them costs no coverage."""


@dataclass(frozen=True)
class Listing:
    """Every task, with its capacity and how far that stands above chance."""

    factors: Factors
    terms: list[tuple[int, ...]]
    """The leading term of each letter."""
    capacity: Array
    ratio: Array
    """The plain score over its scatter between blocks: F-distributed for a task with none."""
    freedom: tuple[float, float]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        several = any(any(term) for term in self.terms)
        letter, delay = self.factors.T
        codes, place = np.unique(delay * len(self.terms) + letter, return_inverse=True)
        pairs = [divmod(int(code), len(self.terms)) for code in codes]
        words = np.array([_name(self.terms[i], lag, several) for lag, i in pairs], object)
        p_value = special.fdtrc(*self.freedom, self.ratio)
        columns = {
            "task": [name.strip() for name in words[place.reshape(letter.shape)].sum(axis=0)],
            "degree": np.array([len(term) for term in self.terms])[letter].sum(axis=0),
            "delay": longest(self.factors),
            "capacity": self.capacity,
            "p_value": p_value,
            "significant": p_value < 0.05 / max(len(p_value), 1),
        }
        return pd.DataFrame(columns).sort_values(["degree", "delay", "task"], ignore_index=True)


@dataclass(frozen=True, eq=False, repr=False)
class TaskCapacities:
    """Capacities of input tasks (eq. 7), less what chance gives, with 95 % intervals.

    Nothing is clipped or thresholded, so a capacity near zero may be a little negative.
    """

    tasks: Tasks
    """Degree -> largest delay, as asked for or as picked."""
    rank: int
    steps: int
    """The steps that were scored, of all inputs."""
    independent: bool
    """Whether the input is independent in time. If not, tasks were projected and whitened."""
    unexplained: float | None
    """C_ip less the total. None with one trial, which has no C_ip."""
    unexplained_interval: Interval | None
    _explained: dict[int, Array]
    """Whitened."""
    _whitening: Whitening
    _search: LagSearch
    _listing: Listing
    _cells: dict[int, Array]
    """Degree -> jackknife replicates, (1 + blocks, delays), of its capacity by longest delay."""
    _pairs: dict[int, Array]
    """Degree -> what each pair of blocks adds to its capacity by chance."""
    _edges: Array
    """(blocks + 1,): the steps between which the blocks lie, with the inputs end to end."""
    _split: Split | None
    _beyond: float = 0.0
    """The most that a wide list could add, where C_ip showed no need to score one."""

    @property
    def total(self) -> float:
        return sum(self.by_degree.values())

    @cached_property
    def total_interval(self) -> Interval:
        return self._interval_of(list(self.tasks), self._beyond)

    @cached_property
    def explained(self) -> dict[int, Array]:
        """By degree, the covariance explained, (features, features), in the readout's units."""
        colour = self._whitening.covariance @ self._whitening.weights
        return {degree: colour @ own @ colour.T for degree, own in self._explained.items()}

    @property
    def lower_bound(self) -> bool:
        """True with one trial: no C_ip then says how much lies beyond these tasks."""
        return self.unexplained is None

    @property
    def early(self) -> Early | None:
        """Set when the readout knows future symbols, so that x and u are out of step."""
        return self._search.found[1]

    @property
    def nonlinear(self) -> float:
        """The total of degree 2 and up."""
        return math.fsum(value for degree, value in self.by_degree.items() if degree > 1)

    @cached_property
    def nonlinear_interval(self) -> Interval:
        return self._interval_of([degree for degree in self.tasks if degree > 1], self._beyond)

    @property
    def by_degree(self) -> dict[int, float]:
        return {degree: float(unbiased(own.sum(axis=1))) for degree, own in self._cells.items()}

    @cached_property
    def by_degree_interval(self) -> dict[int, Interval]:
        return {degree: self._interval_of([degree]) for degree in self.tasks}

    @property
    def by_delay(self) -> dict[int, float]:
        """Over all degrees. A task counts at its longest delay."""
        return dict(enumerate(unbiased(self._over_degrees).tolist()))

    @cached_property
    def by_delay_interval(self) -> dict[int, Interval]:
        return dict(enumerate(map(self._interval, self._over_degrees.T)))

    def memory(self, degree: int = 1) -> Array:
        """(delays,): one degree's capacity by longest delay. Degree 1 is the linear memory."""
        return unbiased(self._own(degree))

    def memory_interval(self, degree: int = 1) -> Array:
        """(delays, 2): the intervals of `memory`."""
        return np.array([self._interval(values) for values in self._own(degree).T])

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row per task: task, degree, delay (its longest), capacity, p_value and significant.

        Chance marks any task of the table as significant in at most 5 % of records.
        """
        return self._listing.frame()

    def __repr__(self) -> str:
        intervals = self.by_degree_interval
        lines = [f"total {quote(self.total, self.total_interval)} of rank {self.rank}"]
        if self.lower_bound:
            lines[0] += ": a lower bound, since one trial cannot show what lies beyond these tasks"
        for degree, value in self.by_degree.items():
            if degree <= 3 or intervals[degree][0] > 0:
                lines.append(f"degree {degree}: {quote(value, intervals[degree])}")
        if max(self.tasks) > 1:
            lines.append(f"nonlinear: {quote(self.nonlinear, self.nonlinear_interval)}")
        if self.unexplained is not None and self.unexplained_interval is not None:
            lines.append(f"unexplained: {quote(self.unexplained, self.unexplained_interval)}")
        if early := self.early:
            ahead = f"up to {early.steps} steps" if early.steps > 1 else "1 step"
            lines.append(
                f"the readout is early by {ahead}: it has a capacity of {early.capacity:.2g} for "
                "future symbols; check that x and u start together"
            )
        return "\n  ".join([f"TaskCapacities for {spell_tasks(self.tasks)}", *lines])

    def _quantity(self, part: Tasks) -> Quantity:
        """The total of some of the tasks, as a comparison takes it."""
        values = np.sum([self._own(g)[:, : lag + 1].sum(axis=1) for g, lag in part.items()], axis=0)
        value, blocks = float(unbiased(values)), len(values) - 1
        whole = [self._pairs[g] for g, lag in part.items() if lag == self.tasks[g]]
        half = margin(values, np.sum(whole, axis=0) if whole else None)
        influence = (values[1:].mean() - values[1:]) * (1 - 1 / blocks)
        own = Quantity(value, half, blocks - 1, influence, self._edges)
        return own.part_of(self._split._quantity()) if self._split else own

    def _own(self, degree: int) -> Array:
        if degree not in self._cells:
            raise InputError(
                f"degree {degree} is not among the tasks {spell_tasks(self.tasks)}; ask for it"
            )
        return self._cells[degree]

    @property
    def _over_degrees(self) -> Array:
        out = np.zeros_like(self._cells[max(self.tasks, key=self.tasks.__getitem__)])
        for own in self._cells.values():
            out[:, : own.shape[1]] += own
        return out

    def _interval_of(self, degrees: list[int], beyond: float = 0.0) -> Interval:
        if not degrees:
            return 0.0, 0.0
        cells = [self._cells[degree] for degree in degrees]
        values = np.sum([own.sum(axis=1) for own in cells], axis=0)
        low, high = self._interval(values, np.sum([self._pairs[g] for g in degrees], axis=0))
        # No capacity is negative, so the sum is at least that of its short delays, which chance
        # moves far less.
        for delays in SHORT_DELAYS:
            part = np.sum([own[:, :delays].sum(axis=1) for own in cells], axis=0)
            value = float(unbiased(part))
            least = value - STRICTER * (value - self._interval(part)[0])
            low = max(low, min(least, float(unbiased(values))))
        total = float(unbiased(values))
        return within_rank(total, low, total + math.hypot(high - total, beyond), self.rank)

    def _interval(self, values: Array, pairs: Array | None = None) -> Interval:
        value = float(unbiased(values))
        rounding = ROUNDING * (abs(value) + 1e-3)
        below, above = (arm + rounding for arm in leaning(value, values, pairs))
        if self._split and value > 0:
            # Differences between whole trials move every task's capacity as they move C_ip.
            errors, share = self._split._errors, value / max(self._split.c_ip, value)
            below, above = errors.arms(below, share)[0], errors.arms(above, share)[1]
        return within_rank(value, value - below, value + above, self.rank)


def _name(term: tuple[int, ...], delay: int, several: bool) -> str:
    """Such as " u[t-3]^2", or " u0[t] u1[t]" with several channels."""
    time = f"[t-{delay}]" if delay else "[t]"
    powers = {channel: term.count(channel) for channel in term}
    return "".join(
        f" u{channel if several else ''}{time}" + (f"^{power}" if power > 1 else "")
        for channel, power in powers.items()
    )
