"""Tasks for a user who names none: a list that the size of the record sets, and that only grows.

Dropping tasks that score low would lose whatever is spread thinly over them. With one trial the
list is therefore wide from the start. Repeated trials give C_ip, which shows what a list leaves
out more sharply than a wide list could score it, so they begin with a narrow one.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from innocap.capacity.arrays import Array
from innocap.capacity.tasks.basis import Group
from innocap.capacity.tasks.blocks import Blocks, block_sums
from innocap.capacity.tasks.regression import margin, unbiased
from innocap.capacity.tasks.request import Tasks, count, letter_counts, longest_delay
from innocap.capacity.tasks.scoring import PILOT

FIRST_DELAY = 150
"""How far degrees 1 and 2 reach at first."""
MOST_DEGREE = 11
BUDGETS = {1: 1000, 2: 12_000, 3: 6000, 4: 800, 5: 500, 6: 220, 7: 120}
"""The most tasks that a degree starts with. Higher degrees have as many as the last."""
DEPENDENT_SHARES = {1: 0.4, 2: 0.3, 3: 0.2, 4: 0.04, 5: 0.06}
"""How the few tasks that can be projected and whitened are shared out."""
NARROW = 1 / 16
"""The share of each nonlinear budget in a narrow list."""
GROWTH = 3
"""The factor by which a degree's tasks grow in number at a time."""
NEGLIGIBLE = 1e-3
"""A share of the total that is not worth a longer list."""
WORTH_SEEKING = 1 / 4
"""The share of what is unexplained that a degree must be able to hold, if it is to grow blindly."""


