"""The exact motion of any linear circuit under sources whose samples are held."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import expm

from innocap.bench.circuit import Matrix, Samples, Stretch
from innocap.compiled import compiled
from innocap_sim.table import EDGE, check_length

_MOST_DOUBLINGS = 13


@dataclass(frozen=True, eq=False)
class Linear:
    """x' = a x + b s, and the volts of each of the `nodes` are c x + d s + offsets."""

    nodes: tuple[str, ...]
    a: Matrix
    b: Matrix
    c: Matrix
    d: Matrix
    offsets: Matrix
    _solved: dict[float, tuple[Matrix, Matrix]] = field(default_factory=dict)

    def move(self, stretch: Stretch, state: "tuple[Linear, Matrix] | None") -> "LinearMotion":
        states, samples = len(self.a), stretch.sources.shape[1]
        check_length(samples * max(1, states))
        if stretch.rate not in self._solved:
            self._solved[stretch.rate] = self._solve(1 / stretch.rate)
        advance, weights = self._solved[stretch.rate]
        path = np.zeros((samples + 1, len(advance)))
        path[:-1, states:] = stretch.sources.T
        # The states mix the parts' volts and amperes in a way that a knob changes.
        if state is not None and state[0] is self:
            path[0, :states] = state[1]
        _integrate(advance[:states], path)
        return LinearMotion(self, stretch.rate, weights, path)

    def _solve(self, step: float) -> tuple[Matrix, Matrix]:
        """What moves (x, s) through a step, and each node's weights at even fractions of one."""
        slope = np.hstack([self.a, self.b]) * step
        generator = np.vstack([slope, np.zeros((self.b.shape[1], slope.shape[1]))])
        fastest = np.abs(np.linalg.eigvals(generator)).max()
        doublings = min(_MOST_DOUBLINGS, math.ceil(math.log2(1 + 1000 * fastest)))
        weights, advance = np.hstack([self.c, self.d])[:, None], expm(generator)
        for power in range(-doublings, 0):
            weights = np.hstack([weights, weights @ expm(generator * 2.0**power)])
        return advance, np.hstack([weights, weights[:, :1] @ advance])


@dataclass(frozen=True)
class LinearMotion:
    circuit: Linear
    rate: float
    weights: Matrix
    """(nodes, parts of a sample + 1, states + inputs)."""
    path: Matrix
    """(samples + 1, states + inputs): x and s as each sample begins."""

    @property
    def state(self) -> tuple[Linear, Matrix]:
        return self.circuit, self.path[-1, : len(self.circuit.a)].copy()

    def sample(self, node: str, start: float, interval: float, out: Samples) -> None:
        row = self.circuit.nodes.index(node)
        _sample(self.path, self.weights[row], start * self.rate, interval * self.rate, out)
        out += self.circuit.offsets[row]


@compiled
def _integrate(advance: Matrix, path: Matrix) -> None:
    for k in range(len(path) - 1):
        for i in range(len(advance)):
            total = 1e-100  # keeps a long ring-down out of subnormal numbers, which are slow
            for j in range(path.shape[1]):
                total += advance[i, j] * path[k, j]
            path[k + 1, i] = total


@compiled
def _sample(path: Matrix, weights: Matrix, start: float, stride: float, out: Samples) -> None:
    """`start` and `stride` count samples."""
    parts = len(weights) - 1
    for i in range(len(out)):
        position = max(start + i * stride, 0.0)
        k = min(int(max(position - EDGE, 0.0)), len(path) - 2)
        within = (position - k) * parts
        part = min(int(within), parts - 1)
        before, after = 0.0, 0.0
        for j in range(path.shape[1]):
            before += weights[part, j] * path[k, j]
            after += weights[part + 1, j] * path[k, j]
        out[i] = before + (within - part) * (after - before)
