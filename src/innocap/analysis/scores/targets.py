"""What a readout is asked to compute: a benchmark task by its name, or a target of the user's."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from innocap.analysis.trials import Trials
from innocap.capacity.arrays import Array, arranged, require_finite
from innocap.capacity.tasks.basis import Basis
from innocap.errors import InputError, option
from innocap.signals.equalisation import message
from innocap.signals.filters import lowpass_span

Series: TypeAlias = Callable[[int], Array]
"""Gives the (steps, columns) of an input."""

NAME = re.compile(
    r"(?P<kind>narma2|narma10|narma10-tanh|channel|parity(?=[1-9])|delay(?=\d))"
    r"(?P<number>(?<=y)\d{1,7})?(\+(?P<lag>\d{1,7}))?(@(?P<drive>\d{1,4}))?"
)
TARGET_AXES = ("input", "step", "target")
NARMA_START = 39
"""Steps in which NARMA forgets the values that it was started from."""
DIVERGED = 2.0
"""NARMA-10 runs away from about 1.1, and does not come back from here."""
USUAL_RANGES = ((0.0, 0.5), (-1.0, 1.0), (0.0, 1.0))
LAW_SAMPLE = 2**16
"""The symbols on which the input's law is tested."""
CHANNEL_DELAY = 2


@dataclass(frozen=True)
class Target:
    """One or more series to be computed from the readout."""

    names: list[str]
    values: Series
    """With a column for each name."""
    start: int = 0
    """The first step of an input at which they are known."""
    notes: Sequence[str] = ()


def task_names(tasks: str | Sequence[str]) -> list[str]:
    """The names of benchmark tasks, checked. Commas may part them."""
    texts = tasks if isinstance(tasks, list | tuple) else [tasks]
    names = [name.strip() for text in texts for name in str(text).split(",")]
    for name in names:
        _parsed(name)
    return list(dict.fromkeys(names))


def law_for(name: str) -> str | None:
    """The `drive.law` that a task needs; None if any will do."""
    return {"parity": "binary", "channel": "channel", "delay": None}.get(
        _parsed(name)[0], "uniform"
    )


def is_named(task: object) -> bool:
    """Whether the task is a name or a list of names."""
    items = task if isinstance(task, list | tuple) else [task]
    return all(isinstance(item, str) for item in items)


def targets_of(task: Any, trials: Trials) -> list[Target]:
    """From names, an array, a function of the symbols, or a dict of arrays and functions."""
    if is_named(task):
        targets = [_benchmark(name, trials) for name in task_names(task)]
    elif isinstance(task, Mapping):
        targets = [_own(str(name), each, trials) for name, each in task.items()]
    else:
        targets = [_own("target", task, trials)]
    if not targets:
        raise InputError("the list of tasks is empty; give at least one")
    return targets


def symbols_of(trials: Trials, input: int) -> Array:
    """An input's (steps, drives)."""
    if trials.symbols is None or (u := trials.symbols(input)) is None:
        remedy = f"this run lacks input {input}; import it again with {option('input')}"
        if trials.origin.kind == "arrays":
            remedy = "it was not given; pass it as u"
        raise InputError(f"the task needs the input, and {remedy}")
    return np.asarray(u, float).reshape(len(u), -1)


def played_steps(trials: Trials) -> int:
    """The steps of each input, with any that were left out of the readout."""
    if trials.kept is None:
        return trials.sampling.steps
    if trials.symbols is None:
        return int(trials.kept[-1]) + 1
    return len(symbols_of(trials, min(trials.inputs)))


def _parsed(name: str) -> tuple[str, int, int, int]:
    """A name's kind of task, its order or delay, the steps until its answer, and its drive."""
    if not (parts := NAME.fullmatch(name.lower().replace("narma-", "narma"))):
        raise InputError(
            f"there is no task {name!r}; choose narma2, narma10, narma10-tanh, channel, a parity "
            "such as parity3 or a delay such as delay5, or give a target of your own"
        )
    number, lag, drive = (int(parts[key] or 0) for key in ("number", "lag", "drive"))
    return parts["kind"], number, lag, drive


