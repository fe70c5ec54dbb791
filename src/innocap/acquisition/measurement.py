"""Begin, resume or rehearse a run."""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from innocap.acquisition.awake import awake
from innocap.acquisition.convergence import step_note
from innocap.acquisition.loop import Loop
from innocap.acquisition.operator import Display, ManualKnob, Operator
from innocap.acquisition.plan import (
    Plan,
    channel_names,
    coordinates,
    make_plans,
    readout_set,
    sweep_peaks,
)
from innocap.acquisition.playback import fresh_tags
from innocap.acquisition.resume import harmless_changes, replaying, require_same_draws
from innocap.acquisition.safety import WorstCase, check_peaks
from innocap.acquisition.stimulus import draw_checksums, file_symbols
from innocap.bench import Bench, Limits, Rig, Settings, connect
from innocap.bench.endings import Suspended
from innocap.capacity.arrays import require_size
from innocap.config.units import spell
from innocap.errors import InputError
from innocap.progress import duration, progress
from innocap.protocol import Protocol
from innocap.store import Header, Run, RunWriter, holds_run, open_run, require_empty, require_space


@dataclass(frozen=True)
class Forecast:
    """What a run will take, before retakes and the stopping rule."""

    points: int
    trials: int
    uploads: int
    seconds: float
    """Of playback; transfers add to it."""
    disk: int
    """Bytes, before compression."""
    peak_voltage: float
    peak_current: float
    peak_readout: float | None
    """The most that resonance can build on a readout; None without a [circuit]."""
    generator_rate: float
    digitiser_rate: float

    def __str__(self) -> str:
        readout = "unknown without a [circuit] table"
        if self.peak_readout:
            readout = f"{spell(self.peak_readout, 'V')}, the most that resonance can build"
        lines = {
            "trials": f"{self.trials:,}, at {self.points:,} point{'s' * (self.points > 1)}",
            "duration": f"{duration(self.seconds)} of playback, plus transfers",
            "uploads": f"{self.uploads:,}",
            "disk size": f"{self.disk / 1e6:,.1f} MB, before compression",
            "peak voltage": spell(self.peak_voltage, "V"),
            "peak current": spell(self.peak_current, "A"),
            "peak readout": readout,
            "generator": spell(self.generator_rate, "S/s"),
            "digitiser": spell(self.digitiser_rate, "S/s"),
        }
        return "\n".join(f"{name:<14}{value}" for name, value in lines.items())


def rehearse(protocol: Protocol, bench: Bench, out: Path | None = None) -> Forecast:
    """Check and size a run, with nothing written.

    Real instruments may be in use, so they are only asked for their limits.
    """
    _check_protocol(protocol, bench)
    with connect(bench.as_read_only()) as connection:
        rig = connection.rig
        plans = make_plans(protocol, bench, rig.limits)
        if connection.simulator:
            plans = _read_back(plans, rig)
        worst = _check_limits(plans, rig.limits)
    disk = sum(plan.disk for plan in plans)
    if out:
        require_space(out, disk)
    pilot = plans[0]
    return Forecast(
        points=len(plans),
        trials=sum(plan.trials() for plan in plans),
        uploads=1 + sum(plan.uploads for plan in plans),
        seconds=pilot.upload_seconds + sum(plan.uploads * plan.upload_seconds for plan in plans),
        disk=disk,
        peak_voltage=max(case.voltage for case in worst),
        peak_current=max(case.current for case in worst),
        peak_readout=max(case.readout or 0 for case in worst) or None,
        generator_rate=max(plan.rate for plan in plans),
        digitiser_rate=max(plan.sampling.rate or 0 for plan in plans),
    )


def measure(
    protocol: Protocol, bench: Bench, out: Path, resume: bool, operator: Operator | None = None
) -> Run:
    """Take a protocol's trials into the store at `out`, or with `resume` those that it lacks.

    Without an `operator`, progress is shown on standard error.
    """
    _check_protocol(protocol, bench)
    with awake(), progress("measuring") as report:
        while True:
            try:
                _measure(protocol, bench, out, resume, operator or Display(report))
                return open_run(out)
            except Suspended:
                resume = True


