"""What the instruments and their settings do to a split: range, triggers, timing and aliasing."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from innocap.analysis.findings.sample import (
    LEAST_CAPACITY,
    MOST_TRIALS,
    MOST_VALUES,
    Finding,
    exceeds_zero,
    in_blocks,
    spread,
)
from innocap.analysis.trials import Trials
from innocap.capacity.arrays import Array, Samples
from innocap.capacity.split import Split
from innocap.config.units import spell
from innocap.errors import StoreError, option

MOST_SAMPLES = 2**16
LEAST_PILE, LEAST_LEVELS = 6, 32
"""Values at one extreme, and distinct values in all, below which no clipping can be told."""
LEAST_OF_RANGE = 0.1
MOST_SLIP = 0.05
"""Carrier cycles over a whole trial."""


def clipping(trials: Trials) -> Iterator[Finding]:
    """A run's digitiser says what clipped. Elsewhere it shows as values piled up at an extreme."""
    rows, clipped = trials.counted, _by_channel(trials, "clipped")
    remedy = "attenuate the readout, or lower drive.amplitude or noise.temperature"
    if not clipped:
        rows, clipped = _piled_up(trials)
        remedy = "record again on a wider range, or attenuate the readout"
    if channels := [channel for channel, shares in clipped.items() if any(shares)]:
        channel = max(channels, key=lambda name: max(clipped[name]))
        shares, others = clipped[channel], len(channels) - 1
        yield Finding(
            "clipping",
            f"channel {channel} clipped in {np.count_nonzero(shares)} of {len(shares)} trials "
            f"examined, at worst in {100 * max(shares):.2g} % of the samples of "
            + trials.name(rows[int(np.argmax(shares))])
            + (f"; so did {others:,} more channel(s)" if others else ""),
            max(shares),
            remedy,
        )


def range_use(trials: Trials) -> Iterator[Finding]:
    for channel, peaks in _by_channel(trials, "peak").items():
        if max(peaks) < LEAST_OF_RANGE:
            yield Finding(
                "range",
                f"{channel} uses only {100 * max(peaks):.2g} % of the digitiser's range, so the "
                "digitiser adds more noise than it need",
                max(peaks),
                "lower digitiser.range or leave it out, amplify the readout, or split a wide "
                "sweep into runs of their own",
            )


def no_reference(trials: Trials) -> Iterator[Finding]:
    count = len(trials.counted)
    if trials.origin.kind == "imported" and trials.origin.header.reference is None:
        yield Finding(
            "no_reference",
            f"with no reference channel the {count:,} trials were not aligned, so any jitter "
            "between them counts as C_i",
            count,
            f"record the drive on a second channel and import with {option('reference')}, unless "
            "generator and digitiser share a clock",
        )


def unlocked_carrier(trials: Trials) -> Iterator[Finding]:
    carrier, time = trials.sampling.carrier, trials.sampling.symbol_time
    if not (carrier and time):
        return
    whole = max(1, round(carrier * time))
    slip = abs(carrier * time - whole)
    if slip * trials.sampling.steps > MOST_SLIP:
        yield Finding(
            "carrier_unlocked",
            f"a symbol holds {carrier * time:.7g} carrier cycles, {slip:.2g} off a whole number, "
            "so the response depends on the clock as well as the input, and that counts as C_ip",
            slip,
            f"use a carrier of {spell(whole / time, 'Hz')} or a symbol time of "
            f"{spell(whole / carrier, 's')}",
        )


def retaken(trials: Trials) -> Iterator[Finding]:
    """Earlier takes are left out: a point that clipped was taken again whole, which is no fault."""
    notes = [note for row in trials.rows("rejected") if (note := trials.records[row].note)]
    if notes:
        cause, _ = Counter(note.partition(": ")[2] or note for note in notes).most_common(1)[0]
        yield Finding(
            "retaken",
            f"{len(notes):,} spoiled record(s) were set aside and taken again, which does not "
            f"bias the result; most often: {cause}",
            len(notes),
            "check the trigger cable and the connection to the instruments; each rejected "
            "record's note gives its cause",
        )


