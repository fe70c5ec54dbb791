"""Compile the user's equations, and follow them with Runge-Kutta steps of the fourth order.

Sources and noise are held through each step. Each sample is cut into as many steps as bring an
embedded estimate of the error within the tolerance.
"""

import inspect
import math
import re
import zlib
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError

from innocap.bench.circuit import Matrix, Samples, Stretch
from innocap.errors import InputError
from innocap_sim.equations import Equations
from innocap_sim.table import EDGE, check_length

_ARGUMENTS = ("x", "s", "past", "noise", "p")
_TOLERANCE = 2e-5
"""Of a step's mean error, over each state's mean size. A rare jump then costs few steps."""
_MOST_CUTS = 4096
_jit = numba.njit(nogil=True, error_model="numpy")


@dataclass(frozen=True)
class History:
    """Where a stretch left off."""

    states: Matrix
    """(steps, states), as far back as the delay reaches. The last row is the present."""
    step: float
    seed: int


@dataclass(frozen=True)
class Solution:
    circuit: Equations
    stretch: Stretch
    state: History
    arguments: tuple[Any, ...]
    """Those of the compiled `integrate`, whose path it has filled."""

    def sample(self, node: str, start: float, interval: float, out: Samples) -> None:
        declared, sources = self.circuit.declared, self.stretch.sources
        if node in declared.outputs:
            _, sample, _ = _compiled(self.circuit.text, self.circuit.file)
            sample(*self.arguments, declared.outputs.index(node), start, interval, out)
            return
        places = (start + interval * np.arange(len(out))) * self.stretch.rate - EDGE
        out[:] = sources[declared.inputs.index(node)].take(places.astype(int), mode="clip")


def solve(circuit: Equations, stretch: Stretch, past: History | None) -> Solution:
    declared = circuit.declared
    integrate, _, parameters = _compiled(circuit.text, circuit.file)
    values = declared.parameters | circuit.knobs
    delay, samples = values.get("delay", 0.0), stretch.sources.shape[1]
    if delay < 0:
        raise InputError(f"delay = {delay:g} in {circuit.file} must be 0 s or more")
    past = past or History(np.array([list(declared.states.values())]), 1.0, 0)
    # The waveform is mixed in so that a resumed run, or another seed, meets other noise.
    seed = zlib.crc32(stretch.sources.tobytes(), past.seed)
    sources = np.ascontiguousarray(stretch.sources.T, float)
    # What is read from the past must lie behind the step that is being taken.
    cuts = math.ceil(3 / (delay * stretch.rate)) if delay else 1
    while cuts <= _MOST_CUTS:
        steps = cuts * stretch.refine
        step = 1 / (stretch.rate * steps)
        lead = math.ceil(delay / step) + 2
        check_length((lead + steps * samples) * len(declared.states))
        path = np.empty((lead + steps * samples + 1, len(declared.states)))
        ago = np.arange(1 - len(past.states), 1) * past.step
        for column, earlier in zip(path.T, past.states.T, strict=True):
            column[: lead + 1] = np.interp(np.arange(-lead, 1) * step, ago, earlier)
        noise = np.random.default_rng(seed).normal(
            0, step**-0.5, (steps * samples, declared.noises)
        )
        arguments = (path, sources, noise, parameters(**values), steps, step, delay / step)
        error = integrate(*arguments) * stretch.refine**4
        if error <= _TOLERANCE:
            return Solution(
                circuit, stretch, History(path[-lead - 1 :].copy(), step, seed), arguments
            )
        cuts = math.ceil(cuts * min(1.2 * (error / _TOLERANCE) ** 0.25, 4))
    raise InputError(
        f"the equations in {circuit.file} cannot be followed in {_MOST_CUTS} steps a sample: they "
        "run away, jump, or hold a time far shorter than a sample; check them and the drive"
    )


@lru_cache(maxsize=8)
def _compiled(text: str, file: str) -> tuple[Callable[..., float], Callable[..., None], Any]:
    """Run the file, and give the compiled `integrate` and `sample` and the type of `p`."""
    declared = Equations(kind="python", file=file, text=text).declared
    parameters = namedtuple("parameters", declared.parameters)  # type: ignore[misc]
    names: dict[str, Any] = {"__name__": "circuit"}
    try:
        exec(compile(text, file, "exec"), names)
    except Exception as error:
        raise InputError(f"{file} failed with {error!r}; correct it") from error
    x = np.array(list(declared.states.values()))
    p = parameters(**declared.parameters)
    s, noise = np.zeros(len(declared.inputs)), np.zeros(declared.noises)
    trial = dict(zip(_ARGUMENTS, [x, s, x, noise, p], strict=True))
    for name, count in [("derivative", len(x)), ("readout", len(declared.outputs))]:
        _try_out(names.get(name), name, count, trial, file)
    if "past" in inspect.signature(names["derivative"]).parameters and "delay" not in p._fields:
        raise InputError(f'{file} uses past, so PARAMETERS needs a "delay" in seconds')
    for name, function in list(names.items()):
        if inspect.isfunction(function) and function.__globals__ is names:
            names[name] = _jit(function)
    derivative, readout = (_with_all_arguments(names[name]) for name in ("derivative", "readout"))
    integrate, sample = _kernels(derivative, readout, len(x))
    arguments = (np.tile(x, (4, 1)), s[None], noise[None], p, 1, 1e-9, 0.0)
    try:
        integrate(*arguments)
        sample(*arguments, 0, 0.0, 1.0, np.empty(1, np.float32))
    except NumbaError as error:
        reason = " ".join(re.sub(r"\x1b\[\d+m|Failed in nopython.*", "", str(error)).split())
        raise InputError(
            f"{file} does not compile: {reason[:300]}. Use only arithmetic, math and NumPy, and "
            "return a tuple of floats, with 0.0 for 0"
        ) from error
    return integrate, sample, parameters


