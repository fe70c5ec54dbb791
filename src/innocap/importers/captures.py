"""Put what was recorded together on one even time base: a capture for each segment of a file."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from innocap.config.units import spell
from innocap.errors import InputError, option
from innocap.importers.selection import FileSet, Pick, Picks, counted
from innocap.importers.timebase import FileClock

_OVERSAMPLING = 2
"""Even samples for each of a simulator's points, where symbols are to be read from them."""
_MOST_UPSAMPLING = 100


class Captures:
    """The captures of a set of files. The rate is known once one has been taken."""

    def __init__(self, files: FileSet) -> None:
        self.files, self.options, self.rate = files, files.options, files.options.rate
        self._timed = ""
        """The channel that the rate was first taken from."""

    def __iter__(self) -> Iterator[Picks]:
        for whole in self.files:
            for capture in self._segments(whole):
                if self.options.trim:
                    capture = each(capture, self._with_lost_rows)
                self._take_rate(capture)
                yield self._from_one_start(each(capture, self._evenly_spaced))

    def _segments(self, capture: Picks) -> Iterator[Picks]:
        """--period cuts an evenly spaced record as a whole. One input may serve every segment."""
        lead = capture["readout"][0][0]
        if not lead.clock.segments or (self.options.period and lead.clock.spacing != "uneven"):
            yield capture
            return
        count = len(lead.clock.segments) + 1
        parts = {}
        for role, pick in members(capture):
            own = list(pairwise([0, *pick.clock.segments, pick.length]))
            if len(own) != count and (role != "input" or len(own) > 1):
                raise InputError(
                    f"{lead} has {count} segments, and {pick} has {len(own)}; import channels "
                    "that were acquired together"
                )
            parts[pick] = [replace(pick.part(*span), segment=n) for n, span in enumerate(own)]
        for n in range(count):
            yield each(
                capture, {pick: own[n % len(own)] for pick, own in parts.items()}.__getitem__
            )

    def _with_lost_rows(self, pick: Pick) -> Pick:
        """The samples, with NaN for each that the time axis skips."""
        time, interval = pick.clock.time, pick.clock.interval
        if time is None or not interval or not pick.clock.jumps or self.options.period:
            return pick
        jumps = np.array(pick.clock.jumps)
        lost = np.round((time[jumps] - time[jumps - 1]) / interval) - 1
        if not (lost.min() >= 1 and lost.sum() <= time.size):
            return pick
        values = np.insert(pick.values * 1.0, jumps.repeat(lost.astype(int)), np.nan, pick.along)
        return replace(pick, values=values, clock=FileClock(interval, pick.clock.start), rows=None)

    def _needs_resampling(self, pick: Pick) -> bool:
        """Jittered rows are steps as they stand, unless symbols of some duration are asked for."""
        time, options = pick.clock.time, self.options
        if time is None or time.size != pick.length or pick.clock.jumps:
            return False
        if options.symbol_time and time.size * options.symbol_time < 1.5 * (time[-1] - time[0]):
            return False  # These are the symbols themselves.
        if pick.clock.spacing == "jittered":
            return bool(options.symbol_time and not options.rate)
        return pick.clock.spacing == "uneven"

    def _take_rate(self, capture: Picks) -> None:
        """Take the rate from the files, which must agree. An input of symbols has its own."""
        for role, pick in members(capture):
            interval = pick.clock.interval
            own = role == "input" and self.options.symbol_time
            if not interval or own or self._needs_resampling(pick):
                continue
            if not self.rate:
                self.rate, self._timed = float(f"{1 / interval:.11g}"), str(pick)
            if math.isclose(self.rate * interval, 1, rel_tol=0.01):
                continue
            if not self.options.rate:
                raise InputError(
                    f"{pick} is sampled at {spell(1 / interval, 'S/s')}, and {self._timed} at "
                    f"{spell(self.rate, 'S/s')}; import recordings of one rate"
                )
            self.files.note(
                f"{option('rate')} overrides {spell(1 / interval, 'S/s')}", pick.recording.path
            )

    def _evenly_spaced(self, pick: Pick) -> Pick:
        time, simulated = pick.clock.time, pick.clock.spacing == "uneven"
        if time is None or not self._needs_resampling(pick):
            if pick.clock.spacing == "jittered" and not self.options.symbol_time:
                self.files.note("took each row for one step", pick.recording.path)
            return pick
        from scipy.interpolate import make_interp_spline

        time = time[np.isfinite(time)]
        if not self.rate:
            self.rate = self._even_rate((time.size - 1) / (time[-1] - time[0]), simulated)
            self._timed = str(pick)
        # A simulator's first point comes a moment after the time 0 at which its sources start.
        start = 0.0 if simulated and 0 < time[0] * self.rate < 1 else time[0]
        count = math.floor((time[-1] - start) * self.rate + 1e-6) + 1
        if count > _MOST_UPSAMPLING * time.size:
            raise InputError(
                f"{pick} has {time.size:,} uneven samples, and at {spell(self.rate, 'S/s')} they "
                f"would become {count:,}; give a lower {option('rate')}"
            )
        rows = np.arange(time.size)
        places = np.interp(start + np.arange(count) / self.rate, time, rows)
        # A simulator means straight lines. They would take a third off a recording's white noise.
        degree = 1 if simulated or time.size < 8 or not np.isfinite(pick.values).all() else 7
        along = pick.along
        known = pick.values.take(rows, along)
        values = make_interp_spline(rows, known, degree, axis=along, check_finite=False)(places)
        self.files.note(f"resampled evenly, at {spell(self.rate, 'S/s')}", pick.recording.path)
        return replace(pick, values=values, clock=FileClock(1 / self.rate, start), rows=None)

    def _even_rate(self, mean: float, simulated: bool) -> float:
        """A round rate near the mean, or one that puts each tap of a symbol on a sample."""
        symbol_time, taps = self.options.symbol_time, self.options.taps
        if not symbol_time:
            return float(f"{mean:.2g}")
        samples = mean * symbol_time * (_OVERSAMPLING if simulated else 1)
        return taps * max(1, round(samples / taps)) / symbol_time

    def _from_one_start(self, capture: Picks) -> Picks:
        """Channels of one file that began at different times are cut to the time they share."""
        as_trials = len(self.options.axes) == 2 and "channel" not in self.options.axes
        together: dict[object, list[Pick]] = {}
        for groups in capture.values():
            flat = [pick for group in groups for pick in group]
            for group in [flat] if len(flat) == len(groups) else groups:
                for n, pick in enumerate(group):
                    trial = (n, len(group)) if as_trials else None
                    if pick.clock.start is not None and self._at_the_rate(pick):
                        together.setdefault((pick.recording.path, trial), []).append(pick)
        cut = {old: new for picks in together.values() for old, new in self._shared(picks)}
        return each(capture, lambda pick: cut.get(pick, pick))

    def _at_the_rate(self, pick: Pick) -> bool:
        rate = self.options.rate or self.rate
        own = pick.clock.interval
        return bool(
            own and rate and (self.options.rate or math.isclose(own * rate, 1, rel_tol=0.01))
        )

    def _shared(self, picks: list[Pick]) -> Iterator[tuple[Pick, Pick]]:
        starts = np.array([pick.clock.start for pick in picks])
        early = np.round((starts.max() - starts) / [pick.clock.interval for pick in picks])
        if not early.any():
            return
        first, last = picks[starts.argmin()], picks[starts.argmax()]
        apart = f"{last.name} starts {spell(float(np.ptp(starts)), 's')} after {first.name}"
        count = int(min(pick.length - n for pick, n in zip(picks, early, strict=True)))
        if count < 2:
            raise InputError(
                f"{first.recording.path}: by their start times {apart}, so they share no time; "
                "import channels that were acquired together, or if these are trials give "
                f"{option('axes', 'sample,trial')}"
            )
        shared = f"{apart}; kept the {counted(count, 'sample')} that they share"
        self.files.note(shared, first.recording.path)
        for pick, n in zip(picks, map(int, early), strict=True):
            yield pick, pick.part(n, n + count)


def members(capture: Picks) -> Iterator[tuple[str, Pick]]:
    """Each array of a capture, with its role."""
    return ((role, pick) for role, groups in capture.items() for group in groups for pick in group)


def each(capture: Picks, change: Callable[[Pick], Pick]) -> Picks:
    """The capture with every array changed."""
    return {
        role: [list(map(change, group)) for group in groups] for role, groups in capture.items()
    }
