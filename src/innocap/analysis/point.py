"""From the trials of each point to all of its results."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from statistics import median_low
from typing import TypeAlias

import numpy as np

from innocap.analysis.findings import Finding, examine
from innocap.analysis.findings.memory import LeadIns
from innocap.analysis.result import Cloud, PointResult
from innocap.analysis.tally import Tally, chunks, tally_chunk
from innocap.analysis.trials import Origin, Trials
from innocap.capacity.arrays import Array, Samples, require_size
from innocap.capacity.crossed import CrossedMoments
from innocap.capacity.floor import without_floor
from innocap.capacity.geometry import geometry
from innocap.capacity.moments import one_blas_thread
from innocap.capacity.sectors import innovation_sectors
from innocap.capacity.split import Split
from innocap.capacity.tasks import Responses, capacities_of, spell_tasks
from innocap.capacity.tasks.request import checked, require_feasible
from innocap.errors import InputError, StoreError

Report: TypeAlias = Callable[[float], object]
"""Takes the fraction done."""
Wanted: TypeAlias = dict[int, int] | bool
"""Each degree's largest delay; True to pick tasks from the data; False for no tasks or sectors."""

READING = 0.8
"""The part of a point's progress that reading its trials stands for."""
NAMED = 5
"""Damaged trials that a finding names before it counts the rest."""
BLOCK_STEPS, BLOCK_VALUES = 2**17, 2**22
"""The most of single trials that sectors, geometry and the cloud are taken from."""
CLOUD_TRIALS, CLOUD_STEPS, CLOUD_VALUES = 16, 40, 2000


def analyze_runs(
    runs: Mapping[Origin, list[Trials]],
    tasks: Mapping[int, int] | str | bool | None,
    scheduler: str | None,
    progress: Report,
) -> list[PointResult]:
    """The result of every point. A finished run that gives none at all is an error."""
    points = [trials for each in runs.values() for trials in each]
    if tasks is None:
        tasks = True
    elif not isinstance(tasks, bool):
        tasks = checked(tasks)
        for each in filter(None, runs.values()):
            _require_tasks(each[0], tasks)
    if scheduler:
        from innocap.analysis.cluster import run_on_cluster

        results = run_on_cluster(scheduler, points, partial(finish, tasks=tasks), progress)
    else:
        results = []
        for trials in points:
            results.append(
                _analyze(trials, tasks, lambda part: progress((len(results) + part) / len(points)))
            )
    for run in runs:
        own = [result for result in results if result.origin is run]
        if own and run.committed >= run.header.planned and not any(r.rank for r in own):
            reasons = [f.message for f in own[0].findings if f.code == "damaged"] + own[0].notes
            raise InputError(f"no result from {run}: {'; '.join(reasons)}")
    return results


def _require_tasks(trials: Trials, tasks: dict[int, int]) -> None:
    """Refuse what is out of reach before any trial is read."""
    if trials.symbols is None:
        raise InputError(f"tasks need the input, and {_no_input(trials)}")
    with suppress(StoreError):
        if (u := trials.symbols(min(trials.inputs))) is not None:
            require_feasible(tasks, u.reshape(len(u), -1))


def _analyze(trials: Trials, tasks: Wanted, progress: Report) -> PointResult:
    """In this process, chunk by chunk."""
    reads = count(1)

    def readout(row: int) -> Samples:
        progress(READING * min(next(reads) / len(trials.counted), 1))
        return trials.readout(row)

    tally, watched = Tally(), replace(trials, readout=readout)
    with one_blas_thread():
        for chunk in chunks(trials):
            tally.merge(tally_chunk(watched, chunk))
    return finish(trials, tally, tasks, lambda part: progress(READING + (1 - READING) * part))


