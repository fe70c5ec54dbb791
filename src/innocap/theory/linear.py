"""A linear circuit's capacities at any temperature (eq. 10 to 13, proposition III.1).

Time is cut into a grid of cells on which every source is constant, so that the circuit is
discretised exactly. A readout is a weighted sum of the outputs at the cells' ends; walking the
weights back through the circuit gives what each cell adds to it. What came before the first
symbol that the readout sees directly is summed by a discrete Lyapunov equation.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from innocap.capacity.arrays import Array, whitener
from innocap.errors import InputError
from innocap.mask import node_cutoff
from innocap.signals.filters import lowpass, lowpass_span
from innocap.signals.waveform import noise_rms, symbol_shape

if TYPE_CHECKING:
    from innocap.bench import Bench
    from innocap.protocol import Protocol

# The I/Q filter's integral becomes a sum, over this many cells a period of the fastest signal.
_CELLS_PER_CYCLE = 32
_FINE_SAMPLES = 256  # in a carrier cycle, where the generator's own are not given
_MOST_WEIGHTS = 20_000_000
_SYMBOL_VARIANCE = {"uniform": 1 / 3, "gaussian": 1.0, "binary": 1.0}
_ZERO_GAMMA = 1e-10


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The readout covariance S + F + T N0. Each is (features, features), in readout units."""

    signal: Array
    """S, which the input explains."""
    noise: Array
    """N0, the noise at a temperature of 1."""
    floor: Array
    """F, the noise that does not follow the temperature."""

    def covariance(self, temperature: float) -> Array:
        if not 0 <= temperature < np.inf:
            raise InputError(f"a temperature must be finite and 0 or more, not {temperature}")
        return self.signal + self.floor + temperature * self.noise

    def gamma(self, temperature: float) -> Array:
        """The predictable fraction of each direction, largest first (eq. 14); one per rank."""
        return self._fractions(self.signal, temperature).clip(0, 1)

    def rank(self, temperature: float) -> int:
        return len(self.gamma(temperature))

    def c_ip(self, temperature: ArrayLike) -> Array:
        """Eq. 12, at one temperature or an array of them."""
        return _at_each(temperature, lambda t: self.gamma(t).sum())

    def c_i(self, temperature: ArrayLike) -> Array:
        """Eq. 12, at one temperature or an array of them. It includes the floor's share."""
        return _at_each(temperature, lambda t: (1 - self.gamma(t)).sum())

    def share(self, covariance: Array, temperature: ArrayLike) -> Array:
        """Tr(covariance Sigma^+): the capacity of a part, such as F or one degree's part of S."""
        return _at_each(temperature, lambda t: self._fractions(covariance, t).sum())

    def _fractions(self, covariance: Array, temperature: float) -> Array:
        weights = whitener(self.covariance(temperature), np.zeros(len(self.signal)), 0.0)
        return np.asarray(np.linalg.eigvalsh(weights.T @ covariance @ weights)[::-1], float)

    @property
    def eigenvalues(self) -> Array:
        """The finite lambdas of eq. 13, rising: with no floor, C_ip = sum 1 / (1 + T lambda).

        They come from the pencil (S, S + T N0), which stays regular when S is singular.
        """
        signal, noise = np.trace(self.signal), np.trace(self.noise)
        balance = signal / noise if signal and noise else 1.0
        gamma = LinearModel(self.signal, self.noise, 0 * self.floor).gamma(balance)
        return np.asarray((1 / gamma[gamma > _ZERO_GAMMA] - 1) / balance)


def _at_each(temperature: ArrayLike, value: Callable[[float], float]) -> Array:
    """`value` at each temperature, in their shape; a NumPy float for a single one."""
    values: Array = np.vectorize(value, otypes=[float])(temperature)[()]
    return values


