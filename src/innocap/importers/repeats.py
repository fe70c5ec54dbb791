"""Check that the trials of an input are repeats: on the reference, and on the input itself."""

from dataclasses import dataclass, field

import numpy as np

from innocap.errors import InputError
from innocap.importers.recording import Array
from innocap.importers.steps import Steps
from innocap.importers.trials import MOST_INPUT_CHANGE, Trial, input_change

LEAST_MATCH = 0.5
"""The correlation of two aligned references. A reference may carry the injected noise too."""

_REMEDY = (
    "Check --period and --axes; if the files hold several inputs, give the trials of each "
    "with --repeats"
)


@dataclass
class Aligner:
    """Each trial's shift in samples against the first trial of its input."""

    worst_match: float = 1.0
    _templates: dict[int, tuple[str, Array]] = field(default_factory=dict)

    def shift(self, trial: Trial) -> float:
        if trial.reference is None:
            return 0.0
        from innocap.signals.delay import SHORTEST, find_delay

        if len(trial.reference) > 1 or trial.reference.size < SHORTEST:
            raise InputError(
                f"--reference must be one channel of {SHORTEST} samples or more, and in "
                f"{trial.origin} it is {len(trial.reference)} of {trial.reference.shape[1]}"
            )
        if not np.ptp(record := trial.reference[0]):
            raise InputError(
                f"the reference is constant in {trial.origin}; name the drive's channel"
            )
        if trial.repeat == 0:
            self._templates[trial.index] = trial.origin, record.copy()
            return 0.0
        origin, template = self._templates[trial.index]
        delay = find_delay(template, record)
        shift, match = delay.shift, delay.match
        if match < LEAST_MATCH:
            raise InputError(
                f"the input does not repeat: at its best alignment the reference in {trial.origin} "
                f"has a correlation of only {match:.2f} with that in {origin}. {_REMEDY}"
            )
        self.worst_match = min(self.worst_match, match)
        return shift


@dataclass
class Symbols:
    """Each input's symbols, as the mean over its trials."""

    steps: Steps
    largest_change: float = 0.0
    least_held: float = 1.0
    """The share of a recorded drive's variance that its symbols explain."""
    _firsts: dict[int, tuple[str, Array, Array]] = field(default_factory=dict)
    _means: dict[int, Array] = field(default_factory=dict)

    def add(self, trial: Trial, shift: float) -> None:
        if trial.input is None:
            return
        if trial.repeat == 0:
            first, held = self.steps.symbols(trial.input, trial.readout.shape[1], 0.0)
            if (first == first[0]).all():
                raise InputError(
                    f"the input is constant in {trial.origin}; name the drive's channel"
                )
            self.least_held = min(self.least_held, held)
            self._firsts[trial.index] = trial.origin, trial.input, first
            self._means[trial.index] = first
            return
        origin, drive, first = self._firsts[trial.index]
        # The very same values are the input as programmed, which no trigger has shifted.
        if np.array_equal(drive, trial.input):
            return
        symbols, _ = self.steps.symbols(trial.input, trial.readout.shape[1], shift)
        if (change := input_change(first, symbols)) > MOST_INPUT_CHANGE:
            late = "; if trials start at different times, align them with --reference"
            raise InputError(
                f"the input does not repeat: {trial.origin} differs from {origin} by "
                f"{change:.0%} of the input's variance, and the limit is {MOST_INPUT_CHANGE:.0%}. "
                f"{_REMEDY}{late * (trial.reference is None)}"
            )
        self.largest_change = max(self.largest_change, change)
        mean = self._means[trial.index]
        self._means[trial.index] = mean + (symbols - mean) / (trial.repeat + 1)

    def real(self) -> dict[int, Array]:
        """(steps,) or (steps, channels) for each input; complex ones along their main axis."""
        means = self._means
        if any(np.iscomplexobj(u) for u in means.values()):
            phase = np.angle(sum((u**2).sum(axis=0) for u in means.values())) / 2
            means = {input: (u * np.exp(-1j * phase)).real for input, u in means.items()}
        return {input: u[:, 0] if u.shape[1] == 1 else u for input, u in means.items()}