def _measure(protocol: Protocol, bench: Bench, out: Path, resume: bool, operator: Operator) -> None:
    header = _header(protocol, bench)
    # The store is claimed before any instrument is touched, and closed after the outputs are off.
    with ExitStack() as storage:
        writer, changes = None, {}
        if resume and holds_run(out):
            writer = storage.enter_context(RunWriter.resume(out))
            changes = harmless_changes(writer.run, header)
            for damage in writer.reject_damaged():
                operator.note(f"mending: {damage.message}")
            require_same_draws(writer.run, protocol)
        else:
            require_empty(out)
        with connect(bench) as connection:
            rig = connection.rig
            plans = _read_back(make_plans(protocol, bench, rig.limits), rig)
            _check_limits(plans, rig.limits)
            points = [
                (plan.coords, plan.sampling, readout_set(plan.protocol, bench)) for plan in plans
            ]
            trials, disk = sum(plan.trials() for plan in plans), sum(plan.disk for plan in plans)
            if writer:
                require_space(out, int(disk * (1 - writer.run.committed / trials)))
                plans = replaying(plans, writer.run)
                if writer.run.committed < writer.run.header.planned or protocol.stop.half_width:
                    writer.add_resumption(rig.describe(), changes)
            else:
                if note := step_note(plans):
                    operator.note(note)
                    header = replace(header, notes=f"{header.notes}\n{note}".strip())
                header = replace(header, planned=trials, instruments=rig.describe())
                writer = storage.enter_context(RunWriter.create(out, header, disk))
            for point in points[len(writer.run.points) :]:
                writer.add_point(*point)
            knobs = {
                key: connection.knob(key) or ManualKnob(operator, key) for key in plans[0].knobs
            }
            tags = _tags(protocol, bench, writer.run)
            worker = storage.enter_context(ThreadPoolExecutor(1, "innocap-store"))
            Loop(plans, rig, knobs, tags, writer, worker, operator).run()


def _check_protocol(protocol: Protocol, bench: Bench) -> None:
    """Refuse, before any instrument is touched, what no instrument could help."""
    coordinates(protocol, bench)
    features = len(readout_set(protocol, bench).features)
    try:
        require_size(protocol.inputs * protocol.symbols, features)
    except InputError as error:
        cause = str(error).partition(";")[0]
        raise InputError(
            f"this run could not be analysed: {cause}. Steps are inputs x symbols, and features "
            "are readout channels x taps, twice over with a carrier"
        ) from None


def _check_limits(plans: list[Plan], limits: Limits) -> list[WorstCase]:
    """Hold the sweep's peaks to the limits, at each setting of the knobs."""
    peaks = sweep_peaks(plans)
    benches = {tuple(plan.knobs.values()): plan.bench for plan in plans}
    return [check_peaks(bench, limits, peaks) for bench in benches.values()]


def _read_back(plans: list[Plan], rig: Rig) -> list[Plan]:
    """The plans at the rates that the instruments report, once configured for each."""
    peaks = sweep_peaks(plans)
    reported: dict[object, Settings] = {}
    for plan in plans:
        if plan.layout not in reported:
            player = plan.player(rig, peaks)
            reported[plan.layout] = player.configure(player.first_ranges())
    return [plan.read_back(reported[plan.layout]) for plan in plans]


def _tags(protocol: Protocol, bench: Bench, run: Run) -> Iterator[int]:
    """A real scope may still hold a record of the same protocol, so its tags are random.

    Those of a simulation repeat, but differ from any other protocol's and from those before a
    resume.
    """
    if not bench.simulation:
        return fresh_tags()
    records = sum(len(point.records) for point in run.points)
    return fresh_tags(zlib.crc32(f"{protocol.model_dump_json()} {records}".encode()))


def _header(protocol: Protocol, bench: Bench) -> Header:
    names = channel_names(bench)
    source = draw_checksums()
    if (symbols := file_symbols(protocol)) is not None:
        source["symbols_crc32"] = zlib.crc32(symbols.tobytes())
    return Header(
        channels=names,
        reference=names[0],
        planned=0,
        protocol=protocol.model_dump(mode="json"),
        bench=bench.model_dump(mode="json"),
        instruments={},
        notes="\n".join(filter(None, [protocol.notes, bench.notes])),
        source=source,
    )
