"""Test signals for `check` and `tune`, which have no protocol to follow."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from innocap.acquisition.playback import Player, Trace, longest_upload
from innocap.acquisition.resonance import Spectra
from innocap.acquisition.safety import Peaks
from innocap.bench import Bench, Rig
from innocap.config.units import spell
from innocap.errors import InstrumentError
from innocap.signals.fir import Array
from innocap.signals.interpolation import resample
from innocap.signals.sync import Frame

# A free-running digitiser then meets a staircase's steps at 97 phases, and can time it finely.
_VERNIER = 0.97
_LEAST_BODY = 4096
_LINES = 1000


def fastest_rate(bench: Bench, rig: Rig) -> float:
    """The fastest playback that the digitiser can follow sample for sample."""
    rate = min(bench.generator.rate, rig.limits.rate)
    return rate if rig.limits.shared_clock else _VERNIER * min(rate, bench.digitiser.rate)


def probe_player(bench: Bench, rig: Rig, rate: float, samples: int, peaks: Peaks) -> Player:
    """A player of one body of `samples`, or of as many as the instruments' memories hold."""
    limits = rig.limits
    pace = 1.0 if limits.shared_clock else bench.digitiser.rate / rate
    room = longest_upload(limits, pace)
    body = min(samples, (room - Frame(0, 0).samples) * 8 // 10)
    if body < min(samples, _LEAST_BODY):
        raise InstrumentError(
            f"the instruments hold {room} samples at the test signal's rate, which is too few; "
            "lower digitiser.rate"
        )
    return Player(bench, rig, Frame(body // 8, body), rate, peaks)


@dataclass(frozen=True)
class Response:
    """What tones with a peak of `volts` did to the readouts."""

    volts: float
    spectra: Spectra
    rms: list[float]
    """Of each readout."""
    peak: float
    """Volts on any readout."""


@dataclass(frozen=True)
class Tones:
    """A test signal of many equal tones, spread evenly in log frequency, with random phases."""

    bench: Bench
    rig: Rig
    rate: float
    samples: int
    band: tuple[float, float]

    def player(self, peaks: Peaks) -> Player:
        return probe_player(self.bench, self.rig, self.rate, self.samples, peaks)

    def lines(self, player: Player) -> Array:
        """Each tone's number of cycles in the body."""
        low, high = (max(2, hertz * player.frame.body / self.rate) for hertz in self.band)
        return np.unique(np.geomspace(low, high, _LINES).round().astype(int))

    def wave(self, player: Player) -> Array:
        lines, tones = self.lines(player), np.zeros(player.frame.body // 2 + 1, complex)
        tones[lines] = np.exp(2j * np.pi * np.random.default_rng(0).random(lines.size))
        wave = fft.irfft(tones, player.frame.body)
        return np.asarray(wave * (player.peaks.drive / np.abs(wave).max()))

    def measure(self, volts: float) -> Response:
        player = self.player(Peaks(volts))
        wave, lines = self.wave(player), self.lines(player)
        player.configure(player.pilot_ranges(lambda: player.once((wave, None))))
        trace = player.once((wave, None))
        if any(trace.clipped[1:]):
            raise InstrumentError(
                f"the readout clips on its widest range with a drive of {spell(volts, 'V')}; "
                "check that the circuit is at rest, or lower limits.voltage"
            )
        readouts = [spectrum(player, trace, row) for row in range(1, len(trace.codes))]
        # Only the band up to the third harmonic is cubed: the rest is the digitiser's noise.
        size = fft.next_fast_len(12 * lines[-1], real=True)
        smooth = fft.irfft(readouts[0][: 3 * lines[-1]], size, norm="forward")
        part = lines / player.frame.body
        held = np.sinc(part) * np.exp(-1j * np.pi * part)
        spectra = Spectra(
            frequencies=part * player.settings.generator_rate,
            source=fft.rfft(wave, norm="forward")[lines] * held,
            readout=readouts[0][lines],
            cube=fft.rfft(smooth**3, norm="forward")[lines],
        )
        rms = [math.sqrt(2) * float(np.linalg.norm(readout[lines])) for readout in readouts]
        peak = max(np.multiply(trace.peak, player.settings.ranges)[1:])
        return Response(volts, spectra, rms, float(peak))


def spectrum(player: Player, trace: Trace, channel: int) -> Array:
    """A channel's complex amplitudes at whole numbers of cycles in the body, without its mean."""
    length = player.frame.body * trace.ratio * player.pace
    count = fft.next_fast_len(round(length), real=True)
    start = trace.start - trace.skews[channel] * player.settings.digitiser_rate
    volts = resample(trace.volts(channel), start, length / count, count).astype(float)
    return np.asarray(fft.rfft(volts - volts.mean(), norm="forward"))
