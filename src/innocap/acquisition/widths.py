"""How wide each point's interval is, and how many inputs would make it narrow enough."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from innocap.acquisition.clock import Clock
from innocap.acquisition.experiment import Experiment
from innocap.acquisition.plan import Plan, readout_set
from innocap.analysis.point import Wanted, analyze_point
from innocap.analysis.scores import score_trials
from innocap.analysis.scores.targets import law_for, targets_of
from innocap.analysis.tally import KEPT, POLYNOMIALS
from innocap.analysis.trials import Origin, Trials
from innocap.capacity.intervals import Interval
from innocap.errors import InputError
from innocap.protocol import CAPACITIES, MOST_TRIALS
from innocap.store import Run

_STALE = 1.25
"""An interval is worked out afresh once its inputs have grown by this factor."""
_LEAST_GROWTH = 17 / 16
"""What a point that is still too wide needs at least. As each look reads all of its trials, growth
by a factor keeps the cost of all looks in proportion to the inputs. Few looks also give an
interval few chances to be narrow by luck."""
_SLOWER_LOOK = 4
"""A look is begun only if there is time for it to take so many times the longest yet."""


class Widths:
    """Half of each point's 95 % interval of `stop.measure`, which falls as 1 / sqrt(inputs)."""

    def __init__(self, plans: list[Plan]) -> None:
        self.needs = np.full(len(plans), np.nan)
        """The inputs for `stop.half_width`, or without it for a half-width of 1. NaN if unseen."""
        self._halves = np.zeros(len(plans))
        self._inputs = np.zeros(len(plans))
        """With which those were seen."""
        self._longest = 0.0

    def widest(self, inputs: NDArray[np.int64]) -> float:
        """The largest half-width to expect with so many inputs, of the points that were seen."""
        return float(np.max(self._halves * np.sqrt(self._inputs / np.maximum(inputs, 1))))

    def renew(
        self, run: Run, plans: Sequence[Plan], held: NDArray[np.int64], clock: Clock
    ) -> Iterator[tuple[Plan, InputError]]:
        """Look at the points that have grown enough. Gives those that have no interval."""
        origin = Origin.of(run, {})
        for plan in plans:
            index, stop, inputs = plan.index, plan.protocol.stop, held[plan.index]
            may_be_done = stop.half_width and inputs >= self.needs[index]
            due = may_be_done or inputs >= _STALE * self._inputs[index]
            in_time = clock.left >= _SLOWER_LOOK * self._longest
            if not (due and in_time and inputs > self._inputs[index]):
                continue
            began, self._inputs[index], half = clock.spent, inputs, 0.0
            try:
                low, high = interval_of(Trials.from_store(origin, run.points[index]), stop.measure)
                half = (high - low) / 2
            except InputError as error:
                yield plan, error
            self._longest = max(self._longest, clock.spent - began)
            self._halves[index] = half
            self.needs[index] = inputs * growth_needed(half, stop.half_width)


def growth_needed(half: float, asked: float | None) -> float:
    """The factor of inputs that brings a half-width down to that `asked`, or with none to 1."""
    if asked is None:
        return half**2
    return max((half / asked) ** 2, _LEAST_GROWTH) if half > asked else 1.0


def require_measurable(experiment: Experiment) -> None:
    """Refuse a `stop.measure` that the trials could never give."""
    measure, symbols = experiment.protocol.stop.measure, experiment.from_file
    if measure in CAPACITIES:
        return
    try:
        law = law_for(measure)
    except InputError:
        raise InputError(
            f'stop.measure is {measure!r}; choose "c_ip", "nonlinear" or a task to be scored, '
            'such as "narma10"'
        ) from None
    if symbols is not None:
        targets_of(measure, Trials.from_arrays(np.atleast_3d(symbols)[:, None], symbols))
    elif law and any(own.drive.law != law for _, own in experiment.points):
        raise InputError(f'stop.measure = "{measure}" needs drive.law = "{law}"; set that')
    elif (drive := int(measure.partition("@")[2] or 0)) >= len(experiment.bench.drives):
        raise InputError(f'stop.measure = "{measure}" needs drive {drive}; the first is 0')


def useful_inputs(plan: Plan) -> int:
    """The most inputs that a point may take, and that can narrow its interval."""
    protocol = plan.protocol
    most = min(plan.most_inputs, MOST_TRIALS // protocol.trials_per_input)
    if protocol.stop.measure != "nonlinear":
        return most
    features = len(readout_set(protocol, plan.bench).features)
    return min(most, math.ceil(KEPT / (features + POLYNOMIALS) / protocol.symbols))


def interval_of(trials: Trials, measure: str) -> Interval:
    """The 95 % interval of a `stop.measure`, as the results will give it."""
    if measure not in CAPACITIES:
        return score_trials(trials, [measure])[measure].nmse_interval
    point = analyze_point(trials, Wanted(measure == "nonlinear", findings=False, noise=False))
    if measure == "nonlinear" and point.tasks:
        return point.tasks.nonlinear_interval
    if measure == "c_ip" and point.c_ip_interval:
        return point.c_ip_interval
    raise InputError("; ".join(point.notes))
