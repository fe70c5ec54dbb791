"""How the readout depends on time: it must forget the past, and must not know the future."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from innocap.analysis.findings.sample import Finding, unexplained
from innocap.analysis.trials import Trials
from innocap.capacity.arrays import Array
from innocap.capacity.tasks import early_readout
from innocap.errors import InputError

FORGOTTEN = 1e-3
"""A difference below this share of the response's variance has died away."""
LASTING, LASTING_IN_DRIFT = 0.05, 0.3
"""One above this has not. Drift also sets the two records apart, though seldom as far."""
SEARCHED_STEPS = 2**14
"""Of all inputs together, for a readout that is early."""


@dataclass(frozen=True)
class LeadIns:
    """One noise-free input, played once after silence and once after full drive."""

    first: Array
    second: Array
    variance: float
    """Of the response, as the mean over its features."""
    apart: Array
    """(steps,): their mean square difference, as a share of that variance."""
    floor: float
    """The silent record's variance, as such a share."""

    @classmethod
    def of(cls, trials: Trials) -> "LeadIns | None":
        if len(records := trials.controls("lead_in")) != 2:
            return None
        first, second = (np.asarray(x, float) for x in records)
        if not (variance := float((first.var(axis=0) + second.var(axis=0)).mean() / 2)):
            return None
        floor = sum(float(x.var(axis=0).mean()) for x in trials.controls("floor")[:1])
        apart = ((first - second) ** 2).mean(axis=1) / variance
        return cls(first, second, variance, apart, floor / variance)

    @property
    def late(self) -> Array:
        return self.apart[len(self.apart) // 2 :]

    def stay_apart(self, limit: float) -> bool:
        # Two records of nothing but the floor differ by twice its variance.
        return bool(self.late.mean() > limit + 4 * self.floor)

    def memory(self, least: float) -> int:
        """The steps for which they differ by more than their noise, and by more than `least`."""
        # The noise's level is read at the very end, where a slow decay has gone furthest.
        limit = max(least, 30 * self.late[len(self.late) // 2 :].mean())
        return int(np.flatnonzero(self.apart > limit).max(initial=-1)) + 1

    def noise(self) -> Array | None:
        """(steps, features): the floor under drive. None if the circuit does not forget."""
        start = 2 * self.memory(0.0)
        if self.stay_apart(LASTING) or start > len(self.apart) // 2:
            return None
        first, second = self.first[start:], self.second[start:]
        # A change of gain or phase between the two is no floor.
        return unexplained((first - second) / math.sqrt(2), first + second)


def fading(trials: Trials, drifting: bool, blurred: float) -> Iterator[Finding]:
    """`blurred` is the variance that a timing error of the usual size adds to a feature."""
    lead_ins, washout = LeadIns.of(trials), trials.washout
    if lead_ins is None or washout is None:
        return
    if lead_ins.stay_apart(LASTING_IN_DRIFT if drifting else LASTING):
        late = lead_ins.late
        yield Finding(
            "no_fading_memory",
            "one noise-free input, played after two different lead-ins, gave responses that still "
            f"differ by {late.mean():.2g} of their variance after {len(late):,} steps; the circuit "
            "is bistable, chaotic or very slow, and its state counts as C_i",
            float(late.mean()),
            "lower drive.amplitude, detune or damp the circuit; if it is only slow, raise symbols "
            "and washout",
        )
        return
    # Timing may be right at the end and worst at the start: 12 times `blurred`, more at a peak.
    memory = lead_ins.memory(max(FORGOTTEN, 100 * blurred / lead_ins.variance))
    if memory > washout:
        yield Finding(
            "short_washout",
            f"the circuit remembers its lead-in for {memory:,} symbols and washout is {washout:,}, "
            "so each trial begins with a transient",
            memory,
            f"set washout = {3 * memory} or more",
        )


def negative_delays(trials: Trials) -> Iterator[Finding]:
    """Search one trial of each of the first inputs for symbols that were yet to be played."""
    trials = trials.unbroken()
    # What a channel delivers foretells itself, in a way that no linear filter undoes.
    if trials.symbols is None or trials.setting("drive.law") == "channel":
        return
    steps = min(trials.sampling.steps, SEARCHED_STEPS)
    inputs = list(trials.inputs)[: SEARCHED_STEPS // steps]
    u = {i: each[:steps] for i in inputs if (each := trials.symbols(i)) is not None}
    x = [[trials.readout(trials.independent(i)[0])[:steps]] for i in u]
    with suppress(InputError):  # So few steps cannot show it.
        if early := early_readout(x, list(u.values())):
            yield Finding(
                "negative_delay",
                f"the readout is early by up to {early.steps:,} step{'s' * (early.steps > 1)}: "
                "it has a capacity of "
                f"{early.capacity:.2g} for future symbols, which no circuit can know and no task "
                "counts",
                early.capacity,
                "check that readout and input begin at the same instant, and turn off zero-phase "
                "or delay-compensated filters",
            )