@dataclass(frozen=True)
class Room:
    """How many tasks a record can carry."""

    budgets: dict[int, float]
    """Degree -> tasks in the first list."""
    most: float
    """How many times its budget a degree may grow to."""
    first_delay: int
    last_delay: int
    letters: list[int]
    """How many there are of degree 0, 1, 2... up to the highest degree that there is room for."""

    @classmethod
    def of(cls, u: Array, inputs: int, rank: int, independent: bool) -> "Room":
        """u is (steps, channels), with the inputs end to end."""
        steps, channels = u.shape
        if independent:
            # Chance scatter goes as sqrt(tasks) / steps, and the work as tasks x rank.
            scale = min(steps / 3000, 1) ** 2 * min(128 / rank, 1)
            budgets = {degree: budget * scale for degree, budget in BUDGETS.items()}
            budgets[1] = BUDGETS[1] * channels
            budgets[2] *= min(channels, 2) ** 2
            most = float(np.clip(160 / rank, GROWTH, 10))
        else:
            tasks = min(steps / 24, 256)
            budgets = {degree: share * tasks for degree, share in DEPENDENT_SHARES.items()}
            budgets[1] = max(budgets[1], channels)
            most = 4.0
        # The first steps of each input, as many as the longest delay, are not scored.
        last_delay = max(min(steps // inputs // 3, (steps - 32) // inputs), 0)
        first_delay = min(FIRST_DELAY, steps // 20, last_delay)
        return cls(budgets, most, first_delay, last_delay, _letters(u))

    @cached_property
    def wide(self) -> Tasks:
        return self._opening(self.budgets)

    @property
    def furthest(self) -> Tasks:
        """The longest list of nonlinear tasks."""
        delays = {degree: self._furthest(degree) for degree in range(2, len(self.letters))}
        return {degree: delay for degree, delay in delays.items() if delay >= 0}

    def is_narrow(self, tasks: Tasks) -> bool:
        return any(tasks[degree] < delay for degree, delay in self.wide.items())

    def first(self, found: dict[int, int], narrow: bool) -> Tasks:
        """The first list, which also reaches well past the delays `found` for some degrees."""
        tasks = dict(self.wide)
        if narrow:
            tasks |= self._opening([degree for degree in tasks if degree > 1], NARROW)
        for degree in tasks.keys() & found.keys():
            wanted = found[degree] * 3 // 2 + 2
            tasks[degree] = max(tasks[degree], min(wanted, self._furthest(degree)))
        return tasks

    def grown(
        self, cells: dict[int, Array], unexplained: bool, hopeful: Callable[[], list[int]]
    ) -> Tasks:
        """The list after the one that gave `cells`: longer wherever its edge holds capacity.

        If part of C_ip is `unexplained`, a narrow list becomes wide, and a wide one whose edges
        hold nothing grows in the `hopeful` degrees.
        """
        tasks = {degree: own.shape[1] - 1 for degree, own in cells.items()}
        total = np.sum([own.sum(axis=1) for own in cells.values()], axis=0)
        least = max(NEGLIGIBLE * abs(total[0]), margin(total) / 4)

        def holds_capacity(own: Array) -> bool:
            values = own.sum(axis=1)
            return bool(unbiased(values) > max(1.2 * margin(values), least))

        if unexplained and self.is_narrow(tasks):
            return tasks | {g: max(tasks[g], delay) for g, delay in self.wide.items()}
        top = max(tasks)
        longer = [g for g in tasks if holds_capacity(cells[g][:, (2 * tasks[g] + 2) // 3 :])]
        # A symmetric circuit has only odd degrees, or only even ones.
        higher = any(holds_capacity(cells[g]) for g in tasks if g >= max(top - 1, 3))
        wider = self._widened(tasks, longer, higher)
        if wider == tasks and unexplained:
            degrees = hopeful()
            longer = [g for g in degrees if g in tasks]
            wider = self._widened(tasks, longer, longer != degrees)
        return wider

    def _widened(self, tasks: Tasks, longer: list[int], higher: bool) -> Tasks:
        wider = dict(tasks)
        for degree in longer:
            budget = GROWTH * count(self.letters, degree, tasks[degree])
            step = longest_delay(self.letters, degree, budget, self.last_delay)
            step = max(step, tasks[degree] + 1, self.wide.get(degree, 0))
            wider[degree] = max(min(step, self._furthest(degree)), tasks[degree])
        if higher:
            wider |= self._opening(range(max(tasks) + 1, max(tasks) + 3))
        return wider

    def _opening(self, degrees: Iterable[int], share: float = 1) -> Tasks:
        delays = {
            degree: longest_delay(
                self.letters, degree, int(share * self._budget(degree)), self.first_delay
            )
            for degree in degrees
            if degree < len(self.letters)
        }
        return {degree: delay for degree, delay in delays.items() if delay >= 0}

    def _budget(self, degree: int) -> int:
        return int(self.budgets[min(degree, len(self.budgets))])

    def _furthest(self, degree: int) -> int:
        budget = int(self.most * self._budget(degree))
        return longest_delay(self.letters, degree, budget, self.last_delay)


def most_capacity(residual: Blocks, groups: list[Group], aim: float) -> float:
    """An upper limit on what these tasks hold of the residual, with a margin below `aim` if it can.

    Two samples tell this for a fraction of the cost of scoring: chance cancels in the product of
    their covariances with a task.
    """
    halves, y = list(residual.halves()), residual.sample(PILOT).flat
    tasks = sum(len(group.members[0]) for group in groups)
    # One step's standard error, which falls in proportion to the steps.
    error, steps = float(np.linalg.norm(y @ y.T)) / y.shape[1] * tasks**0.5, 1
    while True:
        samples = [half.sample(max(int(7 * steps * error / aim), 512)) for half in halves]
        sums = ([block_sums(each, group)[0] / each.steps for each in samples] for group in groups)
        products = np.concatenate([np.vecdot(*pair) for pair in sums])
        error, steps = float(np.linalg.norm(products)), samples[0].steps
        if 5 * error < aim or 2 * steps > halves[0].steps:
            # Slow noise can make the sum scatter more than this, and then to either side.
            return abs(float(products.sum())) + 2 * error


def _letters(u: Array) -> list[int]:
    """Counts by degree, as far as there is room: many channels bring many, each as long as u."""
    sample = u[:: max(len(u) // 2**12, 1)]
    letters = letter_counts([max(len(np.unique(channel)), 2) for channel in sample.T], MOST_DEGREE)
    most = min(128, len(u) // 8, max(2**25 // len(u), 16))
    return letters[: max(int(np.sum(np.cumsum(letters) <= most)), 2)]