def linear_model(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike,
    *,
    symbol_time: float,
    drive_rms: float,
    density: float,
    b_noise: ArrayLike | None = None,
    noise_per_symbol: int | None = None,
    taps: int | None = None,
    mask: Sequence[float] = (1.0,),
    cycles: int = 0,
    cutoff: float | None = None,
    samples_per_symbol: int | None = None,
    floor: ArrayLike | None = None,
) -> LinearModel:
    """The closed form for x' = a x + b drive + b_noise noise, read as c x (eq. 10), in SI units.

    a is (states, states), c is (channels, states), and b and b_noise (by default b) are (states,)
    or have a column for each independent source.

    The drive is independent symbols of rms `drive_rms`, held for `symbol_time`, in whose equal
    parts they are multiplied by the values of `mask`. With `cycles` above 0 they ride on a carrier
    of that many cycles a symbol, played as `samples_per_symbol` held samples (by default, finely),
    and the readout is I and Q through a low-pass at `cutoff` (by default, as in a protocol). The
    noise has the one-sided `density` at a temperature of 1; it is white, or held as
    `noise_per_symbol` values a symbol. By default there is one of the `taps` for each node.

    `floor` is the digitiser's covariance F, or the variance that it adds to every feature.
    """
    a, c = np.atleast_2d(np.asarray(a, float), np.asarray(c, float))
    drive, noisy = (_columns(each) for each in (b, b if b_noise is None else b_noise))
    _check_circuit(a, drive, noisy, c)
    if not np.isfinite([drive_rms, density]).all():
        raise InputError(f"drive_rms and density must be finite, not {drive_rms} and {density}")
    if cutoff and not cycles:
        raise InputError("a cutoff needs a carrier; give cycles, or leave it out")
    carrier = cycles / _positive("symbol_time", symbol_time)
    if np.ndim(mask) != 1 or not len(mask) or not np.isfinite(mask).all():
        raise InputError(f"mask must be a list of finite numbers, not {mask!r}")
    samples = nodes = len(mask)
    if cycles:
        cycles = _count("cycles", cycles)
        cutoff = _positive("cutoff", cutoff or node_cutoff(carrier, symbol_time, nodes))
        fine = nodes * math.ceil(_FINE_SAMPLES * cycles / nodes)
        samples = _count("samples_per_symbol", samples_per_symbol or fine)
        if samples % nodes:
            raise InputError(f"samples_per_symbol must be a multiple of the mask's {nodes} nodes")
    readout = _Taps(symbol_time, nodes if taps is None else _count("taps", taps), cycles, cutoff)
    shape = drive_rms * symbol_shape(samples, cycles, mask)
    signal = _held_covariance(a, drive, c, readout, shape)
    if noise_per_symbol is None:
        noise = _white_covariance(a, noisy, c, readout) * density**2 / 2
    else:
        values = _count("noise_per_symbol", noise_per_symbol)
        rms = noise_rms(density, 1.0, symbol_time / values)
        noise = _held_covariance(a, noisy, c, readout, np.array([rms]), values)
    return LinearModel(signal, noise, floor_matrix(floor, len(signal)))


