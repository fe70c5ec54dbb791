"""What a run will take: its time on the bench, its room on the disk, and its peaks."""

import math
from dataclasses import dataclass, replace

from innocap.acquisition.safety import WorstCase
from innocap.acquisition.schedule import Schedule
from innocap.config.units import spell
from innocap.progress import duration


@dataclass(frozen=True)
class Forecast:
    """What a run will take, with no retakes. Of a run that is resumed, what it has still to take.

    Counts are of the inputs that it must take, or of those that `stop.time` alone allows.
    """

    points: int
    trials: int
    uploads: int
    seconds: float
    """From connecting to the last trial's being read."""
    most_seconds: float
    """The same, if the stopping rule adds every input that it may."""
    decided_by: str
    """The key that decides its length, if one does."""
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
            time += f" to {duration(self.most_seconds)}"
        time += ", with transfers" if self.with_transfers else " of playback, plus transfers"
        if self.decided_by:
            time += f"; {self.decided_by} decides"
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


def forecast(schedule: Schedule, worst: list[WorstCase]) -> Forecast:
    """Of a schedule, by the rig's own figures. It touches no instrument."""
    clock, stop = schedule.clock, schedule.plans[0].protocol.stop
    plans = [
        replace(plan, digitiser_rate=clock.cost(plan.request, plan.request.samples).digitiser_rate)
        for plan in schedule.plans
    ]
    jobs = schedule.jobs(schedule.goal)
    uploads = (n * math.ceil(size / plan.batch) for plan, each in jobs for size, n in each.items())
    symbol_times = [plan.stimulus.samples_per_symbol / plan.rate for plan in plans]
    opening = clock.spent - clock.before
    return Forecast(
        points=len(plans),
        trials=schedule.trials_to_come,
        uploads=bool(clock.pilot) + sum(uploads),
        seconds=opening + clock.seconds(jobs),
        most_seconds=opening + clock.seconds(schedule.jobs(schedule.utmost)),
        decided_by="stop.half_width" if stop.half_width else "stop.time" if stop.time else "",
        with_transfers=clock.with_transfers,
        disk=schedule.bytes_to_come(plans),
        peak_voltage=max(case.voltage for case in worst),
        peak_current=max(case.current for case in worst),
        peak_readout=max(case.readout or 0 for case in worst) or None,
        symbol_time=min(symbol_times),
        longest_symbol_time=max(symbol_times),
        generator_rate=max(plan.rate for plan in plans),
        digitiser_rate=max(plan.sampling.rate or 0 for plan in plans),
    )
