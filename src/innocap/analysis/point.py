"""From the trials of each point to all of its results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from statistics import median_low
from typing import TypeAlias

import numpy as np

from innocap.analysis.expected import add_closed_form, add_floor
from innocap.analysis.findings import Finding, examine
from innocap.analysis.result import Cloud, PointResult
from innocap.analysis.scores import score_trials
from innocap.analysis.tally import Tally, chunks, tally_chunk
from innocap.analysis.trials import Trials
from innocap.capacity.arrays import Samples, require_size
from innocap.capacity.crossed import CrossedMoments
from innocap.capacity.geometry import geometry
from innocap.capacity.moments import one_blas_thread
from innocap.capacity.pairing import Fingerprint
from innocap.capacity.sectors import innovation_sectors
from innocap.capacity.split import Split
from innocap.capacity.tasks import Responses, capacities_of, spell_tasks
from innocap.capacity.tasks.regression import unreported
from innocap.capacity.tasks.request import Tasks
from innocap.errors import InputError, StoreError, option

Report: TypeAlias = Callable[[float], object]
"""Takes the fraction done."""

READING = 0.8
"""The part of a point's progress that reading its trials stands for."""
NAMED = 5
"""Damaged trials that a finding names before it counts the rest."""
BLOCK_STEPS, BLOCK_VALUES = 2**17, 2**22
"""The most of single trials that sectors, geometry and the cloud are taken from."""
CLOUD_TRIALS, CLOUD_STEPS, CLOUD_VALUES = 16, 40, 2000


@dataclass(frozen=True)
class Wanted:
    """What to work out beside the split."""

    tasks: Tasks | bool = True
    """Each degree's largest delay; True to pick them from the data; False for none."""
    scores: tuple[str, ...] = ()
    """The names of benchmark tasks."""
    findings: bool = True
    """With the floor and the closed form, which they draw on."""
    noise: bool = True
    """Its cloud and geometry, and its sectors if tasks are wanted."""


def analyze_point(trials: Trials, wanted: Wanted, progress: Report = unreported) -> PointResult:
    """In this process, chunk by chunk."""
    reads = count(1)

    def readout(row: int) -> Samples:
        progress(READING * min(next(reads) / len(trials.counted), 1))
        return trials.readout(row)

    tally, watched = Tally(), replace(trials, readout=readout)
    with one_blas_thread():
        for chunk in chunks(trials):
            tally.merge(tally_chunk(watched, chunk))
    return finish(trials, tally, wanted, lambda part: progress(READING + (1 - READING) * part))


def finish(
    trials: Trials, tally: Tally, wanted: Wanted, progress: Report = unreported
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
        fingerprint=_fingerprint(trials, tally),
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
    if wanted.tasks and (result.split or result.trials == 1):
        _tasks(result, trials, tally, eps, wanted.tasks, progress)
    if wanted.scores:
        _scores(result, trials, wanted.scores)
    if wanted.noise and result.split:
        _noise(result, trials, result.split, sectors=bool(wanted.tasks))
    if wanted.findings:
        _findings(result, trials)
    return result


def _fingerprint(trials: Trials, tally: Tally) -> Fingerprint:
    def symbols(input: int) -> Samples | None:
        with suppress(StoreError):  # The tasks name the damage.
            return trials.symbols(input) if trials.symbols else None
        return None

    return Fingerprint.of(list(trials.inputs), trials.sampling.steps, tally.means.get, symbols)


def _scores(result: PointResult, trials: Trials, tasks: tuple[str, ...]) -> None:
    """All in one pass over the trials, unless one fails and must not stop the others."""
    try:
        result.scores = score_trials(trials, tasks)
    except (InputError, StoreError):
        for task in tasks:
            with _noted(result, f"no score on {task}"):
                result.scores |= score_trials(trials, [task])
    result.notes += dict.fromkeys(note for score in result.scores.values() for note in score.notes)


def _noise(result: PointResult, trials: Trials, split: Split, sectors: bool) -> None:
    unbroken = trials.unbroken()
    inputs, block = _independent_block(unbroken)
    result.cloud = _cloud(trials, block[0], split)
    if sectors:
        with _noted(result, "no sectors"):
            _sectors(result, unbroken, inputs, block)
    with _noted(result, "no geometry"):
        # The inputs of a crossed design share their noise, which would pass for memory.
        result.geometry = geometry(block[:1] if trials.crossed else block, split=split)


def _findings(result: PointResult, trials: Trials) -> None:
    with _noted(result, "no C_ip without floor"):
        add_floor(result, trials)
    if trials.origin.kind == "measured":
        with _noted(result, "no closed form"):
            add_closed_form(result, trials)
    with _noted(result, "no findings"):
        result.diagnosis = examine(trials, result.split, result.floor_c_i, result.theory_c_ip)
        if steady := result.diagnosis.drift_free:
            result.c_i_drift_free, result.c_i_drift_free_interval = steady
        result.findings += result.diagnosis.findings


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


def _tasks(
    result: PointResult,
    trials: Trials,
    tally: Tally,
    eps: float,
    tasks: Tasks | bool,
    progress: Report,
) -> None:
    if trials.symbols is None:
        if result.split is None:
            result.notes.append(f"no tasks: they need the input, and {no_input(trials)}")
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


def no_input(trials: Trials) -> str:
    if trials.origin.kind == "arrays":
        return "it was not given; pass it as u"
    return f"this run does not hold it; import it again with {option('input')}"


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
        f"`innocap verify` lists all damage, and a run with {option('resume', True)} takes "
        "damaged trials again",
    )