def _benchmark(name: str, trials: Trials) -> Target:
    kind, number, lag, drive = _parsed(name)
    drives = symbols_of(trials, min(trials.inputs)).shape[1]
    if drive >= drives:
        raise InputError(f"{name} needs drive {drive}, and the last drive is {drives - 1}")

    def symbols(input: int) -> Array:
        return symbols_of(trials, input)[:, drive : drive + 1]

    values: Series = symbols
    start, notes = 0, []
    if kind == "delay":
        lag += number
    elif kind == "channel":
        values, lag = partial(_message, trials, symbols), lag + CHANNEL_DELAY
    elif kind == "parity":
        values, start = (
            partial(_parity, symbols, _middle(name, symbols, trials), number),
            number - 1,
        )
    else:
        low, high = _uniform_range(name, symbols, trials)
        values, start = partial(_narma, kind, symbols, low, high), NARMA_START
        if (low, high) != USUAL_RANGES[0]:
            notes.append(
                f"for NARMA the input was rescaled from [{low:.4g}, {high:.4g}] to [0, 0.5]"
            )
    task, at, which = name.partition("@")
    if drives > 1 and not at:
        notes.append(f"{name} is a task of the first drive; {name}@1 is that of the second")
    if kind != "delay" and "+" not in name and (late := _filter_steps(trials)) > lag:
        notes.append(
            f"the I/Q filter delays the readout, which may hide the latest symbols that {name} "
            f"needs; {task}+{late - lag}{at}{which} waits for them"
        )
    return Target([name], lambda i: np.roll(values(i), lag, axis=0), start + lag, notes)


def _filter_steps(trials: Trials) -> int:
    """The steps by which the I/Q filter delays the readout, to the nearest."""
    time = trials.sampling.symbol_time
    return round(lowpass_span(trials.cutoff) / 2 / time) if trials.cutoff and time else 0


def _survey(symbols: Series, trials: Trials) -> tuple[Array, float, float]:
    """The first symbols of the inputs that differ, and the least and greatest of all."""
    distinct: dict[bytes, Array] = {}
    low, high = math.inf, -math.inf
    for u in map(symbols, trials.inputs):
        low, high = min(low, float(u.min())), max(high, float(u.max()))
        if len(distinct) * len(u) < LAW_SAMPLE:
            distinct[u[:LAW_SAMPLE].tobytes()] = u[:LAW_SAMPLE, 0]
    if not 0 < high - low < math.inf:
        raise InputError(
            f"the input runs from {low:zg} to {high:zg}; pass the symbols that were played"
        )
    return np.concatenate(list(distinct.values())), low, high


def _is_binary(sample: Array, low: float, high: float) -> bool:
    """Levels that were read back from a recording may scatter a little."""
    return bool((np.minimum(sample - low, high - sample) < 0.15 * (high - low)).all())


def _middle(name: str, symbols: Series, trials: Trials) -> float:
    """Between the two levels of a binary input. Any other input is refused."""
    sample, low, high = _survey(symbols, trials)
    if not _is_binary(sample, low, high):
        raise InputError(
            f"{name} needs a binary input, and this one takes more than two levels; measure with "
            'drive.law = "binary", or give a target of your own'
        )
    return low / 2 + high / 2


def _uniform_range(name: str, symbols: Series, trials: Trials) -> tuple[float, float]:
    """The ends of an independent uniform input. Any other input is refused."""
    sample, low, high = _survey(symbols, trials)
    places = (np.sort(sample) - low) / (high - low)
    # Kolmogorov's distance, with some room for a converter's levels.
    distance = np.abs(places - np.linspace(0, 1, len(sample))).max()
    if distance > 0.02 + 2.4 / math.sqrt(len(sample)):
        found = "binary" if _is_binary(sample, low, high) else "not uniform"
    elif not Basis.fit(sample[:, None], 2).independent():
        found = "not independent from step to step"
    else:
        # A sample falls short of its law's ends by about one part in its length.
        slack = 15 * (high - low) / len(sample)
        usual = (r for r in USUAL_RANGES if 0 <= low - r[0] < slack and 0 <= r[1] - high < slack)
        return next(usual, (low, high))
    raise InputError(
        f"{name} needs an independent, uniform input, and this one is {found}; measure with "
        'drive.law = "uniform", or give a target of your own'
    )