def changed_instruments(trials: Trials) -> Iterator[Finding]:
    """Of the whole run, since the points of a sweep are compared with each other too."""
    first = trials.origin.header.instruments
    for sitting in trials.origin.resumptions:
        changes = [
            f"the {role} was {_unit(first.get(role))} and is {_unit(identity)}"
            for role, identity in sitting.instruments.items()
            if _unit(identity) != _unit(first.get(role))
        ]
        if changes and 0 < sitting.committed < trials.origin.committed:
            yield Finding(
                "instruments_changed",
                f"the run was resumed on other instruments after {sitting.committed:,} trials "
                f"({'; '.join(changes)}), so any difference in their gain, timing or floor is in "
                "these results",
                trials.origin.committed - sitting.committed,
                f"analyse the two parts apart ({option('inputs')}, {option('trials')}) and compare "
                "them, or measure again on one set of instruments",
            )
            return


def _unit(identity: object) -> str:
    """An instrument's identity in words, without the address at which it happened to be."""
    if isinstance(identity, dict):
        return ", ".join(str(value) for key, value in identity.items() if key != "address")
    return str(identity)


@dataclass(frozen=True)
class Blur:
    """How a timing error of the usual size changes two repeats. Their noise has no mean product.

    A free-running digitiser sees the same samples of a held waveform wherever it starts within one
    period of the two rates' least common multiple. Trials of one upload may share their error, so
    it can pass for signal as well as for noise, and no comparison of repeats would show it.
    """

    resolution: float
    """Seconds."""
    changes: Array
    """(2, steps, features), in volts."""

    @classmethod
    def of(cls, trials: Trials, repeats: Sequence[int]) -> "Blur | None":
        """None for imported data, for a shared clock, and where the raw codes are damaged."""
        sampling = trials.sampling
        rate, time, held = sampling.rate, sampling.symbol_time, sampling.samples_per_symbol
        has_slopes = trials.codes or sampling.carrier
        if trials.shared_clock or not (has_slopes and rate and time and held):
            return None
        resolution = 1 / rate / Fraction(rate * time / held).limit_denominator(1000).denominator
        # Release 0.1.0 timed trials by their marks alone, and stored no figure.
        resolution = trials.settings.get("timing_resolution", resolution)
        with suppress(StoreError):
            slopes = np.array([_slopes(trials, row) for row in repeats[:2]])
            return cls(resolution, slopes * resolution / math.sqrt(12))
        return None

    @property
    def variance(self) -> float:
        """The mean over the features, in volts squared."""
        return float(np.prod(self.changes, axis=0).mean())

    def findings(self, split: Split) -> Iterator[Finding]:
        blocks = in_blocks(np.prod(self.changes @ split.whitener, axis=0)).mean(axis=1).sum(axis=1)
        size = float(blocks.mean())
        # The largest error does three times the harm of the usual one.
        if size > max(LEAST_CAPACITY, split.half_width / 3) and exceeds_zero(blocks):
            yield Finding(
                "timing",
                f"at these generator and digitiser rates a trial is timed only to within "
                f"{spell(self.resolution, 's')}, which can move C_i by about {size:.2g} either way",
                size,
                "measure again; if it stays, change symbols by a fifth, or raise digitiser.rate",
            )


def aliasing(trials: Trials, row: int, split: Split) -> Iterator[Finding]:
    """A plain readout is interpolated between samples, which holds only below 0.4 of their rate."""
    floors = trials.rows("floor")
    if trials.sampling.carrier or not floors:
        return
    with suppress(StoreError):
        (top, total), (floor, _) = (_power(trials, each) for each in (row, floors[0]))
        share = float(np.max(top / total, where=top > 4 * floor, initial=0))
        if share > max(LEAST_CAPACITY, split.half_width / 5):
            yield Finding(
                "aliasing",
                f"{100 * share:.2g} % of the readout's power lies above 0.4 of the digitiser's "
                "rate, so its values between samples are wrong, and so is C_i",
                share,
                "raise digitiser.rate to 20 times the circuit's bandwidth, or filter the readout",
            )


