"""Begin, resume or rehearse a run."""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from innocap.acquisition.awake import awake
from innocap.acquisition.convergence import step_note
from innocap.acquisition.forecast import Forecast, forecast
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
from innocap.errors import InputError
from innocap.progress import progress
from innocap.protocol import Protocol, require_trials
from innocap.store import Header, Run, RunWriter, holds_run, open_run, require_empty, require_space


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
        expected = forecast(plans, rig, _check_limits(plans, rig.limits))
    if out:
        require_space(out, expected.disk)
    return expected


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
        with connect(bench, turn_knobs=False) as connection:
            rig = connection.rig
            begun = [point.sampling for point in writer.run.points] if writer else []
            plans = _read_back(make_plans(protocol, bench, rig.limits, begun), rig)
            _check_limits(plans, rig.limits)
            points = [
                (plan.coords, plan.sampling, readout_set(plan.protocol, bench)) for plan in plans
            ]
            trials, disk = sum(plan.trials() for plan in plans), sum(plan.disk for plan in plans)
            if writer:
                require_space(out, int(disk * (1 - writer.run.committed / trials)))
                plans = replaying(plans, writer.run)
                may_grow = any(plan.protocol.stop.half_width for plan in plans)
                if writer.run.committed < writer.run.header.planned or may_grow:
                    writer.add_resumption(rig.describe(), changes)
            else:
                if note := step_note(plans):
                    operator.note(note)
                    header = replace(header, notes=f"{header.notes}\n{note}".strip())
                header = replace(header, planned=trials, instruments=rig.describe())
                writer = storage.enter_context(RunWriter.create(out, header, disk))
            for point in points[len(writer.run.points) :]:
                writer.add_point(*point)
            keys = bench.knob_values | plans[0].knobs
            knobs = {key: connection.knob(key) or ManualKnob(operator, key) for key in keys}
            tags = _tags(protocol, bench, writer.run)
            worker = storage.enter_context(ThreadPoolExecutor(1, "innocap-store"))
            Loop(plans, rig, knobs, tags, writer, worker, operator).run()


def _check_protocol(protocol: Protocol, bench: Bench) -> None:
    """Refuse, before any instrument is touched, what no instrument could help."""
    points = [protocol.at(coords) for coords in coordinates(protocol, bench)]
    require_trials(sum(own.inputs * own.trials_per_input for own in points))
    sizes = {(own.inputs * own.symbols, len(readout_set(own, bench).features)) for own in points}
    try:
        for steps, features in sizes:
            require_size(steps, features)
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
    text = protocol.model_dump_json(exclude_defaults=True)
    return fresh_tags(zlib.crc32(f"{text} {records}".encode()))


def _header(protocol: Protocol, bench: Bench) -> Header:
    names = channel_names(bench)
    source = draw_checksums()
    if (symbols := file_symbols(protocol, len(bench.drives))) is not None:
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
