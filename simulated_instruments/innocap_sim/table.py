"""The analogue world between a generator's outputs and a digitiser's inputs.

Every emulator shares it: the summing network, the circuit, the wiring and their flaws.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, geometric_mean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from innocap.bench import Bench
from innocap.bench.circuit import Motion, Samples, Stretch
from innocap.compiled import compiled
from innocap.errors import InputError

EDGE = 1e-6  # of a step: rounding must not decide which side of an edge an instant is on
_GLITCHES = ("lost_sample", "doubled_sample", "gap", "gain_step")
_GAP, _GAIN_STEP = 16, 0.8
_MOST_STEPS = 200_000_000
_PICKUP_CORNERS = 20e3  # a second, where no resonance says what the readout's band is


@dataclass(frozen=True)
class Glitch:
    """A fault that spoils a stream of samples from one instant on, and is not reported."""

    fault: str
    time: float

    def strike(self, volts: Samples, start: float, interval: float) -> None:
        """Spoil (..., samples) volts, whose first is at `start` seconds, in place."""
        at = math.ceil((self.time - start) / interval)
        later = volts[..., max(at, 0) :]
        if self.fault == "lost_sample":
            later[..., :-1] = later[..., 1:]
        elif self.fault == "doubled_sample":
            later[..., 1:] = later[..., :-1]
        elif self.fault == "gap":
            later[..., : max(0, _GAP + min(at, 0))] = 0
        else:
            later *= _GAIN_STEP


class Table:
    """A bench's circuit and cables, which keep their state from one playback to the next."""

    def __init__(self, bench: Bench) -> None:
        if not bench.simulation:
            raise InputError("this bench has no [simulation] table, so it cannot be simulated")
        self.bench = bench
        self.simulation = bench.simulation
        self.rng = np.random.default_rng(self.simulation.seed)
        self._faults, self._noise = self.rng.spawn(2)
        self._last: Voltages | None = None

    def set_knob(self, key: str, value: float | str) -> None:
        """Change one setting of the circuit, such as "circuit.beta", from the next playback on."""
        self.bench = self.bench.changed({key: value})

    def strikes(self, fault: str) -> bool:
        """True with the chance that the bench's [simulation] table gives to `fault`."""
        chance: float = getattr(self.simulation, fault)
        return chance > 0 and self._faults.random() < chance

    def play(
        self, outputs: Mapping[int, NDArray[np.floating]], rate: float, loop: bool = False
    ) -> "Voltages":
        """Start the open-circuit volts of each output that is on, held at `rate`, at time 0."""
        source = self._summed(outputs)
        # Mixing in the waveform keeps a resumed run, or another protocol seed, from meeting
        # the same digitiser noise and jitter again.
        checksum = int(source.view(np.uint32).sum(dtype=np.uint32))
        self._noise = np.random.default_rng([int(self._noise.integers(2**63)), checksum])
        struck = [fault for fault in _GLITCHES if self.strikes(fault)]
        seconds = source.shape[1] / rate
        glitches = [Glitch(fault, self._faults.uniform(0, seconds)) for fault in struck]
        if self.simulation.faulty_side == "generator":
            while glitches:
                glitches.pop().strike(source, 0.0, 1 / rate)
        self._last = Voltages(self.bench, source, rate, loop, self._last, self._noise, glitches)
        return self._last

    def digitise(
        self,
        volts: NDArray[np.floating],
        volts_per_code: float,
        offset: float,
        noise_rms: float,
        low: int,
        high: int,
    ) -> NDArray[np.int32]:
        """Codes from `low` to `high`, where volts = offset + code * volts_per_code.

        `noise_rms` is the digitiser's own, in volts; `simulation.floor` replaces it when set.
        It is drawn as one of 65,536 equally likely quantiles of a Gaussian, which is several
        times faster than NumPy's and reaches 4.3 sigma.
        """
        noise = noise_rms if self.simulation.floor is None else self.simulation.floor
        flat = np.ascontiguousarray(volts, np.float32).ravel()
        draws = self._noise.bit_generator.random_raw(len(flat) // 4 + 1).view(np.uint16)
        codes = np.empty(len(flat), np.int32)
        gain, rails = 1 / volts_per_code, (float(low), float(high))
        _convert(flat, gain, -offset * gain, noise * gain, _quantiles(), draws, *rails, codes)
        return codes.reshape(np.shape(volts))

    def _summed(self, outputs: Mapping[int, NDArray[np.floating]]) -> Samples:
        """The (drives, samples) sources that the network makes. Unwired outputs add nothing."""
        network, flaws, drives = self.bench.network, self.simulation, self.bench.drives
        gains = {"drive": network.drive_gain, "noise": flaws.noise_gain or network.noise_gain}
        source = np.zeros((len(drives), max([1, *map(len, outputs.values())])), np.float32)
        for output in self.bench.outputs:
            if output in outputs:
                name, row = ("drive", drives.index(output)) if output in drives else ("noise", 0)
                sign = -1 if flaws.inverted == name and row == 0 else 1
                gain = gains[name] * _loading(self.bench) * sign
                source[row, : len(outputs[output])] += gain * outputs[output]
        if not np.isfinite(source).all():
            raise InputError("the waveform holds NaN or infinity, which no generator can play")
        return source


class Voltages:
    """The volts on the table's cables from one start of the generator to the next.

    The circuit is simulated as far as it is recorded, in stretches. Recording an instant twice
    gives the same volts.
    """

    def __init__(
        self,
        bench: Bench,
        source: Samples,
        rate: float,
        loop: bool,
        before: "Voltages | None",
        rng: np.random.Generator,
        glitches: Sequence[Glitch] = (),
    ) -> None:
        assert bench.simulation and bench.circuit
        self._bench, self._flaws, self._circuit = bench, bench.simulation, bench.circuit
        self._source, self._rate, self._loop = source, rate, loop
        self._glitches = glitches
        self._resistance = bench.network.source_resistance * _loading(bench)
        self._jitter = self._flaws.trigger_jitter * rng.standard_normal()
        self._mains_phase = rng.uniform(0, 2 * math.pi)
        # Samples count from time 0, and the pause before it is simulated too.
        self._reached = -round(self._flaws.pause * rate) - 1
        self._motions: list[tuple[int, int, Motion]] = []
        self._state: Any = before._state if before else None
        self._age: float = before._age + before._seconds if before else 0.0

    @property
    def _seconds(self) -> float:
        """It lasts until its upload or its last record ends, whichever is later."""
        return max(self._source.shape[1], self._reached) / self._rate

    def record(
        self,
        channels: Sequence[int],
        start: float,
        interval: float,
        count: int,
        skews: Sequence[float] | None = None,
    ) -> Samples:
        """(channels, count) volts at start + i * interval + skew seconds by the digitiser's clock.

        Before time 0 the source is silent. An instant that falls on the edge between two
        generator samples still reads the earlier one. A channel with no cable reads 0 V.
        """
        clock = 1 + 1e-6 * self._flaws.clock_offset_ppm
        skews = [0.0] * len(channels) if skews is None else skews
        starts = [(start + skew) / clock + self._jitter for skew in skews]
        interval /= clock
        self._simulate(until=max(starts, default=0.0) + (count - 1) * interval)
        circuit, digitiser = self._circuit, self._bench.digitiser
        volts = np.zeros((len(channels), count), np.float32)
        for channel, first, row in zip(channels, starts, volts, strict=True):
            if channel == digitiser.reference:
                self._sample(circuit.input_nodes[0], first, interval, row)
            elif channel in digitiser.readout:
                output = circuit.output_read_by(digitiser.readout.index(channel))
                self._sample(circuit.output_nodes[output], first, interval, row)
                self._spoil(row, first, interval)
            if self._flaws.inverted == ("readout" if channel in digitiser.readout else "reference"):
                row *= -1
        for glitch in self._glitches:
            glitch.strike(volts, start, interval)
        return volts

    def _simulate(self, until: float) -> None:
        """Take the circuit on to `until` seconds, and to the upload's end at least."""
        first, source = self._reached, self._source
        end = max(source.shape[1], math.ceil(until * self._rate - EDGE))
        if end <= first:
            return
        check_length(end - first)
        sources = np.zeros((len(self._circuit.input_nodes), end - first), np.float32)
        played, past = sources[: len(source), max(-first, 0) :], max(first, 0)
        if self._loop:
            played[:] = [np.resize(np.roll(row, -past), played.shape[1]) for row in source]
        elif not past:
            played[:, : source.shape[1]] = source
        drift = self._flaws.resonance_drift
        before, after = (1 + drift * (self._age + n / self._rate) for n in (first, end))
        stretch = Stretch(
            sources, self._rate, self._resistance, (before, after), self._flaws.refine
        )
        motion = self._circuit.simulate(stretch, self._state)
        self._motions.append((first, end, motion))
        self._reached, self._state = end, motion.state

    def _sample(self, node: str, start: float, interval: float, out: Samples) -> None:
        """Fill `out` with a node's volts, each instant from the stretch that it falls in."""
        done = 0
        for first, end, motion in self._motions:
            stop = math.floor(((end + EDGE) / self._rate - start) / interval) + 1
            if end == self._reached:
                stop = len(out)
            if done < min(stop, len(out)):
                since = start + done * interval - first / self._rate
                motion.sample(node, since, interval, out[done:stop])
                done = stop

    def _spoil(self, volts: Samples, start: float, interval: float) -> None:
        """Add the flaws of the readout's cable and amplifier, in place."""
        flaws = self._flaws
        if not (flaws.gain_drift or flaws.hum or flaws.pickup):
            return
        times = start + interval * np.arange(len(volts))
        if flaws.gain_drift:
            volts *= 1 + flaws.gain_drift * (self._age + times)
        if flaws.hum:
            volts += flaws.hum * np.sin(2 * math.pi * flaws.mains * times + self._mains_phase)
        if flaws.pickup:
            # Straight lines between random values, about four to a cycle of the resonance so
            # that it is in the readout's band. Such lines have 2/3 of their corners' variance.
            corners = np.random.default_rng(flaws.seed).standard_normal(2**16) * math.sqrt(1.5)
            rate = _PICKUP_CORNERS
            if linear := self._circuit.linear(self._resistance):
                rate = geometric_mean(np.abs(np.linalg.eigvals(linear.a))) / 1.5
            place = times * rate % (len(corners) - 1)
            volts += flaws.pickup * np.interp(place, np.arange(len(corners)), corners)


def check_length(steps: int) -> None:
    """Refuse a simulation that would not fit in memory."""
    if steps > _MOST_STEPS:
        raise InputError(
            f"simulating this playback takes {steps:,} steps and the limit is {_MOST_STEPS:,}; "
            "play fewer symbols, or check the circuit's values and the rates"
        )


def _loading(bench: Bench) -> float:
    """The factor by which a terminator lowers both the source's volts and its resistance."""
    terminator = bench.simulation.terminator if bench.simulation else None
    return terminator / (terminator + bench.network.source_resistance) if terminator else 1.0


@cache
def _quantiles() -> Samples:
    chances = (np.arange(2**16) + 0.5) / 2**16
    return np.fromiter(map(NormalDist().inv_cdf, chances.tolist()), np.float32)


@compiled
def _convert(
    volts: Samples,
    gain: float,
    shift: float,
    noise: float,
    quantiles: Samples,
    draws: NDArray[np.uint16],
    low: float,
    high: float,
    codes: NDArray[np.int32],
) -> None:
    for i in range(len(volts)):
        level = volts[i] * gain + shift + noise * quantiles[draws[i]]
        codes[i] = np.rint(min(max(level, low), high))
