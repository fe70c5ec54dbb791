"""Test signals for `check` and `tune`, which have no protocol to follow."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from innocap.acquisition.playback import Player, longest_upload
from innocap.acquisition.rates import playable_rate
from innocap.acquisition.resonance import Spectra
from innocap.acquisition.safety import Peaks
from innocap.acquisition.traces import Trace
from innocap.bench import Bench, Rig
from innocap.config.units import spell
from innocap.errors import InputError, InstrumentError, option
from innocap.signals.fir import Array
from innocap.signals.interpolation import resample
from innocap.signals.sync import Frame

# A free-running digitiser then meets a staircase's steps at 97 phases, and can time it finely.
_VERNIER = 0.97
_LEAST_BODY = 4096
_LINES = 1000
_ABOVE_FLOOR = 1.3
"""A readout that the drive does not lift above its floor by this factor has a gain of 0."""
TOP_TONE = 0.2
"""The highest frequency of a wide test signal, as a share of its rate."""


@dataclass(frozen=True)
class Verdict:
    """One measurement of one connection. It has failed if it has a remedy."""

    test: str
    """signal, amplitude, polarity, delay, clock ratio or noise floor."""
    subject: str
    value: float | None
    """Seen over played, +1 or -1, seconds, a ratio, or volts rms."""
    reading: str
    remedy: str = ""


def require_one_drive(bench: Bench, command: str) -> None:
    """Refuse several drives: the reference channel shows only the first."""
    if len(bench.drives) > 1:
        first = option("overrides", {"generator.drive": bench.drives[0]})
        raise InputError(
            f"{command} takes one drive at a time; add {first}, and for another drive give its "
            "output and move the reference channel to it"
        )


def fastest_rate(bench: Bench, rig: Rig) -> float:
    """The fastest playback that the digitiser can follow sample for sample."""
    rate = min(bench.generator.rate, rig.limits.rate)
    if not rig.limits.shared_clock:
        rate = _VERNIER * min(rate, bench.digitiser.rate)
    return playable_rate(rate, bench, rig.limits)


def probe_player(bench: Bench, rig: Rig, rate: float, samples: int, peaks: Peaks) -> Player:
    """A player of one body of `samples`, or of as many as the instruments' memories hold."""
    limits, rate = rig.limits, playable_rate(rate, bench, rig.limits)
    pace = 1.0 if limits.shared_clock else bench.digitiser.rate / rate
    room = longest_upload(limits, pace)
    # An even body, with room for the silences of an eighth of it before each mark.
    body = min(samples, (room - Frame(0, 0).samples) * 4 // 10 * 2)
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
        tones[lines] = _phases(lines.size)
        wave = fft.irfft(tones, player.frame.body)
        return np.asarray(wave * (player.peaks.drive / np.abs(wave).max()))

    def measure(self, volts: float, floor: Array | None = None) -> Response:
        """Play the tones, and then silence unless the `floor` is known."""
        player = self.player(Peaks(volts))
        wave, lines = self.wave(player), self.lines(player)
        trace = _unclipped(player, wave)
        readouts = [spectrum(player, trace, row) for row in range(1, len(trace.codes))]
        if floor is None:
            floor = spectrum(player, _silence(player), 1)[lines]
        # Only the band up to the third harmonic is cubed: the rest is the digitiser's noise.
        size = fft.next_fast_len(12 * lines[-1], real=True)
        smooth = fft.irfft(readouts[0][: 3 * lines[-1]], size, norm="forward")
        spectra = Spectra(
            frequencies=lines / player.frame.body * player.settings.generator_rate,
            source=_held_spectrum(wave, lines),
            readout=readouts[0][lines],
            cube=fft.rfft(smooth**3, norm="forward")[lines],
            floor=floor,
        )
        rms = [math.sqrt(2) * float(np.linalg.norm(readout[lines])) for readout in readouts]
        peak = max(np.multiply(trace.peak, player.settings.ranges)[1:])
        return Response(volts, spectra, rms, float(peak))


def measure_gains(
    bench: Bench, rig: Rig, rate: float, samples: int, volts: float
) -> tuple[float, Array]:
    """A spacing in Hz, and each readout's complex gain at 1, 2, 3... times it, with no model.

    One period of pink noise is followed by as much silence. If the circuit rings down in that,
    every second line of the whole is its settled response to the period repeated.
    """
    player = probe_player(bench, rig, rate, samples, Peaks(volts))
    period = player.frame.body // 2
    cycles = np.arange(1, round(TOP_TONE * period))
    wave = np.zeros(player.frame.body)
    wave[:period] = fft.irfft(np.append(0, _phases(cycles.size) / np.sqrt(cycles)), period)
    wave *= volts / np.abs(wave).max()
    trace, lines = _unclipped(player, wave), 2 * cycles
    silence, source = _silence(player), _held_spectrum(wave, lines)
    gains = np.zeros((len(trace.codes) - 1, len(lines)), complex)
    for row, gain in enumerate(gains, start=1):
        readout, floor = spectrum(player, trace, row)[lines], spectrum(player, silence, row)[lines]
        # Lines that hum spoils, where the floor stands out and matters, are bridged.
        clean = np.abs(floor) <= np.maximum(5 * np.median(np.abs(floor)), np.abs(readout) / 15)
        if np.linalg.norm(readout) > _ABOVE_FLOOR * np.linalg.norm(floor):
            gain[:] = np.interp(lines, lines[clean], (readout / source)[clean])
    return player.settings.generator_rate / period, gains


def _phases(count: int) -> Array:
    """Random, and the same every time."""
    return np.asarray(np.exp(2j * np.pi * np.random.default_rng(0).random(count)))


def _silence(player: Player) -> Trace:
    return player.once((np.zeros(player.frame.body), None))


def _unclipped(player: Player, wave: Array) -> Trace:
    """Play a wave on ranges that hold the response."""
    player.configure(player.pilot_ranges(lambda: player.once((wave, None))))
    trace = player.once((wave, None))
    if any(trace.clipped[1:]):
        raise InstrumentError(
            "the readout clips on its widest range with a drive of "
            f"{spell(player.peaks.drive, 'V')}; check that the circuit is at rest, or lower "
            "limits.voltage"
        )
    return trace


def _held_spectrum(wave: Array, lines: Array) -> Array:
    """The complex amplitudes of the staircase that a generator makes of a wave."""
    part = lines / wave.size
    hold = np.sinc(part) * np.exp(-1j * np.pi * part)
    return np.asarray(fft.rfft(wave, norm="forward")[lines] * hold)


def spectrum(player: Player, trace: Trace, channel: int) -> Array:
    """A channel's complex amplitudes at whole numbers of cycles in the body, without its mean."""
    length = player.frame.body * trace.ratio * player.pace
    count = fft.next_fast_len(round(length), real=True)
    start = trace.start - trace.skews[channel] * player.settings.digitiser_rate
    volts = resample(trace.volts(channel), start, length / count, count).astype(float)
    return np.asarray(fft.rfft(volts - volts.mean(), norm="forward"))