def _try_out(function: Any, name: str, count: int, trial: dict[str, Any], file: str) -> None:
    """Call it once as plain Python, which finds the mistakes that compiled code would not."""
    wanted = inspect.signature(function).parameters if inspect.isfunction(function) else None
    if wanted is None or wanted.keys() - trial.keys():
        raise InputError(f"{file} must define {name}, taking any of {', '.join(_ARGUMENTS)}")
    try:
        with np.errstate(all="ignore"):
            result = function(*(trial[argument] for argument in wanted))
    except Exception as error:
        raise InputError(f"{name} in {file} failed with {error!r}; correct it") from error
    if np.shape(result) != (count,):
        each = "STATES" if name == "derivative" else "OUTPUTS"
        raise InputError(
            f"{name} in {file} must return a tuple of {count}, one for each of {each}; "
            "a tuple of one is written (value,)"
        )


def _with_all_arguments(function: Any) -> Any:
    wanted = ", ".join(inspect.signature(function.py_func).parameters)
    return _jit(eval(f"lambda {', '.join(_ARGUMENTS)}: function({wanted})", {"function": function}))


def _kernels(derivative: Any, readout: Any, states: int) -> tuple[Any, Any]:
    """The two loops, compiled around the user's functions."""

    @_jit  # type: ignore[untyped-decorator]
    def recall(path: Matrix, place: float, lag: float, x: Matrix, past: Matrix) -> None:
        """Fill `past` with the states `lag` steps before `place`, by a cubic through four."""
        k = int(place - lag)
        t = place - lag - k
        for i in range(states):
            if lag == 0:
                past[i] = x[i]
                continue
            outer = (path[k - 1, i] * (t - 2) - path[k + 2, i] * (t + 1)) * t * (1 - t) / 6
            inner = (path[k, i] * (1 - t) + path[k + 1, i] * t) * (t + 1) * (2 - t) / 2
            past[i] = outer + inner

    @_jit  # type: ignore[untyped-decorator]
    def advance(
        path: Matrix, k: int, s: Matrix, noise: Matrix, p: Any, step: float, share: float,
        lag: float, x: Matrix, past: Matrix, slopes: Matrix,
    ) -> None:  # fmt: skip
        """Fill `x` and `past` for `share` of a step after row k, and `slopes` with five stages."""
        for stage in range(5):
            part = share * (0.0, 0.5, 0.5, 1.0, 1.0)[stage]
            for i in range(states):
                slope = slopes[stage - 1, i] if stage else 0.0
                if stage == 4:
                    slope = (slopes[0, i] + 2 * (slopes[1, i] + slopes[2, i]) + slope) / 6
                x[i] = path[k, i] + part * step * slope
            recall(path, k + part, lag, x, past)
            found = derivative(x, s, past, noise, p)
            for i in range(states):
                slopes[stage, i] = found[i]

    @_jit  # type: ignore[untyped-decorator]
    def integrate(
        path: Matrix, sources: Matrix, noise: Matrix, p: Any, steps: int, step: float, lag: float
    ) -> float:
        """Fill the path after its lead, and give the worst state's relative error."""
        x, past, slopes = np.zeros(states), np.zeros(states), np.zeros((5, states))
        errors, sizes = np.zeros(states), np.full(states, 1e-100)
        lead = len(path) - len(noise) - 1
        for n in range(len(noise)):
            advance(
                path, lead + n, sources[n // steps], noise[n], p, step, 1.0, lag, x, past, slopes
            )
            for i in range(states):
                if not math.isfinite(x[i]):
                    return math.inf
                path[lead + n + 1, i] = x[i] + 1e-200  # Subnormal numbers are slow.
                errors[i] += abs(slopes[4, i] - slopes[3, i]) * step / 6
                sizes[i] += abs(x[i])
        worst = 0.0
        for i in range(states):
            worst = max(worst, errors[i] / sizes[i])
        return worst

    @_jit  # type: ignore[untyped-decorator]
    def sample(
        path: Matrix, sources: Matrix, noise: Matrix, p: Any, steps: int, step: float, lag: float,
        output: int, start: float, interval: float, out: Samples,
    ) -> None:  # fmt: skip
        x, past, slopes = np.zeros(states), np.zeros(states), np.zeros((5, states))
        lead = len(path) - len(noise) - 1
        for i in range(len(out)):
            place = max(start + i * interval, 0.0) / step
            n = min(int(max(place - EDGE * steps, 0.0)), len(noise) - 1)
            s = sources[n // steps]
            advance(path, lead + n, s, noise[n], p, step, place - n, lag, x, past, slopes)
            out[i] = readout(x, s, past, noise[n], p)[output]

    return integrate, sample
