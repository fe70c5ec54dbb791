"""Measure how a circuit responds, and propose settings for measuring it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from innocap.acquisition import proposal, resonance
from innocap.acquisition.probe import (
    TOP_TONE,
    Response,
    Tones,
    fastest_rate,
    measure_gains,
    require_one_drive,
    spectrum,
)
from innocap.acquisition.proposal import MOST_RESPONSE, Behaviour
from innocap.acquisition.resonance import Fits, Resonance
from innocap.acquisition.safety import Peaks, safe_volts
from innocap.bench import Bench, Rig, connect
from innocap.config.units import spell
from innocap.errors import InstrumentError

_SCAN_VOLTS = 0.1
_SCAN_SAMPLES = 1 << 16
_SLOWER_SCAN = 32
_MOST_SAMPLES = 1 << 19
_WIDE_DEPARTURE, _CLOSE_DEPARTURE = 0.02, 0.003
"""The share of the readout's power that one resonance may miss: overall, and close around it."""
_SURVEY_SAMPLES = 1 << 18
_SURVEYS = 3
_SLOWER_SURVEY = 8
_LEAST_OUTPUT = 2e-3
"""Below this, a generator's own steps and noise show."""


@dataclass(frozen=True)
class Level:
    """The resonance as it appears at one strength of a noise-like drive."""

    drive: float
    """Peak volts at the source."""
    response: float
    """Rms volts on the first readout."""
    resonance: float


@dataclass(frozen=True)
class Tuning:
    """What `tune` found. If one resonance does not fit, the fields that describe one are None."""

    resonance: float | None
    """In Hz, for a small signal."""
    quality: float | None
    """With the source's resistance in the circuit."""
    gain: float
    """Readout volts per source volt: on the first at the resonance, or else the most on any."""
    beta: float | None
    """In 1/V^2 (eq. 21, over alpha); 0 if no nonlinearity showed."""
    shift: float | None
    """Hz by which a steady tone moves the resonance, per V^2 of its peak on the readout."""
    levels: tuple[Level, ...]
    band: tuple[float, float]
    """In Hz, where the gain is 10 dB down: either side of the resonance, or of all that passes."""
    ring_down: float
    """Seconds in which the response falls by a factor of e."""
    noise_gain: float | None
    """The true network.noise_gain if drive_gain is right; None when the noise is summed in."""
    protocol: dict[str, Any]
    """Proposed keys, dotted, as a file would hold them. A key that is None must be absent."""
    bench: dict[str, Any]


def tune(bench: Bench) -> Tuning:
    """Measure the circuit that is wired to a bench. Its [circuit] only bounds the current."""
    require_one_drive(bench, "tune")
    small, beta, shift, noise_gain, measured = None, None, None, None, {}
    with connect(bench) as connection:
        rig = connection.rig
        safe = safe_volts(bench, rig.limits)
        wide, scan, rough = _scan(bench, rig, min(_SCAN_VOLTS, safe / 2))
        climbed = _climb(_around(bench, rig, rough), scan, rough, safe) if rough else []
        if climbed:
            # The weakest drive that stands well clear of the noise, or else the nearest to that.
            small = min((fits.best for _, fits in climbed), key=lambda best: max(best.misfit, 1e-3))
            beta = climbed[-1][1].best.beta
            shift = 3 / 8 * beta * small.frequency
            circuit = proposal.of_resonance(small, beta)
        else:
            circuit = _survey(bench, rig, scan, safe)
        if bench.generator.noise is not None:
            noise_gain = _noise_gain(wide, scan.volts, circuit.carrier or circuit.band[1] / 2)
            measured = {"network.measured_noise_gain": float(f"{noise_gain:.4g}")}
    protocol, settings = proposal.propose(circuit, bench.changed(measured), rig.limits)
    return Tuning(
        resonance=small.frequency if small else None,
        quality=small.quality if small else None,
        gain=circuit.gain,
        beta=beta,
        shift=shift,
        levels=tuple(Level(at.volts, at.rms[0], fits.linear.frequency) for at, fits in climbed),
        band=circuit.band,
        ring_down=circuit.ring_down,
        noise_gain=noise_gain,
        protocol=protocol,
        bench=settings | measured,
    )