def finish(
    trials: Trials, tally: Tally, tasks: Wanted, progress: Report | None = None
) -> PointResult:
    """The tally is spent: its sums are let go once they are split, since they can be large."""
    for _ in tally.read(trials.finite_readout, trials.rows("floor") + trials.rows("lead_in")):
        pass  # Any damage is noted, so that what follows can trust these records too.
    trials = trials.without(tally.damage)
    result = PointResult(
        origin=trials.origin,
        index=trials.index,
        coords=trials.coords,
        sampling=trials.sampling,
        features=tuple(feature.name for feature in trials.features),
        taps=trials.taps,
        cutoff=trials.cutoff,
        settings=trials.settings,
        symbol_time=trials.sampling.symbol_time,
        inputs=len(trials.inputs),
        trials=max((sum(map(len, groups)) for groups in trials.inputs.values()), default=0),
        total_trials=len(trials.counted),
        notes=list(trials.notes),
    )
    if tally.damage:
        result.findings.append(_damaged(list(tally.damage.values())))
    if not trials.inputs:
        return result
    with _noted(result, "no split"):
        _split(result, tally)
    eps, tally.moments = tally.moments.eps if tally.moments else 0.0, None
    with _noted(result, "no C_ip without floor"):
        _floor(result, trials)
    if trials.origin.kind == "measured":
        with _noted(result, "no closed form"):
            _closed_form(result, trials)
    if tasks and (result.split or result.trials == 1):
        _tasks(result, trials, tally, eps, tasks, progress)
    if split := result.split:
        unbroken = trials.unbroken()
        inputs, block = _independent_block(unbroken)
        result.cloud = _cloud(trials, block[0], split)
        if tasks:
            with _noted(result, "no sectors"):
                _sectors(result, unbroken, inputs, block)
        with _noted(result, "no geometry"):
            # The inputs of a crossed design share their noise, which would pass for memory.
            result.geometry = geometry(block[:1] if trials.crossed else block, split=split)
    with _noted(result, "no findings"):
        result.diagnosis = examine(trials, result.split, result.floor_c_i, result.theory_c_ip)
        if steady := result.diagnosis.drift_free:
            result.c_i_drift_free, result.c_i_drift_free_interval = steady
        result.findings += result.diagnosis.findings
    return result


@contextmanager
def _noted(result: PointResult, what: str) -> Iterator[None]:
    """A part that these data cannot give becomes a note, and the other parts go on."""
    try:
        yield
    except (InputError, StoreError) as error:
        result.notes.append(f"{what}: {error}")


def _split(result: PointResult, tally: Tally) -> None:
    require_size(result.inputs * result.sampling.steps, len(result.features))
    if isinstance(tally.moments, CrossedMoments):
        result.split, result.crossed = tally.moments.results()
    else:
        result.split = tally.split()
    if not (split := result.split):
        result.notes.append(
            "one trial cannot be split into C_ip and C_i, so it gives task capacities only"
        )
        return
    result.rank, result.c_ip, result.c_i = split.rank, split.c_ip, split.c_i
    result.c_ip_interval, result.c_i_interval = split.c_ip_interval, split.c_i_interval
    result.steps_needed = split.steps_needed


def _floor(result: PointResult, trials: Trials) -> None:
    """The floor is taken under drive where it can be: at rest, rounding hides some of it."""
    if not (silent := trials.controls("floor")):
        return
    result.floor = result.silent_floor = _covariance(silent)
    if not (split := result.split):
        return
    lead_ins, own = LeadIns.of(trials), None
    driven = lead_ins.noise() if lead_ins else None
    if driven is not None and _is_floor(floor := _covariance([driven]), result.floor, trials):
        with suppress(InputError):  # They are noisier than the trials themselves.
            own, result.floor = without_floor(split, [driven]), floor
    result.floor_c_i = split.share(result.floor)
    own = own or without_floor(split, silent)
    result.c_ip_without_floor, result.resolved_rank = own.c_ip, own.resolved_rank
    result.c_ip_without_floor_interval = own.c_ip_interval
    if own.resolved_rank < split.rank:
        result.notes.append(
            "C_ip without floor counts only the directions that rise above the floor (the resolved "
            "rank), so it is a lower bound on the circuit's own"
        )


def _is_floor(driven: Array, silent: Array, trials: Trials) -> bool:
    """Drive adds no more than rounding to a floor. Far more is drift between the lead-ins.

    With one clock they may also round alike, and then show less than silence does.
    """
    scaling = trials.records[trials.rows("floor")[0]].scaling
    volts_per_code = np.array([scaling[row][1] for row in trials.channels.values()])
    least = np.diag(silent).mean()
    return bool(least < np.diag(driven).mean() < 2 * (least + np.mean(volts_per_code**2) / 12))


def _covariance(records: list[Samples]) -> Array:
    return np.asarray(np.mean([np.atleast_2d(np.cov(x, rowvar=False)) for x in records], axis=0))


def _closed_form(result: PointResult, trials: Trials) -> None:
    """What the protocol and the bench lead one to expect, for the readout as it was selected."""
    from pydantic import ValidationError

    from innocap.bench import Bench
    from innocap.protocol import KNOB, Protocol
    from innocap.theory import bench_model

    header, sampling = trials.origin.header, trials.sampling
    try:
        protocol = Protocol.model_validate(header.protocol).at(trials.coords)
        bench = Bench.model_validate(header.bench)
    except ValidationError:
        raise InputError("the stored protocol or bench is from another version") from None
    result.temperature = temperature = protocol.noise.temperature
    if gain := bench.network.measured_noise_gain:
        result.measured_temperature = temperature * (gain / bench.network.noise_gain) ** 2
    knobs = {key: value for key, value in trials.coords.items() if key.startswith(KNOB)}
    with suppress(InputError):  # A knob that the circuit's description lacks, or too many taps.
        result.model = bench_model(
            protocol,
            bench.changed(knobs) if bench.circuit else bench,
            sampling.symbol_time,
            sampling.samples_per_symbol,
            result.floor,
            taps=trials.taps,
            cutoff=trials.cutoff,
            channels=[row - 1 for row in trials.channels.values()],  # Row 0 is the reference.
            exact_only=True,
        )
    if result.model:
        result.theory_c_ip = float(result.model.c_ip(temperature))


