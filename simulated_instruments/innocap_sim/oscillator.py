"""The solver of an oscillator (eq. 20, 21) under a source whose samples are held.

One step moves the linear part exactly, then kicks the velocity with the cubic force. A linear
circuit gets no kick, so it is exact at any step. A nonlinear one is accurate to second order,
with each sample cut into as many steps as its largest swing needs.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import expm

from innocap.bench.circuit import Matrix, Samples, Stretch
from innocap.compiled import compiled
from innocap.config.units import spell
from innocap.errors import InputError
from innocap_sim.circuits import Dynamics
from innocap_sim.table import EDGE, check_length

_LARGEST_ANGLE = 0.1  # radians of the fastest oscillation in one step that has a kick
_MOST_CUBIC = 1e6


@dataclass(frozen=True)
class OscillatorMotion:
    """An oscillator's state at every step, from which any instant in between follows."""

    dynamics: Dynamics
    source_resistance: float
    step: float
    """In seconds."""
    source: Samples
    """(steps,) volts, held through each step."""
    states: Samples
    """(steps, 2): x and x' / omega as each step begins, just after its kick."""
    state: tuple[float, float]
    """The same at the end."""

    def sample(self, node: str, start: float, interval: float, out: Samples) -> None:
        weights = np.array([1.0, 0.0, 0.0])
        if node == "in":
            weights = [0.0, 0.0, 1.0] - self.source_resistance * self.dynamics.current()
        rows = (weights @ _propagators(self.dynamics, self.step)).astype(np.float32)
        part = self.step / (len(rows) - 1)
        _sample(self.states, self.source, rows, start / part, interval / part, out)


def move(dynamics: Dynamics, stretch: Stretch, state: tuple[float, float]) -> OscillatorMotion:
    """Drive an oscillator through a stretch, from a state of (x, x' / omega)."""
    cubic, tuning = dynamics.beta / dynamics.alpha, stretch.tuning
    if cubic > 0:
        peak = float(max(stretch.sources.max(), -stretch.sources.min()))
        _check_cubic(cubic, peak * dynamics.alpha_s / dynamics.alpha)
    kicked = cubic != 0 or tuning != (1.0, 1.0)
    stiffness = max(1.0, tuning[0] ** 2, tuning[1] ** 2)
    angle = dynamics.omega / stretch.rate / _LARGEST_ANGLE if kicked else 0.0
    cuts = max(1, math.ceil(angle * math.sqrt(stiffness)))
    while True:
        steps = cuts * stretch.refine
        source, step = stretch.sources[0], 1 / (stretch.rate * steps)
        check_length(steps * len(source))
        if steps > 1:
            source = np.repeat(source, steps)
        states, matrix = np.empty((len(source), 2), np.float32), _propagators(dynamics, step)[-1]
        swing, end = _integrate(matrix, step * dynamics.omega, cubic, tuning, source, state, states)
        if cubic < 0 and -cubic * swing > 4 * stiffness:
            raise InputError(
                f"the simulated circuit escaped its well: with beta = {cubic:.4g} /V^2 nothing "
                f"holds it beyond {spell((-cubic) ** -0.5, 'V')}; lower the drive or the noise, "
                "or bring beta nearer to 0"
            )
        needed = angle * math.sqrt(stiffness + 3 * max(cubic, 0.0) * swing)
        if needed <= cuts:
            return OscillatorMotion(dynamics, stretch.source_resistance, step, source, states, end)
        # Too long a step can blow up, and then its swing says nothing of the true one.
        cuts = math.ceil(min(needed, 4 * cuts))


def _check_cubic(cubic: float, push: float) -> None:
    """Refuse a spring too stiff to follow. `push` is the source's peak times the gain at 0 Hz."""
    if (excess := cubic * push**2) > _MOST_CUBIC:
        raise InputError(
            f"beta = {cubic:.4g} /V^2 times the square of the drive is {excess:.2g}, and the "
            f"simulator's limit is {_MOST_CUBIC:.0g}; lower either. circuit.beta is the paper's "
            "beta divided by its alpha"
        )


@lru_cache(maxsize=8)
def _propagators(dynamics: Dynamics, step: float) -> Matrix:
    """(parts + 1, 3, 3): what moves (x, x' / omega, source) through even fractions of a step.

    They lie so close that a straight line between neighbours is as good as float32.
    """
    generator = np.vstack([dynamics.matrix() * step, np.zeros(3)])
    fastest = max(dynamics.omega, dynamics.delta) * step
    doublings = min(16, math.ceil(math.log2(1 + 1000 * fastest)))
    parts = np.eye(3)[None]
    for power in range(-doublings, 0):
        parts = np.concatenate([parts, parts @ expm(generator * 2.0**power)])
    return np.concatenate([parts, expm(generator)[None]])


@compiled
def _integrate(
    matrix: Matrix,
    angle: float,
    cubic: float,
    tuning: tuple[float, float],
    source: Samples,
    state: tuple[float, float],
    states: Samples,
) -> tuple[float, tuple[float, float]]:
    """Fill `states`, and give the largest x^2 in them and the state after the last step."""
    xx, xv, xs = matrix[0, 0], matrix[0, 1], matrix[0, 2]
    vx, vv, vs = matrix[1, 0], matrix[1, 1], matrix[1, 2]
    tune, slope = tuning[0], (tuning[1] - tuning[0]) / len(source)
    x, v = state
    swing = 0.0
    for k in range(len(source)):
        square = x * x
        if square > swing:
            swing = square
        v -= angle * x * (tune * tune - 1 + cubic * square)
        tune += slope
        states[k, 0], states[k, 1] = x, v
        # The offset keeps a long ring-down out of subnormal numbers, which are slow.
        s = source[k] + 1e-60
        x, v = xx * x + xs * s + xv * v, vx * x + vs * s + vv * v
    return swing, (x, v)


@compiled
def _sample(
    states: Samples, source: Samples, rows: Samples, start: float, stride: float, out: Samples
) -> None:
    """`start` and `stride` count parts of a step, of which there are a power of two."""
    parts = len(rows) - 1
    shift, last = np.uint64(round(math.log2(parts))), len(source) * parts - 1.0
    for i in range(len(out)):
        position = max(start + i * stride, 0.0)
        part = int(min(max(position - EDGE * parts, 0.0), last))
        # Unsigned indices spare numba's test for negative ones.
        k, j = np.uint64(part) >> shift, np.uint64(part & (parts - 1))
        x, v, s, above = states[k, 0], states[k, 1], source[k], j + np.uint64(1)
        before = rows[j, 0] * x + rows[j, 1] * v + rows[j, 2] * s
        after = rows[above, 0] * x + rows[above, 1] * v + rows[above, 2] * s
        out[i] = before + np.float32(position - part) * (after - before)