def bench_model(
    protocol: "Protocol",
    bench: "Bench",
    symbol_time: float | None = None,
    samples_per_symbol: int | None = None,
    floor: ArrayLike | None = None,
    *,
    taps: int | None = None,
    cutoff: float | None = None,
    channels: Sequence[int] | None = None,
    exact_only: bool = False,
) -> LinearModel | None:
    """The closed form for one point of a run, from the symbol time and samples as read back.

    `taps` and `cutoff` replace the protocol's, and `channels` picks places in digitiser.readout.
    Temperatures are the protocol's; the noise is scaled by the gain that `innocap tune` measured.
    A nonlinear circuit is taken for a small signal, unless `exact_only`. There is no closed form,
    and the result is None, when the bench describes no circuit or the symbols may be dependent.
    """
    network, drive = bench.network, protocol.drive
    if bench.circuit is None or drive.file or drive.law not in _SYMBOL_VARIANCE:
        return None
    circuit = bench.circuit.linear(network.source_resistance)
    if circuit is None or (exact_only and not circuit.exact):
        return None
    places = channels or range(len(bench.digitiser.readout))
    rows = [bench.circuit.output_read_by(place) for place in places]
    c, d = circuit.outputs
    if d[rows].any():
        return None  # Eq. 10 has no path from the source straight to the readout.
    noise_error = (network.measured_noise_gain or network.noise_gain) / network.noise_gain
    return linear_model(
        circuit.a,
        circuit.b[:, : len(bench.drives)],
        c[rows],
        b_noise=circuit.b[:, 0],
        symbol_time=symbol_time or drive.symbol_time,
        drive_rms=drive.amplitude * np.sqrt(_SYMBOL_VARIANCE[drive.law]),
        density=protocol.noise.density * noise_error,
        noise_per_symbol=protocol.noise_values(samples_per_symbol),
        taps=taps or protocol.taps,
        mask=protocol.mask,
        cycles=drive.cycles,
        cutoff=cutoff or protocol.cutoff,
        samples_per_symbol=samples_per_symbol,
        floor=floor,
    )


@dataclass(frozen=True)
class _Taps:
    """The instants that are read, (j + 1) / taps into a symbol; I and Q there (eq. 22, 23)."""

    symbol_time: float
    taps: int
    cycles: int
    """Carrier cycles in a symbol; 0 for a plain readout."""
    cutoff: float | None
    """Of the I/Q low-pass, in Hz."""