def _scan(bench: Bench, rig: Rig, volts: float) -> tuple[Tones, Response, Resonance | None]:
    """Search every frequency that the instruments reach, the quick high decades first.

    The resonance is None unless there is just one.
    """
    rate = fastest_rate(bench, rig)
    fast, slow = (
        Tones(bench, rig, each, _SCAN_SAMPLES, (rig.limits.lowest, TOP_TONE * each))
        for each in (rate, rate / _SLOWER_SCAN)
    )
    high = fast.measure(volts)
    if found := resonance.search(high.spectra):
        return fast, high, found if found.departure < _WIDE_DEPARTURE else None
    low = slow.measure(volts)
    if found := resonance.search(low.spectra):
        # It must also account for what was seen higher up.
        above = resonance.fit(high.spectra, found.frequency, found.quality).best
        if max(found.departure, above.departure) < _WIDE_DEPARTURE:
            return slow, low, found
    return fast, high, None


def _survey(bench: Bench, rig: Rig, scan: Response, safe: float) -> Behaviour:
    """Measure a circuit with no model, more slowly until it is seen to ring down."""
    rate = fastest = fastest_rate(bench, rig)
    # The readout is brought to about a volt, well clear of hum.
    volts = min(scan.volts / max(scan.peak, _SCAN_VOLTS), safe / 2)
    for _ in range(_SURVEYS):
        spacing, gains = measure_gains(bench, rig, rate, _SURVEY_SAMPLES, volts)
        if found := proposal.of_gains(spacing, gains):
            return found
        _, highest, _ = proposal.passband(spacing, gains)
        slower = min(_SLOWER_SURVEY, int(TOP_TONE * rate / highest / 2))
        if slower < 2:
            break
        rate /= slower
    raise InstrumentError(
        f"channel {bench.digitiser.readout[0]} shows no response that dies away, between "
        f"{spell(spacing, 'Hz', 2)} and {spell(TOP_TONE * fastest, 'Hz', 2)}; check that the "
        "circuit is connected, powered and quiet, or change generator.rate and digitiser.rate to "
        "search higher or lower"
    )


def _around(bench: Bench, rig: Rig, rough: Resonance) -> Tones:
    """Tones over some linewidths each way, long enough to put twenty in each."""
    fastest = fastest_rate(bench, rig)
    rate = fastest / max(1, int(fastest / rough.frequency / 50))
    cycles = max(200, 20 * rough.quality)
    samples = min(_MOST_SAMPLES, round(cycles * rate / rough.frequency))
    width = 1 + min(2, max(0.02, 6 / rough.quality))
    band = (rough.frequency / width, min(rough.frequency * width, rate / 4))
    return Tones(bench, rig, rate, samples, band)


def _climb(
    tones: Tones, scan: Response, rough: Resonance, safe: float
) -> list[tuple[Response, Fits]]:
    """Double the drive until the resonance has clearly moved, or a limit is near.

    The list is empty if, seen this closely, it is not one resonance.
    """
    # This is well short of bistability, and of throwing a softening spring out of its well.
    enough = min(0.005, 0.1 / rough.quality)
    rms = scan.rms[0]
    if rough.beta:
        rms = min(rms, math.sqrt(enough / 16 / 1.5 / abs(rough.beta)))
    # About an eighth of the tones' peak comes out as rms, times the gain at the resonance.
    volts = min(
        scan.volts, max(8 * rms / rough.gain, _LEAST_OUTPUT * tones.bench.network.drive_gain)
    )
    climbed: list[tuple[Response, Fits]] = []
    floor = None
    while True:
        response = tones.measure(volts, floor)
        floor = response.spectra.floor
        fits = resonance.fit(response.spectra, rough.frequency, rough.quality)
        rough = fits.best
        if not climbed and rough.departure > _CLOSE_DEPARTURE:
            return []
        climbed.append((response, fits))
        moved = 1.5 * abs(rough.beta) * response.rms[0] ** 2
        loud = 2 * response.peak > min(MOST_RESPONSE, tones.rig.limits.range / 1.5)
        if moved > enough or loud or volts >= safe:
            return climbed
        volts = min(2 * volts, safe)


def _noise_gain(tones: Tones, volts: float, frequency: float) -> float:
    """Play the same tones down each path, and compare those near `frequency` on the reference."""
    player = tones.player(Peaks(volts, volts))
    player.configure(player.first_ranges())
    wave, lines = tones.wave(player), tones.lines(player)
    distances = np.abs(np.log(lines * tones.rate / wave.size / frequency))
    lines = lines[distances < distances.min() + 1]
    played = fft.rfft(wave)[lines]
    drive, noise = (
        abs(np.vdot(played, spectrum(player, player.once(body), 0)[lines]))
        for body in [(wave, None), (np.zeros_like(wave), wave)]
    )
    if noise < drive / 30:
        raise InstrumentError(
            f"output {tones.bench.generator.noise} does not reach the circuit; wire it to the "
            "summing network, or remove generator.noise to sum the noise into the drive"
        )
    return float(tones.bench.network.noise_gain * noise / drive)
