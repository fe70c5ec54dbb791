"""From what `tune` saw of a circuit to settings that the bench has been seen to play."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import fft

from innocap import config
from innocap.acquisition.experiment import Experiment
from innocap.acquisition.plan import Plan, plan_points, readout_set
from innocap.acquisition.probe import TOP_TONE
from innocap.acquisition.recorder import readout_of
from innocap.acquisition.resonance import Resonance
from innocap.acquisition.safety import safe_volts
from innocap.bench import Bench, Limits, connect
from innocap.capacity.split import estimate
from innocap.config.units import spell
from innocap.defaults import default_cutoff
from innocap.errors import InputError
from innocap.protocol import Protocol
from innocap.signals.filters import lowpass_span
from innocap.signals.fir import Array
from innocap.signals.waveform import GAUSSIAN_PEAK, noise_rms
from innocap.store import Record

MOST_RESPONSE = 5.0
"""Peak volts on the readout, beyond which the drive is not raised."""
_LINEAR_SWING = 1.0
_RING_DOWNS = 10
_PASSED = 0.1
"""A band is passed where its power gain is within 10 dB of the largest."""
_SAMPLES_PER_CYCLE = 8
_NOISE_PER_SYMBOL = 20
_LEAST_SAMPLES_PER_SYMBOL = 5
_SYMBOLS = (2000, 1000, 500, 200, 100)
_TRY_OUT = {"symbols": 100, "trials": 4, "controls": False}
_MOST_TRIALS = 32
_LONGER_RUN = 1.25
"""A run reaches higher peaks than a try-out. With a pilot's own headroom this makes 2."""


@dataclass(frozen=True)
class Behaviour:
    """As much of a circuit as a first protocol depends on."""

    band: tuple[float, float]
    """The lowest and the highest frequency that it passes, in Hz."""
    gain: float
    """Readout volts per source volt, at most."""
    ring_down: float
    """Seconds in which its response falls by a factor of e."""
    carrier: float | None
    symbol_time: float
    swing: float = _LINEAR_SWING
    """The peak volts to aim for on the readout."""


def of_resonance(small: Resonance, beta: float) -> Behaviour:
    frequency, quality = small.frequency, small.quality
    half_width = math.sqrt(1 / _PASSED - 1) / (2 * quality)
    band = tuple(frequency * (math.hypot(1, half_width) + side * half_width) for side in (-1, 1))
    # This swing moves the resonance by half a linewidth: nonlinear, but not yet bistable.
    swing = math.sqrt(4 / (3 * abs(beta) * max(quality, 10))) if beta else _LINEAR_SWING
    if beta < 0 and quality < 4:
        # So broad a resonance passes much noise, which would throw the spring out of its well.
        swing *= math.sqrt(quality / 4)
    return Behaviour(
        band=(band[0], band[1]),
        gain=small.gain,
        ring_down=quality / (math.pi * frequency),
        carrier=frequency,
        symbol_time=max(2, round(quality / 2)) / frequency,
        swing=min(swing, MOST_RESPONSE / 2),
    )


def passband(spacing: float, gains: Array) -> tuple[float, float, float]:
    """The lowest and highest frequency passed, and the largest gain, from `measure_gains`."""
    # Products of neighbours leave the noise out, and are averaged over 1 % in frequency.
    power = (gains[:, 1:] * gains[:, :-1].conj()).real
    lines = np.arange(1, gains.shape[1])
    _, firsts, counts = np.unique(
        np.floor(100 * np.log(lines)), return_index=True, return_counts=True
    )
    power = (np.add.reduceat(power, firsts, axis=1) / counts).max(axis=0).clip(0)
    first, last = np.flatnonzero(power >= _PASSED * power.max())[[0, -1]]
    low, high = firsts[first], firsts[last] + counts[last] + 1
    return float(low * spacing), float(high * spacing), math.sqrt(power.max())