def _tasks(
    result: PointResult,
    trials: Trials,
    tally: Tally,
    eps: float,
    tasks: Wanted,
    progress: Report | None,
) -> None:
    if trials.symbols is None:
        if result.split is None:
            result.notes.append(f"no tasks: they need the input, and {_no_input(trials)}")
        return
    responses = Responses()
    for input, mean in tally.means.items():
        with _noted(result, "left out of the tasks"):
            if not responses.full and (u := trials.symbols(input)) is not None:
                kept = None if trials.kept is None else trials.kept[: len(mean)]
                u = u[: len(mean) if kept is None else kept[-1] + 1]
                responses.add(mean, u, len(trials.independent(input)), eps, kept)
    if not responses.means:
        return
    if isinstance(tasks, dict):
        result.tasks = capacities_of(responses, result.split, tasks, progress)
    else:
        with _noted(result, "no tasks"):
            result.tasks = capacities_of(responses, result.split, None, progress)
    if result.tasks:
        result.rank = result.tasks.rank
        if result.tasks.lower_bound:
            result.notes.append(
                "the task total is a lower bound on the input capacity: it reaches only the tasks "
                f"{spell_tasks(result.tasks.tasks)} (degree:largest delay)"
            )
        if sum(map(len, responses.means)) < (steps := result.inputs * result.sampling.steps):
            result.notes.append(
                f"task capacities come from a sample: {result.tasks.steps:,} of the "
                f"{steps:,} steps of input, from the start of the run"
            )


def _no_input(trials: Trials) -> str:
    if trials.origin.kind == "arrays":
        return "it was not given; pass it as u"
    return "this run does not hold it; import it again with --input"


def _independent_block(trials: Trials) -> tuple[list[int], Samples]:
    """The first inputs with the usual number of trials, as (inputs, trials, steps, features)."""
    rows = {i: each for i in trials.inputs if len(each := trials.independent(i)) > 1}
    most = min(BLOCK_STEPS, BLOCK_VALUES // len(trials.features))
    steps = min(trials.sampling.steps, most // 4)
    repeats = min(median_low(map(len, rows.values())), most // steps)
    inputs = [i for i, each in rows.items() if len(each) >= repeats][: most // (repeats * steps)]
    # A copy of the first steps lets go of the rest.
    heads = [[trials.readout(row)[:steps].copy() for row in rows[i][:repeats]] for i in inputs]
    return inputs, np.array(heads)


def _sectors(result: PointResult, trials: Trials, inputs: list[int], block: Samples) -> None:
    if trials.symbols is None:
        return
    u = [each[: block.shape[2]] for i in inputs if (each := trials.symbols(i)) is not None]
    result.sectors = innovation_sectors(block, u, split=result.split)
    result.sector_steps = used = block[..., 0].size
    if used < sum(len(trials.independent(i)) for i in trials.inputs) * result.sampling.steps:
        result.notes.append(
            f"the sectors' shares of C_i come from a sample: {used:,} of the "
            f"{result.total_trials * result.sampling.steps:,} steps of all trials"
        )


def _cloud(trials: Trials, x: Samples, split: Split) -> Cloud:
    """From the (trials, steps, features) of one input."""
    order = np.argsort(-np.diag(split.signal + split.noise)).tolist()
    liveliest = trials.features[order[0]]
    columns = sorted(order[:2])
    if liveliest.part:
        place = liveliest.channel, liveliest.tap
        columns = [i for i, f in enumerate(trials.features) if (f.channel, f.tap) == place]
    x = x[:CLOUD_TRIALS, :, columns].astype(float)
    # Taking off the mean of so few trials has taken some of the noise too.
    residuals = ((x - x.mean(axis=0)) * np.sqrt(len(x) / (len(x) - 1))).reshape(-1, len(columns))
    spread = residuals[:: len(residuals) // CLOUD_VALUES + 1]
    return Cloud(columns, bool(liveliest.part), x[:, :CLOUD_STEPS].copy(), spread.copy())


def _damaged(messages: list[str]) -> Finding:
    named = [message.partition(";")[0] for message in messages[:NAMED]]
    more = [f"and {len(messages) - NAMED:,} more"] if len(messages) > NAMED else []
    return Finding(
        "damaged",
        f"left out of these results: {'; '.join(named + more)}",
        len(messages),
        "`innocap verify` lists all damage, and `innocap run --resume` takes damaged trials again",
    )
