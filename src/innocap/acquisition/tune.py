"""Find a circuit's resonance and nonlinearity, and propose settings for measuring it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from innocap.acquisition import resonance
from innocap.acquisition.probe import Response, Tones, fastest_rate, spectrum
from innocap.acquisition.resonance import Fits, Resonance
from innocap.acquisition.safety import Peaks, safe_volts
from innocap.bench import Bench, Rig, connect
from innocap.config.units import spell
from innocap.defaults import default_cutoff
from innocap.errors import InstrumentError
from innocap.signals.filters import lowpass_span

_SCAN_VOLTS = 0.1
_SCAN_SAMPLES = 1 << 16
_SLOWER_SCAN = 32
_MOST_SAMPLES = 1 << 19
_MOST_RESPONSE = 5.0
"""Peak volts on the readout, beyond which the drive is not raised."""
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
    resonance: float
    """In Hz, for a small signal."""
    quality: float
    """With the source's resistance in the circuit."""
    gain: float
    """Volts on the first readout per source volt, at the resonance."""
    beta: float
    """In 1/V^2 (eq. 21, over alpha); 0 if no nonlinearity showed."""
    shift: float
    """Hz by which a steady tone moves the resonance, per V^2 of its peak on the readout."""
    levels: tuple[Level, ...]
    noise_gain: float | None
    """The true network.noise_gain if drive_gain is right; None when the noise is summed in."""
    protocol: dict[str, Any]
    """Proposed keys, dotted, as a file would hold them."""
    bench: dict[str, Any]


def tune(bench: Bench) -> Tuning:
    """Measure the circuit that is wired to a bench. Its [circuit] table is not consulted."""
    with connect(bench) as connection:
        return tune_rig(bench, connection.rig)


def tune_rig(bench: Bench, rig: Rig) -> Tuning:
    safe = safe_volts(bench, rig.limits)
    wide, scan, rough = _scan(bench, rig, min(_SCAN_VOLTS, safe / 2))
    responses, fits = _climb(_around(bench, rig, rough), scan, rough, safe)
    # The weakest drive that stands well clear of the noise, or else the one that comes nearest.
    small = min((fit.best for fit in fits), key=lambda best: max(best.misfit, 1e-3))
    beta, response = fits[-1].best.beta, responses[-1]
    noise_gain = None
    if bench.generator.noise is not None:
        noise_gain = _noise_gain(wide, scan.volts, small.frequency)
    protocol, swing = _propose(small, beta, safe)
    span = min(2 * swing * max(response.rms) / response.rms[0], rig.limits.range)
    settings: dict[str, Any] = {"digitiser.range": _spelt(span, "V", 2)}
    if noise_gain:
        settings["network.measured_noise_gain"] = float(f"{noise_gain:.4g}")
    return Tuning(
        resonance=small.frequency,
        quality=small.quality,
        gain=small.gain,
        beta=beta,
        shift=3 / 8 * beta * small.frequency,
        levels=tuple(
            Level(at.volts, at.rms[0], fit.linear.frequency)
            for at, fit in zip(responses, fits, strict=True)
        ),
        noise_gain=noise_gain,
        protocol=protocol,
        bench=settings,
    )


def _scan(bench: Bench, rig: Rig, volts: float) -> tuple[Tones, Response, Resonance]:
    """Search every frequency that the instruments reach, the quick high decades first."""
    fastest = fastest_rate(bench, rig)
    for rate in (fastest, fastest / _SLOWER_SCAN):
        tones = Tones(bench, rig, rate, _SCAN_SAMPLES, (0, rate / 5))
        response = tones.measure(volts)
        if found := resonance.search(response.spectra):
            return tones, response, found
    raise InstrumentError(
        f"channel {bench.digitiser.readout[0]} shows no resonance with a Q of 0.5 to 10,000 "
        f"between {_spelt(4 * response.spectra.frequencies[0], 'Hz', 2)} and "
        f"{_spelt(fastest / 5, 'Hz', 2)}; check that the circuit is connected, powered and "
        "quiet, or raise generator.rate and digitiser.rate to search higher"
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
) -> tuple[list[Response], list[Fits]]:
    """Double the drive until the resonance has clearly moved, or a limit is near."""
    # This is well short of bistability, and of throwing a softening spring out of its well.
    enough = min(0.005, 0.1 / rough.quality)
    rms = scan.rms[0]
    if rough.beta:
        rms = min(rms, math.sqrt(enough / 16 / 1.5 / abs(rough.beta)))
    # About an eighth of the tones' peak comes out as rms, times the gain at the resonance.
    volts = min(
        scan.volts, max(8 * rms / rough.gain, _LEAST_OUTPUT * tones.bench.network.drive_gain)
    )
    responses, fits = [], []
    while True:
        responses.append(response := tones.measure(volts))
        fits.append(resonance.fit(response.spectra, rough.frequency, rough.quality))
        rough = fits[-1].best
        moved = 1.5 * abs(rough.beta) * response.rms[0] ** 2
        loud = 2 * response.peak > min(_MOST_RESPONSE, tones.rig.limits.range / 1.5)
        if moved > enough or loud or volts >= safe:
            return responses, fits
        volts = min(2 * volts, safe)


def _noise_gain(tones: Tones, volts: float, frequency: float) -> float:
    """Play the same tones down each path, and compare those near `frequency` on the reference."""
    player = tones.player(Peaks(volts, volts))
    player.configure(player.first_ranges())
    wave, lines = tones.wave(player), tones.lines(player)
    lines = lines[np.abs(np.log(lines * tones.rate / wave.size / frequency)) < 1]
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


def _propose(small: Resonance, beta: float, safe: float) -> tuple[dict[str, Any], float]:
    """Protocol keys, and the peak volts that their drive gives on the first readout."""
    carrier = float(f"{small.frequency:.5g}")
    ring_down = small.quality / (math.pi * carrier)
    symbol_time = max(2, round(small.quality / 2)) / carrier
    # This swing moves the resonance by half a linewidth: nonlinear, but not yet bistable.
    swing = math.sqrt(4 / (3 * abs(beta) * max(small.quality, 10))) if beta else 1.0
    amplitude = min(min(swing, _MOST_RESPONSE / 2) / small.gain, safe / 4)
    protocol = {
        "washout": math.ceil(
            (10 * ring_down + lowpass_span(default_cutoff(carrier))) / symbol_time
        ),
        "drive.carrier": spell(carrier, "Hz"),
        "drive.symbol_time": spell(symbol_time, "s"),
        "drive.amplitude": _spelt(amplitude, "V", 2),
    }
    return protocol, amplitude * small.gain


def _spelt(value: float, unit: str, digits: int) -> str:
    return spell(float(f"{value:.{digits}g}"), unit)