def of_gains(spacing: float, gains: Array) -> Behaviour | None:
    """From `measure_gains`; None if the response does not die away within them, or is not there."""
    low, high, gain = passband(spacing, gains)
    # The I/Q filter passes a quarter of the carrier each way.
    carrier = (low + high) / 2 if high - low < (low + high) / 4 else None
    symbol_time = max(2 / carrier, 1 / (high - low)) if carrier else 1 / (2 * high)

    frequencies = spacing * np.arange(1, gains.shape[1] + 1)
    offsets = (frequencies - (carrier or 0)) * symbol_time
    taper = np.cos(np.pi / 2 * frequencies / frequencies[-1]) ** 2
    # The symbol starts late, by a hundredth of the period, so that none of it wraps round.
    start = 0.01 / spacing
    symbol = taper * np.sinc(offsets) * np.exp(-1j * np.pi * (offsets + 2 * frequencies * start))
    responses = fft.irfft(np.pad(gains * symbol, ((0, 0), (1, 0))), round(len(taper) / TOP_TONE))
    fall = _fall(responses)
    if fall is None:
        return None
    share, nepers = fall
    seconds = max(0.0, share / spacing - start - symbol_time / 2)
    return Behaviour((low, high), gain, seconds / nepers, carrier, symbol_time)


def _fall(responses: Array) -> tuple[float, float] | None:
    """By when, as a share of their length, responses have fallen by how many factors of e.

    They are followed until a thousandth of their energy is left, or what is left is lost in the
    noise of their second half. None: that happens before they have fallen by 13 dB, or so late
    that the second half is not yet quiet.
    """
    half = responses.shape[1] // 2
    power = np.sum((responses - responses[:, half:].mean(axis=1, keepdims=True)) ** 2, axis=0)
    power -= power[half:].mean()
    left = np.cumsum(power[:half][::-1])[::-1]
    wander = np.ptp(np.cumsum(power[half:]))
    least = max(0.001 * left[0], 3 * wander)
    share = float(np.argmax(left < least)) / len(power)
    if least < 0.05 * left[0] and 0 < share < 0.2:
        return share, math.log(left[0] / least) / 2
    return None