def _narma(kind: str, symbols: Series, low: float, high: float, input: int) -> Array:
    u = ((symbols(input)[:, 0] - low) / (high - low) / 2).tolist()
    y = _narma2(u) if kind == "narma2" else _narma10(u, squashed=kind == "narma10-tanh")
    if len(y) < len(u):
        raise InputError(
            f"NARMA-10 diverges at step {len(y):,} of input {input}, as it does on one input "
            "in 25 of 10,000 steps, whatever the circuit; score narma10-tanh, which is bounded "
            f"but is another task, or choose other inputs with {option('inputs')}"
        )
    return np.array(y)[:, None]


def _narma2(u: list[float]) -> list[float]:
    """For each u[t], y[t + 1]."""
    y = [0.235] * 2
    for now in u:
        y.append(0.4 * y[-1] * (1 + y[-2]) + 0.6 * now**3 + 0.1)
    return y[2:]


def _narma10(u: list[float], squashed: bool) -> list[float]:
    """For each u[t], y[t + 1], up to the step at which it diverges."""
    y = [0.38] * 10
    total = sum(y)
    for now, earlier in zip(u, [0.25] * 9 + u, strict=False):
        new = y[-1] * (0.3 + 0.05 * total) + 1.5 * earlier * now + 0.1
        if squashed:
            new = math.tanh(new)
        if new > DIVERGED:
            break
        total += new - y[-10]
        y.append(new)
    return y[10:]


def _parity(symbols: Series, middle: float, order: int, input: int) -> Array:
    """The product of the last `order` symbols, as 1 or -1."""
    seen = np.cumsum((symbols(input) < middle).astype(int), axis=0)
    seen[order:] -= seen[:-order]
    return np.asarray(1.0 - 2 * (seen % 2))


def _message(trials: Trials, symbols: Series, input: int) -> Array:
    """What was sent as each symbol was received."""
    u = symbols(input)
    if trials.setting("drive.law") == "channel":
        seed, count = (int(trials.setting(key)) for key in ("seed", "symbols"))
        sent = message(seed, input, count)[-len(u) :]  # A slower filter leaves out the first steps.
        if len(sent) == len(u) and np.corrcoef(sent, u[:, 0])[0, 1] > 0.5:
            return sent[:, None]
    raise InputError(
        'the task channel needs a run with drive.law = "channel", such as one of the protocol '
        "channel-equalisation; for other data, give the message as a target of your own"
    )


def _own(name: str, task: Any, trials: Trials) -> Target:
    inputs, steps = sorted(trials.inputs), played_steps(trials)
    values: Series
    if callable(task):
        values = partial(_computed, task, trials)
    else:
        values = dict(zip(inputs, _shaped(task, len(inputs), steps), strict=True)).__getitem__
    count = values(inputs[0]).shape[1]
    return Target([name] if count == 1 else [f"{name} {i}" for i in range(count)], values)


def _computed(function: Callable[[Array], Any], trials: Trials, input: int) -> Array:
    u = symbols_of(trials, input).copy()
    return np.asarray(_shaped(function(u if u.shape[1] > 1 else u[:, 0]), 1, len(u))[0])


def _shaped(target: Any, inputs: int, steps: int) -> Array:
    """A user's target as (inputs, steps, targets)."""
    array = arranged(target, TARGET_AXES, "the target")
    by_input = array.shape[:2] == (inputs, steps) and array.ndim <= 3
    end_to_end = array.shape[:1] == (inputs * steps,) and array.ndim <= 2
    if not (by_input or end_to_end):
        wanted = f"{(inputs, steps)} or {(inputs * steps,)}" if inputs > 1 else (steps,)
        raise InputError(
            f"the target has shape {array.shape}, and it must be {wanted}, or that with a last "
            "axis of targets: one value for each step of each input"
        )
    if array.dtype.kind == "c":
        raise InputError("the target is complex; give its real and imaginary parts as two targets")
    array = array.reshape(inputs, steps, -1)
    require_finite(array, "the target", TARGET_AXES)
    return array.astype(np.float64, copy=False)