def _held_covariance(
    a: Array, b: Array, c: Array, readout: _Taps, samples: Array, values: int = 1
) -> Array:
    """Covariance (features, features) of the readout of x' = a x + b v, y = c x.

    Each column of b has its own source. It takes `values` independent values of variance 1 in a
    symbol, and plays each as the held `samples` times that value.
    """
    grid = _Grid(a, c, readout, values * len(samples))
    states = len(a)
    block = np.zeros((states + b.shape[1],) * 2)
    block[:states] = np.hstack([a, b]) * grid.cell
    kick = linalg.expm(block)[:states, states:]
    cells = np.repeat(samples, grid.cells // (values * len(samples)))

    def spread(sensitivity: Array) -> Array:
        rows = len(sensitivity)
        response = cells @ (sensitivity @ kick).reshape(rows, -1, len(cells), b.shape[1])
        return np.asarray(np.tensordot(response, response, ([1, 2], [1, 2])))

    earlier = linalg.solve_discrete_lyapunov(grid.symbol_step, spread(grid.to_symbol_end))
    return np.asarray(spread(grid.sensitivity) + grid.to_start @ earlier @ grid.to_start.T)


def _white_covariance(a: Array, b: Array, c: Array, readout: _Taps) -> Array:
    """As `_held_covariance`, for white sources of two-sided density 1 per hertz."""
    grid = _Grid(a, c, readout, 1)
    steady = linalg.solve_continuous_lyapunov(a, -b @ b.T)
    gained = steady - grid.step @ steady @ grid.step.T
    within = np.tensordot(grid.sensitivity @ gained, grid.sensitivity, ([1, 2], [1, 2]))
    return np.asarray(within + grid.to_start @ steady @ grid.to_start.T)


class _Grid:
    """How the readout depends on the state at the end of each cell of the symbols that it sees."""

    def __init__(self, a: Array, c: Array, readout: _Taps, holds: int) -> None:
        self.cells = _cells_per_symbol(a, readout, holds)
        self.cell = readout.symbol_time / self.cells
        span = lowpass_span(readout.cutoff) if readout.cutoff else 0
        count = self.cells * (1 + math.ceil(span / readout.symbol_time))
        if (size := count * readout.taps * c.size) > _MOST_WEIGHTS:
            raise InputError(
                f"the closed form needs {size:,} weights here and the limit is {_MOST_WEIGHTS:,}; "
                "use fewer taps, a higher cutoff, or taps that divide the noise values in a symbol"
            )
        self.step = linalg.expm(a * self.cell)
        powers = _powers(self.step, count)
        self.symbol_step = powers[self.cells - 1] @ self.step
        self.to_symbol_end = powers[self.cells - 1 :: -1].swapaxes(0, 1)

        # Weights run back in time from the symbol's end, so that the walk is a convolution.
        weights = np.fft.rfft(_weights(readout, self.cells, count), 2 * count)
        outputs = np.fft.rfft((c @ powers).swapaxes(0, 1), 2 * count, axis=1)
        walked = np.fft.irfft(outputs[:, None] * weights[:, :, None], axis=2)
        self.sensitivity: Array = walked[:, :, count - 1 :: -1].reshape(-1, count, len(a))
        self.to_start: Array = self.sensitivity[:, 0] @ self.step


def _cells_per_symbol(a: Array, readout: _Taps, holds: int) -> int:
    if not readout.cutoff:
        return math.lcm(holds, readout.taps)
    ringing = np.abs(linalg.eigvals(a).imag).max() / (2 * np.pi)
    periods = max(readout.cycles, max(ringing, readout.cutoff) * readout.symbol_time)
    return holds * math.ceil(_CELLS_PER_CYCLE * periods / holds)


def _weights(readout: _Taps, cells: int, count: int) -> Array:
    """(features of one channel, count): entry k weighs the output k cells before the end."""
    back = np.arange(count)
    taps = cells * np.arange(readout.taps - 1, -1, -1)[:, None] / readout.taps
    if not readout.cutoff:
        return np.asarray(back == taps, float)
    cell = readout.symbol_time / cells
    weights = 2 * cell * lowpass((back - taps) * cell, readout.cutoff)
    phase = 2 * np.pi * readout.cycles * back / cells
    return np.stack([weights * np.cos(phase), weights * np.sin(phase)], 1).reshape(-1, count)


def _powers(matrix: Array, count: int) -> Array:
    """matrix^0 to matrix^(count - 1), by doubling, which holds at critical damping too."""
    powers = np.eye(len(matrix))[None]
    while len(powers) < count:
        powers = np.concatenate([powers, powers[: count - len(powers)] @ (powers[-1] @ matrix)])
    return powers


def _columns(b: ArrayLike) -> Array:
    matrix = np.atleast_1d(np.asarray(b, float))
    return matrix.reshape(len(matrix), -1)


def _check_circuit(a: Array, drive: Array, noisy: Array, c: Array) -> None:
    states = len(a)
    if a.shape != (states, states) or {len(drive), len(noisy), c.shape[-1]} != {states}:
        raise InputError(
            f"a is {a.shape}, b {drive.shape}, b_noise {noisy.shape} and c {c.shape}; "
            "a must be square, with a row of b and a column of c for each state"
        )
    if not all(np.isfinite(matrix).all() for matrix in (a, drive, noisy, c)):
        raise InputError("the circuit's matrices hold NaN or infinity")
    if (growth := np.linalg.eigvals(a).real.max()) >= 0:
        raise InputError(
            f"the circuit has no steady state: an eigenvalue of a has real part {growth:g} per "
            "second, and all must be negative"
        )


def _positive(name: str, value: float) -> float:
    if not 0 < value < np.inf:
        raise InputError(f"{name} must be above 0 and finite, not {value}")
    return value


def _count(name: str, value: int) -> int:
    if _positive(name, value) != int(value):
        raise InputError(f"{name} must be a whole number, not {value}")
    return int(value)


def floor_matrix(floor: ArrayLike | None, features: int) -> Array:
    """F as a (features, features) matrix, from one, from a variance or from None."""
    matrix = np.asarray(0.0 if floor is None else floor, float)
    if matrix.ndim == 0:
        matrix = matrix * np.eye(features)
    if matrix.shape != (features, features) or not (np.diag(matrix) >= 0).all():
        raise InputError(
            f"floor must be a variance or a ({features}, {features}) covariance, one row a feature"
        )
    return matrix
