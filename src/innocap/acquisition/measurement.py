"""Begin, resume or rehearse a run."""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from innocap import config
from innocap.acquisition.loop import Loop
from innocap.acquisition.operator import Display, ManualKnob, Operator
from innocap.acquisition.plan import Plan, channel_names, coordinates, make_plans, sweep_peaks
from innocap.acquisition.playback import fresh_tags
from innocap.acquisition.safety import peak_current
from innocap.acquisition.stimulus import file_symbols
from innocap.bench import Bench, Rig, Settings, connect
from innocap.config.units import spell
from innocap.errors import StoreError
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
    generator_rate: float
    digitiser_rate: float

    def __str__(self) -> str:
        lines = {
            "trials": f"{self.trials:,}, at {self.points:,} point{'s' * (self.points > 1)}",
            "duration": f"{duration(self.seconds)} of playback, plus transfers",
            "uploads": f"{self.uploads:,}",
            "disk size": f"{self.disk / 1e6:,.1f} MB, before compression",
            "peak voltage": spell(self.peak_voltage, "V"),
            "peak current": spell(self.peak_current, "A"),
            "generator": spell(self.generator_rate, "S/s"),
            "digitiser": spell(self.digitiser_rate, "S/s"),
        }
        return "\n".join(f"{name:<14}{value}" for name, value in lines.items())


def rehearse(protocol: Protocol, bench: Bench, out: Path | None = None) -> Forecast:
    """Make every check of a run, on the instruments too, with no output on and nothing written."""
    coordinates(protocol, bench)
    with connect(bench) as connection:
        plans = _read_back(make_plans(protocol, bench, connection.rig.limits), connection.rig)
    disk, peaks = sum(plan.disk for plan in plans), sweep_peaks(plans)
    if out:
        require_space(out, disk)
    pilot = plans[0]
    return Forecast(
        points=len(plans),
        trials=sum(plan.trials() for plan in plans),
        uploads=1 + sum(plan.uploads for plan in plans),
        seconds=pilot.upload_seconds + sum(plan.uploads * plan.upload_seconds for plan in plans),
        disk=disk,
        peak_voltage=peaks.total,
        peak_current=peak_current(bench, peaks.total),
        generator_rate=max(plan.rate for plan in plans),
        digitiser_rate=max(plan.sampling.rate or 0 for plan in plans),
    )


def measure(
    protocol: Protocol, bench: Bench, out: Path, resume: bool, operator: Operator | None = None
) -> Run:
    """Take a protocol's trials into the store at `out`, or with `resume` those that it lacks.

    Without an `operator`, progress is shown on standard error.
    """
    coordinates(protocol, bench)
    header = _header(protocol, bench)
    # The store is claimed before any instrument is touched, since another run may be using
    # them, and closed only after the outputs are off.
    with ExitStack() as storage:
        operator = operator or Display(storage.enter_context(progress("measuring")))
        writer = None
        if resume and holds_run(out):
            writer = storage.enter_context(RunWriter.resume(out))
            _require_same(writer.run, header)
            for damage in writer.reject_damaged():
                operator.note(f"mending: {damage.message}")
        else:
            require_empty(out)
        with connect(bench) as connection:
            rig = connection.rig
            plans = _read_back(make_plans(protocol, bench, rig.limits), rig)
            points = [(plan.coords, plan.sampling, plan.readout_set) for plan in plans]
            trials, disk = sum(plan.trials() for plan in plans), sum(plan.disk for plan in plans)
            if writer:
                require_space(out, int(disk * (1 - writer.run.committed / trials)))
            else:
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
    return open_run(out)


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
    symbols = file_symbols(protocol)
    return Header(
        channels=names,
        reference=names[0],
        planned=0,
        protocol=protocol.model_dump(mode="json"),
        bench=bench.model_dump(mode="json"),
        instruments={},
        notes="\n".join(filter(None, [protocol.notes, bench.notes])),
        source={} if symbols is None else {"symbols_crc32": zlib.crc32(symbols.tobytes())},
    )


def _require_same(run: Run, header: Header) -> None:
    """A resumed run must be the same measurement: anything else would land in C_i."""
    if not run.header.protocol or not run.header.bench:
        raise StoreError(f"{run.path} holds imported data, so there is no run to resume")

    def settings(header: Header) -> dict[str, Any]:
        protocol = Protocol.model_validate(header.protocol).model_dump(mode="json")
        bench = Bench.model_validate(header.bench).model_dump(mode="json")
        return {
            **config.flatten(protocol, "protocol's "),
            **config.flatten(bench, "bench's "),
            # The file is known by its contents, so that it may be named from another folder.
            "protocol's drive.file": header.source.get("symbols_crc32"),
            "protocol's sweep order": list(protocol["sweep"]),
        }

    then, now = settings(run.header), settings(header)
    changes = [
        f"the {key} was {then.get(key)!r} and is {now.get(key)!r}"
        for key in then | now
        if then.get(key) != now.get(key)
    ]
    if changes:
        raise StoreError(
            f"cannot resume {run.path}: {'; '.join(changes[:4])}. Put it back, or choose another "
            "folder for a new run"
        )
