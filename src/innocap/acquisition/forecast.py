"""What a run will take: its time on the bench, its room on the disk, and its peaks."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cache

from innocap.acquisition.plan import Plan, sweep_peaks
from innocap.acquisition.playback import playing_time, start_method
from innocap.acquisition.safety import WorstCase
from innocap.bench import Cost, Request, Rig
from innocap.config.units import spell
from innocap.progress import duration
from innocap.protocol import KNOB


@dataclass(frozen=True)
class Forecast:
    """What a run will take, with no retakes. Counts are of the inputs that it must take."""

    points: int
    trials: int
    uploads: int
    seconds: float
    """From connecting to the last trial's being read."""
    most_seconds: float
    """The same, if the stopping rule adds every input that it may."""
    with_transfers: bool
    """False if the driver does not say what they take, so that only the playback is counted."""
    disk: int
    """Bytes, before compression."""
    peak_voltage: float
    peak_current: float
    peak_readout: float | None
    """The most that resonance can build on a readout; None without a [circuit]."""
    symbol_time: float
    """The shortest, if the points differ."""
    longest_symbol_time: float
    generator_rate: float
    digitiser_rate: float

    def __str__(self) -> str:
        readout = "unknown without a [circuit] table"
        if self.peak_readout:
            readout = f"{spell(self.peak_readout, 'V')}, the most that resonance can build"
        time = duration(self.seconds)
        if self.most_seconds > self.seconds:
            time += f" to {duration(self.most_seconds)}, as stop.half_width decides"
        time += ", with transfers" if self.with_transfers else " of playback, plus transfers"
        ends = (spell(end, "s") for end in (self.symbol_time, self.longest_symbol_time))
        lines = {
            "trials": f"{self.trials:,}, at {self.points:,} point{'s' * (self.points > 1)}",
            "duration": time,
            "uploads": f"{self.uploads:,}",
            "disk size": f"{self.disk / 1e6:,.1f} MB, before compression",
            "peak voltage": spell(self.peak_voltage, "V"),
            "peak current": spell(self.peak_current, "A"),
            "peak readout": readout,
            "symbol time": " to ".join(dict.fromkeys(ends)),
            "generator": spell(self.generator_rate, "S/s"),
            "digitiser": spell(self.digitiser_rate, "S/s"),
        }
        return "\n".join(f"{name:<14}{value}" for name, value in lines.items())


def forecast(plans: list[Plan], rig: Rig, worst: list[WorstCase]) -> Forecast:
    """Of these plans, by the rig's own figures. It touches no instrument."""

    def playback_alone(request: Request, samples: int) -> Cost:
        return Cost(samples / request.rate, plans[0].digitiser_rate)

    cost, starts = cache(rig.limits.cost or playback_alone), bool(start_method(rig))
    first = cost(plans[0].request, plans[0].request.samples)
    plans = [
        replace(plan, digitiser_rate=cost(plan.request, plan.request.samples).digitiser_rate)
        for plan in plans
    ]
    pilots = 0 if plans[0].bench.digitiser.range else 1
    turns = sum(a.knobs != b.knobs for a, b in itertools.pairwise(plans))
    before = first.setup + (pilots + turns) * first.ranging + _knob_seconds(plans)
    if pilots:
        strongest = replace(plans[0].request, peaks=sweep_peaks(plans).at_outputs(plans[0].bench))
        before += playing_time(cost, strongest, 1, starts)

    def seconds(plan: Plan, inputs: int | None = None) -> float:
        visits = plan.visits(inputs).items()
        return sum(n * playing_time(cost, plan.request, size, starts) for size, n in visits)

    symbol_times = [plan.stimulus.samples_per_symbol / plan.rate for plan in plans]
    uploads = (
        n * math.ceil(size / plan.batch) for plan in plans for size, n in plan.visits().items()
    )
    return Forecast(
        points=len(plans),
        trials=sum(plan.trials() for plan in plans),
        uploads=pilots + sum(uploads),
        seconds=before + sum(map(seconds, plans)),
        most_seconds=before
        + sum(
            seconds(plan, plan.most_inputs if plan.protocol.stop.half_width else None)
            for plan in plans
        ),
        with_transfers=bool(rig.limits.cost),
        disk=sum(plan.disk for plan in plans),
        peak_voltage=max(case.voltage for case in worst),
        peak_current=max(case.current for case in worst),
        peak_readout=max(case.readout or 0 for case in worst) or None,
        symbol_time=min(symbol_times),
        longest_symbol_time=max(symbol_times),
        generator_rate=max(plan.rate for plan in plans),
        digitiser_rate=max(plan.sampling.rate or 0 for plan in plans),
    )


def _knob_seconds(plans: list[Plan]) -> float:
    """Of the knobs that set themselves. An interleaved sweep is gone through once an input."""
    bench, protocol = plans[0].bench, plans[0].protocol
    rounds, held, seconds = protocol.inputs if protocol.interleave else 1, bench.knob_values, 0.0
    for name, table in bench.knobs.items():
        values = [plan.knobs.get(KNOB + name, held[KNOB + name]) for plan in plans]
        seconds += table.seconds(values * rounds)
    return seconds