def _by_channel(trials: Trials, column: str) -> dict[str, list[float]]:
    """A column of the record table for each readout channel; nothing if a row lacks it."""
    cells = [getattr(trials.records[row], column) for row in trials.counted]
    if not all(cells):
        return {}
    return {channel: [cell[row] for cell in cells] for channel, row in trials.channels.items()}


def _piled_up(trials: Trials) -> tuple[list[int], dict[str, list[float]]]:
    """Rows spread through the point, and by channel the share of each that sits on a rail."""
    sampling, channels = trials.sampling, trials.channels
    per_step = max((sampling.rate or 0) * (sampling.symbol_time or 0), 1)
    fit = int(4 * MOST_VALUES / (sampling.steps * per_step * len(channels)))
    rows, clipped = spread(trials.counted, min(max(fit, 2), MOST_TRIALS)), defaultdict(list)
    for row in rows:
        codes = trials.codes(row) if trials.codes else None
        if codes is None:
            series = trials.readout(row).T.reshape(len(channels), -1)
        else:
            series = codes[list(channels.values())]
        for channel, values in zip(channels, series, strict=True):
            clipped[channel].append(_on_rails(values[np.isfinite(values)]))
    return rows, clipped


def _on_rails(values: Samples) -> float:
    """The share of the values at an extreme that is far fuller than the levels next to it."""
    if max(np.sum(values == values.min()), np.sum(values == values.max())) < LEAST_PILE:
        return 0.0
    counts = np.unique(values, return_counts=True)[1]
    if len(counts) < LEAST_LEVELS:  # Bits and small counts are at an extreme by nature.
        return 0.0
    ends = counts[:4], counts[:-5:-1]
    return sum(int(end[0]) for end in ends if end[0] >= 4 * end[1:].max() + LEAST_PILE) / len(
        values
    )


def _power(trials: Trials, row: int) -> tuple[Array, Array]:
    """(channels,) each: a record's power above 0.4 of the sample rate, and all of it."""
    sampling, codes = trials.sampling, trials.codes(row) if trials.codes else None
    assert codes is not None and sampling.rate and sampling.symbol_time
    count = min(MOST_SAMPLES, int(sampling.steps * sampling.symbol_time * sampling.rate))
    start = int(trials.records[row].start)
    body = codes[list(trials.channels.values()), start : start + count].astype(float)
    body -= body.mean(axis=1, keepdims=True)
    # No digitiser is quieter than its rounding, though a silent record may not leave one code.
    power = np.abs(np.fft.rfft(body * np.hanning(count), norm="ortho")) ** 2 + 1 / 32
    return power[:, int(0.4 * count) :].sum(axis=1), power.sum(axis=1)


def _slopes(trials: Trials, row: int) -> Array:
    """(steps, features): how fast a record's features change with its start, in volts a second."""
    sampling, record, taps = trials.sampling, trials.records[row], trials.taps
    steps = min(sampling.steps, MOST_VALUES // len(trials.features))
    if sampling.carrier:
        envelope = np.array(trials.readout(row)[:steps], float, order="C").view(complex)
        return np.asarray((2j * np.pi * sampling.carrier * envelope).view(float))
    codes = trials.codes(row) if trials.codes else None
    assert codes is not None and sampling.rate and sampling.symbol_time
    tap = sampling.symbol_time * sampling.rate * record.ratio / taps
    at = (record.start + tap * np.arange(1, steps * taps + 1)).astype(int).reshape(steps, taps)
    channels = trials.channels.values()
    rises = [
        (codes[c, at + 1] - codes[c, at].astype(float)) * record.scaling[c][1] for c in channels
    ]
    return np.asarray(np.hstack(rises) * sampling.rate)
