"""Findings: the ways in which a bench invents capacity, each with its size and a remedy.

A check is a function that yields findings. `examine` calls them all, in an order that keeps one
flaw from passing for several.
"""

from dataclasses import dataclass, replace

from innocap.analysis.findings import estimate, instruments, interference, memory, repeats
from innocap.analysis.findings.sample import Finding, Sample, least_effect, whitened
from innocap.analysis.trials import Groups, Trials
from innocap.capacity.intervals import Interval
from innocap.capacity.split import Split

__all__ = ["Diagnosis", "Finding", "examine"]

LEAST_RING_DOWNS = 10
"""In a shorter trial the noise is a few slow swings, which cannot be told from drift."""


@dataclass(frozen=True)
class Diagnosis:
    """A point's findings. The figures beside them need repeated trials."""

    findings: tuple[Finding, ...] = ()
    drift_free: tuple[float, Interval] | None = None
    """C_i without drift between repeats, and its interval."""
    drift: repeats.Drift | None = None
    spectrum: interference.Spectrum | None = None


def examine(
    trials: Trials,
    split: Split | None,
    floor_c_i: float | None = None,
    theory_c_ip: float | None = None,
) -> Diagnosis:
    """Check the trials from which `split`, its floor's share and its closed form were taken."""
    found = [*instruments.clipping(trials), *instruments.unlocked_carrier(trials)]
    diagnosis, blurred = Diagnosis(), 0.0

    def raised(*codes: str) -> bool:
        return any(finding.code in codes for finding in found)

    if split and (groups := [group for group in trials.groups if len(group) > 1]):
        diagnosis = _compare_repeats(trials, groups, split)
        found += [*diagnosis.findings, *instruments.no_reference(trials)]
        if blur := instruments.Blur.of(trials, groups[0]):
            found += [*blur.findings(split), *instruments.aliasing(trials, groups[0][0], split)]
            blurred = blur.variance
        if not raised("drift", "timing", "dropout"):
            found += repeats.drift_between_inputs(split)
        if floor_c_i is None or floor_c_i > least_effect(split.c_i):
            found += instruments.range_use(trials)
        explained = raised("hum", "pickup", "range", "repeated_noise")
        if floor_c_i and _injects_noise(trials) and not explained:
            found += interference.floor(floor_c_i, split.c_i)
    found += memory.fading(trials, raised("drift"), blurred)
    found += [*memory.negative_delays(trials), *instruments.retaken(trials)]
    found += instruments.changed_instruments(trials)
    if split:
        found += estimate.too_few_steps(split, len(trials.inputs) * trials.sampling.steps)
    if split and theory_c_ip is not None:
        found += [*estimate.far_from_theory(split, theory_c_ip, found)]
    return replace(diagnosis, findings=tuple(found))


def _compare_repeats(trials: Trials, groups: Groups, split: Split) -> Diagnosis:
    sample, least = Sample.take(trials, groups, split), least_effect(split.c_i)
    lines, symbol_time = interference.Periodograms(sample), trials.sampling.symbol_time
    found, clean = interference.hum(sample, lines, symbol_time, least)
    found += interference.pickup(clean, least)
    # Pickup depends on a trial's place in its upload, so it too sets some pairs close.
    telling = lines.width >= LEAST_RING_DOWNS and "pickup" not in [each.code for each in found]
    steady = split.c_i, split.c_i_interval
    if dropouts := [*repeats.dropouts(trials, clean)] if telling else []:
        found += dropouts
    else:
        flaws, steady = _departures(trials, groups, split, clean, lines.width if telling else 0)
        found += flaws
    if not (trials.crossed or found):
        found += repeats.frozen_noise(trials, clean, split, least)
    drift = repeats.Drift.of(trials, sample)
    return Diagnosis(tuple(found), steady, drift, lines.spectrum(symbol_time))


def _departures(
    trials: Trials, groups: Groups, split: Split, sample: Sample, ring_downs: float
) -> tuple[list[Finding], tuple[float, Interval]]:
    """Outliers, timing, drift and twins, and C_i without the drift.

    With `ring_downs` of 0, the trials can show only outliers and exact copies.
    """
    least, steady = least_effect(split.c_i), (split.c_i, split.c_i_interval)
    whole = sample.x.size == sum(map(len, groups)) * trials.sampling.steps * split.rank
    if whole or trials.crossed or sample.noise.sum() > split.c_i - 4 * least:
        neighbours = repeats.Neighbours(sample.rows, sample.x)
    else:  # The sample has missed some of the noise, and only a pass over every trial can place it.
        every = ((whitened(trials, row, split) for row in group) for group in groups)
        neighbours = repeats.Neighbours(groups, every)
    outliers = [*neighbours.outliers(trials, least)]
    if not ring_downs:
        return [*outliers, *repeats.twins(trials, sample, 0.0, least)], steady

    fit = repeats.DriftFit(sample)
    # A run is aligned by its sync marks. There, what looks like a delay is a change of tuning.
    jitter = [] if trials.origin.kind == "measured" else [*repeats.jitter(sample, ring_downs)]
    if jitter and fit.filtered and jitter[0].size < 0.8 * (fit.noise - fit.steady).sum():
        jitter = []
    # Beside any of these, ordinary pairs look close; and twins look like a trend.
    near = 0.0 if outliers or jitter or fit.filtered else neighbours.usual / 4
    twins = [*repeats.twins(trials, sample, near, least)]
    if fit.filtered or (fit.trending and not twins):
        steady = fit.c_i(split, trials.crossed)
    return [*(jitter or outliers or repeats.drift(split.c_i, steady[0])), *twins], steady


def _injects_noise(trials: Trials) -> bool:
    """With no injected noise, C_i is meant to be the floor."""
    return bool(trials.setting("noise.density") and trials.setting("noise.temperature"))