def propose(
    circuit: Behaviour, bench: Bench, limits: Limits
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Keys for a protocol file and for the bench file, which have been played once together."""
    rates = _slower_rates(circuit, bench, limits)
    bench = bench.changed(rates | {"digitiser.range": None})
    symbol_time, cycles, noise_values = _timing(circuit, bench, limits)
    carrier = cycles / symbol_time
    filter_span = lowpass_span(default_cutoff(carrier)) if cycles else 0.0

    # At a temperature of 1 the noise has half the density of uniform symbols at the band's centre.
    density_per_volt = math.sqrt(symbol_time / 3 * (0.5 if cycles else 2)) / 2
    noise_per_volt = GAUSSIAN_PEAK * noise_rms(density_per_volt, 1, symbol_time / noise_values)
    most = safe_volts(bench, limits) / 2 / (1 + noise_per_volt)
    amplitude = min(circuit.swing / circuit.gain, most)
    keys = {
        "washout": max(2, math.ceil((_RING_DOWNS * circuit.ring_down + filter_span) / symbol_time)),
        "drive.carrier": spell(carrier, "Hz") if cycles else None,
        "drive.symbol_time": spell(symbol_time, "s"),
        "drive.amplitude": spell(amplitude, "V", 2),
        "noise.density": spell(amplitude * density_per_volt, "V/sqrt(Hz)", 2),
        "noise.rate": spell(noise_values / symbol_time, "S/s"),
    }
    symbols = _most_symbols(keys, bench, limits)
    if symbols < _SYMBOLS[0]:
        keys = {"symbols": symbols} | keys
    volts, gamma = _try_out(keys, bench)
    return {"trials": best_trials(gamma)} | keys, rates | {"digitiser.range": spell(volts, "V", 2)}


def best_trials(gamma: Array) -> int:
    """The trials of each input that give C_ip its narrowest interval in a given time.

    With K trials its variance goes as the sum of (1 - gamma)^2 (1 + (K - 1) gamma)^2 / (K - 1).
    The best K is over 2, and is rounded up: among three trials, an odd one can be named.
    """
    gamma = np.clip(gamma, 1 / _MOST_TRIALS, 1 - 1e-6)
    repeats = np.linalg.norm(1 - gamma) / np.linalg.norm(gamma * (1 - gamma))
    return min(1 + math.ceil(repeats), _MOST_TRIALS)


def _slower_rates(circuit: Behaviour, bench: Bench, limits: Limits) -> dict[str, Any]:
    """Rates for instruments that run so far above the circuit that a trial would fill them."""
    needed = max(_NOISE_PER_SYMBOL / circuit.symbol_time, _SAMPLES_PER_CYCLE * circuit.band[1])
    enough = 10 ** math.ceil(math.log10(5 * needed))
    rates = {"generator.rate": bench.generator.rate}
    if not limits.shared_clock:
        rates["digitiser.rate"] = bench.digitiser.rate
    return {key: spell(enough, "S/s") for key, rate in rates.items() if rate > 5 * enough}


def _timing(circuit: Behaviour, bench: Bench, limits: Limits) -> tuple[float, int, int]:
    """A symbol time that the instruments can play, and its carrier cycles and noise values."""
    fastest = min(bench.generator.rate, limits.rate)
    seconds, cycles = circuit.symbol_time, 0
    if circuit.carrier and _SAMPLES_PER_CYCLE * circuit.carrier < 0.95 * fastest:
        cycles = round(circuit.carrier * seconds)
        seconds = cycles / float(f"{circuit.carrier:.5g}")
    else:
        slower = fastest if limits.shared_clock else min(fastest, bench.digitiser.rate)
        seconds = max(float(f"{0.5 / circuit.band[1]:.2g}"), _LEAST_SAMPLES_PER_SYMBOL / slower)
    samples = round(seconds * fastest, 6)
    values = min(max(_NOISE_PER_SYMBOL, _SAMPLES_PER_CYCLE * cycles), int(samples))
    if limits.shared_clock:
        # A card plays only fractions of its timebase, so a noise value lasts whole samples.
        longest = int(samples / values)
        hold = min(range(longest, longest // 2, -1), key=lambda n: abs(math.remainder(samples, n)))
        values = round(samples / hold)
        seconds = values * hold / fastest
    return float(f"{seconds:.6g}"), cycles, values


def _most_symbols(keys: dict[str, Any], bench: Bench, limits: Limits) -> int:
    """The longest of the usual inputs that the instruments' memories hold."""
    limits = replace(limits, cost=None)  # That is for the rates with which the rig was opened.
    for symbols in _SYMBOLS[:-1]:
        try:
            _plan(keys | {"symbols": symbols}, bench, limits)
        except InputError:
            continue
        return symbols
    return _SYMBOLS[-1]


def _try_out(keys: dict[str, Any], bench: Bench) -> tuple[float, Array]:
    """The range that the readouts need, and their gamma, from a few short trials as a run's."""
    with connect(bench) as connection:
        rig = connection.rig
        plan = _plan(keys | _TRY_OUT, bench, rig.limits)
        player, body = replace(plan, batch=1).player(rig, plan.peaks), plan.body(Record("pilot"))
        ranges = player.pilot_ranges(lambda: player.once(body))
        plan = plan.read_back(player.configure(ranges))
        traces = [player.once(plan.body(record)) for record in plan.records([0])]
    symbols, readouts = plan.stimulus.symbols(0), readout_set(plan.protocol, bench)
    split = estimate([readout_of(trace, symbols, plan.sampling, readouts) for trace in traces])
    return min(_LONGER_RUN * max(ranges[1:]), rig.limits.range), split.gamma


def _plan(keys: dict[str, Any], bench: Bench, limits: Limits) -> Plan:
    protocol = config.validate(Protocol, keys, "the proposed protocol")
    return plan_points(Experiment.of(protocol, bench), limits)[0]
