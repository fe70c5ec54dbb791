"""Begin, resume or rehearse a run."""

import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from innocap.acquisition.awake import awake
from innocap.acquisition.clock import Clock
from innocap.acquisition.convergence import step_note
from innocap.acquisition.experiment import Experiment
from innocap.acquisition.forecast import Forecast, forecast
from innocap.acquisition.loop import Loop
from innocap.acquisition.operator import Display, ManualKnob, Operator
from innocap.acquisition.plan import Plan, channel_names, plan_points, readout_set, sweep_peaks
from innocap.acquisition.playback import fresh_tags
from innocap.acquisition.resume import allowed_changes, amendment, replaying, require_same_draws
from innocap.acquisition.safety import WorstCase, check_peaks
from innocap.acquisition.schedule import Schedule
from innocap.acquisition.stimulus import draw_checksums
from innocap.acquisition.widths import require_measurable
from innocap.bench import Bench, Limits, Rig, Settings, connect
from innocap.bench.endings import Suspended
from innocap.capacity.arrays import MOST_FEATURES, least_steps
from innocap.errors import InputError, StoreError
from innocap.progress import progress
from innocap.protocol import Protocol, require_trials
from innocap.store import Header, Run, RunWriter, holds_run, open_run, require_empty, require_space


def rehearse(
    protocol: Protocol, bench: Bench, out: Path | None = None, resume: bool = False
) -> Forecast:
    """Check and size a run, or with `resume` the rest of the one at `out`. Nothing is written.

    Real instruments may be in use, so they are only asked for their limits.
    """
    experiment = _checked(protocol, bench)
    run = open_run(out) if resume and out and holds_run(out) else None
    if run:
        allowed_changes(run, _header(experiment), experiment.from_file)
    with connect(bench.as_read_only()) as connection:
        rig = connection.rig
        plans = _plans(experiment, rig, run)
        if connection.simulator:
            plans = _read_back(plans, rig)
        worst = _check_limits(plans, rig.limits)
        schedule = Schedule(plans, Clock(plans, rig, run, began=None), run)
        if run and protocol.stop.adds_inputs:
            schedule.look(run, plans, note=lambda message: None)
        expected = forecast(schedule, worst)
    if out:
        require_space(out, expected.disk)
    return expected


def measure(
    protocol: Protocol, bench: Bench, out: Path, resume: bool, operator: Operator | None = None
) -> Run:
    """Take a protocol's trials into the store at `out`, or with `resume` those that it lacks.

    Without an `operator`, progress is shown on standard error.
    """
    experiment = _checked(protocol, bench)
    with awake(), progress("measuring") as report:
        while True:
            try:
                _measure(experiment, out, resume, operator or Display(report))
                return open_run(out)
            except Suspended:
                resume = True


def _measure(experiment: Experiment, out: Path, resume: bool, operator: Operator) -> None:
    protocol, bench, header = experiment.protocol, experiment.bench, _header(experiment)
    # The store is claimed before any instrument is touched, and closed after the outputs are off.
    with ExitStack() as storage:
        writer, held, changes = None, None, {}
        if resume and holds_run(out):
            writer = storage.enter_context(RunWriter.resume(out))
            changes = allowed_changes(writer.run, header, experiment.from_file)
            for damage in writer.reject_damaged():
                operator.note(f"mending: {damage.message}")
            require_same_draws(held := writer.run, protocol)
        else:
            require_empty(out)
        began = time.monotonic()
        with connect(bench, turn_knobs=False) as connection:
            rig = connection.rig
            plans = _read_back(_plans(experiment, rig, held), rig)
            _check_limits(plans, rig.limits)
            points = [
                (plan.coords, plan.sampling, readout_set(plan.protocol, bench)) for plan in plans
            ]
            clock = Clock(plans, rig, held, began)
            schedule = Schedule(plans, clock, held)
            require_space(out, schedule.bytes_to_come(plans))
            if not writer:
                if note := step_note(plans):
                    operator.note(note)
                    header = replace(header, notes=f"{header.notes}\n{note}".strip())
                header = replace(header, planned=schedule.planned, instruments=rig.describe())
                writer = storage.enter_context(RunWriter.create(out, header))
            for point in points[len(writer.run.points) :]:
                writer.add_point(*point)
            keys = bench.knob_values | plans[0].knobs
            knobs = {key: connection.knob(key) or ManualKnob(operator, key) for key in keys}
            tags = _tags(protocol, bench, writer.run)
            worker = storage.enter_context(ThreadPoolExecutor(1, "innocap-store"))
            loop = Loop(schedule, rig, knobs, tags, writer, worker, operator)
            loop.review()
            rounds = schedule.rounds(writer.run, operator.note)
            first = list(islice(rounds, 1))
            if held and not first and held.committed >= held.header.planned:
                operator.note("these settings ask for nothing more, so the run stays as it is")
                return
            if held:
                writer.add_resumption(rig.describe(), changes, amendment(held, header))
            storage.callback(_save_account, writer, schedule, clock)
            try:
                loop.run(chain(first, rounds))
            finally:
                clock.stop()


def _save_account(writer: RunWriter, schedule: Schedule, clock: Clock) -> None:
    """No trial depends on this, and a full disk must not hide the error that names the trial."""
    with suppress(StoreError):
        writer.set_planned(schedule.planned, clock.spent)


def _checked(protocol: Protocol, bench: Bench) -> Experiment:
    """Refuse, before any instrument is touched, what no instrument could help."""
    experiment = Experiment.of(protocol, bench)
    require_trials(sum(own.inputs * own.trials_per_input for _, own in experiment.points))
    for _, own in experiment.points:
        steps, features = own.inputs * own.symbols, len(readout_set(own, bench).features)
        gives = f"the readout channels and taps give {features:,} features"
        if features > MOST_FEATURES:
            raise InputError(f"{gives}, and the limit is {MOST_FEATURES:,}; use fewer of either")
        if steps < least_steps(features):
            raise InputError(
                f"{gives}, which need {least_steps(features):,} steps or more, and inputs x "
                f"symbols is {steps:,}; raise symbols or inputs, or lower taps"
            )
    require_measurable(experiment)
    return experiment


def _plans(experiment: Experiment, rig: Rig, held: Run | None) -> list[Plan]:
    """Those of a run that is `held` in part keep its rates and its symbols."""
    if not held:
        return plan_points(experiment, rig.limits)
    begun = [point.sampling for point in held.points]
    return replaying(plan_points(experiment, rig.limits, begun), held)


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


def _header(experiment: Experiment) -> Header:
    protocol, bench = experiment.protocol, experiment.bench
    names = channel_names(bench)
    source = draw_checksums()
    if experiment.from_file is not None:
        source["symbols_crc32"] = zlib.crc32(experiment.from_file.tobytes())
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
