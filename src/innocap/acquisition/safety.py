"""The limits that every waveform must pass before it is uploaded."""

from dataclasses import dataclass
from functools import lru_cache

from innocap.bench import Bench, Limits
from innocap.bench.circuit import Circuit
from innocap.config.units import spell
from innocap.errors import InputError

_REMEDY = "lower drive.amplitude, drive.offset, noise.density, noise.temperature or noise.rate"
_FULL_SWING = 2.0
"""A step from -V to +V drives 2 V / R into a capacitor, the most that a series RLC can draw."""
_ROOM_FOR_ROUNDING = 0.998
"""An amplitude of four digits is rounded up by 0.1 % at most."""


@dataclass(frozen=True)
class Peaks:
    """The largest volts of any drive (offset included) and the noise, at the circuit's source."""

    drive: float
    noise: float = 0.0

    @property
    def total(self) -> float:
        return self.drive + self.noise

    @property
    def mark(self) -> float:
        """The sync marks' height: enough to stand out on a range that must hold the total."""
        return max(self.drive, self.total / 2)

    def at_outputs(self, bench: Bench) -> tuple[float, ...]:
        """Open-circuit volts at each of `Bench.outputs`."""
        others = [self.drive] * (len(bench.drives) - 1)
        summed_in = bench.generator.noise is None
        peaks = [self.total, *others] if summed_in else [self.mark, *others, self.noise]
        return tuple(peak / gain for peak, gain in zip(peaks, bench.output_gains, strict=True))


@dataclass(frozen=True)
class WorstCase:
    """The most that any waveform within some peaks can do to the circuit."""

    voltage: float
    """At any of its sources."""
    current: float
    """Into any of its inputs."""
    readout: float | None
    """Volts, by the linear part of the circuit; None if the bench does not describe one."""


def worst_case(bench: Bench, limits: Limits, peaks: Peaks) -> WorstCase:
    gains = bench.output_gains
    gains[-1] *= _noise_excess(bench)
    # An output may play its whole amplitude, rounded up, though never while the other plays.
    alone = [limits.reach(v) * gain for v, gain in zip(peaks.at_outputs(bench), gains, strict=True)]
    volts = max(peaks.drive + peaks.noise * _noise_excess(bench), *alone)
    amperes, readout = _per_volt(bench)
    return WorstCase(volts, volts * amperes, None if readout is None else volts * readout)


def _noise_excess(bench: Bench) -> float:
    """How much stronger than nominal the noise output's path was measured to be."""
    network = bench.network
    if bench.generator.noise is None or not network.measured_noise_gain:
        return 1.0
    return max(1.0, network.measured_noise_gain / network.noise_gain)


def _per_volt(bench: Bench) -> tuple[float, float | None]:
    """The most amperes, and the most volts on the readout, for sources that peak at 1 V."""
    network = bench.network
    steady = 1 / (network.source_resistance + network.load_resistance)
    if bench.circuit and (gains := _peak_gains(bench.circuit, network.source_resistance)):
        return max(gains[0], steady), gains[1]
    # Through a passive circuit, another drive can draw as much from an input as its own does.
    return _FULL_SWING * steady * len(bench.drives), None


@lru_cache(maxsize=256)
def _peak_gains(circuit: Circuit, source_resistance: float) -> tuple[float, float] | None:
    if not (linear := circuit.linear(source_resistance)):
        return None
    amperes, volts = linear.peak_gain(linear.currents), linear.peak_gain(linear.outputs)
    return float(amperes.max()), float(volts.max())


def _ceilings(bench: Bench, limits: Limits) -> dict[str, float]:
    """The most source volts that each limit allows, by how to get past it."""
    amperes, readout = _per_volt(bench)
    voltage, current = bench.limits.voltage, bench.limits.current
    remedy = "raise it if the circuit allows, check network.load_resistance"
    if readout is None:
        remedy += ", describe the [circuit]"
    ceilings = {
        f"limits.voltage is {spell(voltage, 'V')}; raise it if the circuit allows": voltage,
        f"limits.current is {spell(current, 'A')}; {remedy}": current / amperes,
    }
    if not bench.network.buffered:
        ceilings[
            f"the outputs supply {spell(limits.current, 'A')} at most; add a buffer amplifier "
            "and set network.buffered = true"
        ] = limits.current / amperes
    return ceilings


def safe_volts(bench: Bench, limits: Limits) -> float:
    """The largest source volts that may be asked of any one output."""
    gain = min(bench.network.drive_gain, bench.network.noise_gain)
    ceiling = min(_ceilings(bench, limits).values()) / _noise_excess(bench) / limits.reach(1.0)
    return min(_ROOM_FOR_ROUNDING * ceiling, limits.volts * gain)


def check_peaks(bench: Bench, limits: Limits, peaks: Peaks) -> WorstCase:
    """Refuse peaks that pass the bench file's limits, or that an output would clip."""
    worst = worst_case(bench, limits, peaks)
    asked = f"drive ({spell(peaks.drive, 'V')}) plus noise ({spell(peaks.noise, 'V')})"
    if worst.voltage > peaks.total * (1 + 1e-9):
        asked += ", with the larger of each path's gains and the generator's rounded amplitudes,"
    asked += f" peaks at {spell(worst.voltage, 'V')} and can draw {spell(worst.current, 'A')}"
    for limit, volts in _ceilings(bench, limits).items():
        if not worst.voltage <= volts * (1 + 1e-9):
            raise InputError(f"{asked}, but {limit}, or {_REMEDY}")
    for output, volts in zip(bench.outputs, peaks.at_outputs(bench), strict=True):
        if volts > limits.volts * (1 + 1e-9):
            raise InputError(
                f"{asked}: output {output} would need {spell(volts, 'V')} and clips at "
                f"{spell(limits.volts, 'V')}; {_REMEDY}"
            )
    return worst
