"""Prove a bench's wiring with a small loop-back waveform, before any circuit is at risk."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from innocap.acquisition.playback import Body, Player
from innocap.acquisition.probe import Verdict, fastest_rate, probe_player, require_one_drive
from innocap.acquisition.safety import Peaks, safe_volts
from innocap.acquisition.sound_card import leak_verdict, tone_verdicts
from innocap.acquisition.traces import Trace
from innocap.bench import Bench, Capture, Rig, connect
from innocap.config.units import spell
from innocap.errors import InstrumentFault
from innocap.signals.delay import find_delay
from innocap.signals.fir import Array
from innocap.signals.readout import to_volts
from innocap.signals.sync import MOST_CLOCK_ERROR

_VOLTS = 0.2
_SAMPLES = 1 << 16
_ATTEMPTS = 3
_UPLOADS = 5
"""Some generators hang at their third or fourth long upload, which a run should not find out."""
_GAIN_TOLERANCE = 0.05
_FAINT = 0.03
"""Of the played height: below this, a connection is taken to be missing."""
_HEADROOM = 3.0

_OUTPUT_CAUSES = {
    0.5: "a 50 ohm load halves it: remove the terminator or set the scope's inputs to 1 Mohm, "
    "and disconnect the circuit",
    2.0: "the generator expects a 50 ohm load: set its output load to high impedance",
}
_PROBE_CAUSE = "set the channel's probe factor to that of its probe"
_CHANNEL_CAUSES = {0.1: _PROBE_CAUSE, 10.0: _PROBE_CAUSE, 0.5: "set the input to 1 Mohm"}


@dataclass(frozen=True)
class Checkup:
    instruments: dict[str, Any]
    verdicts: tuple[Verdict, ...]

    @property
    def failures(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.remedy]


@dataclass(frozen=True)
class _Echo:
    """How a played chirp came back."""

    gain: float
    delay: float
    likeness: float = 1.0
    """The share of the variance seen that the chirp explains."""


def check(bench: Bench) -> Checkup:
    """Check a bench whose circuit is unplugged, with every input wired to the source.

    A simulated bench unplugs its own.
    """
    require_one_drive(bench, "check")
    if bench.simulation:
        bench = bench.changed({"circuit.kind": "open"})
    sound_card = bench.driver == "audio"
    with connect(bench) as connection:
        rig = connection.rig
        identities = rig.describe()
        verdicts = list(tone_verdicts(bench, rig)) if sound_card else []
        if not any(verdict.remedy for verdict in verdicts):
            verdicts += loop_back(bench, rig)
    if sound_card:
        verdicts.append(leak_verdict(bench))
    return Checkup(identities, tuple(verdicts))


def loop_back(bench: Bench, rig: Rig) -> Iterator[Verdict]:
    """Play silence and then a chirp from each output in turn, and judge what comes back."""
    # Half the limit is safe even from a generator that gives twice what it is asked for.
    volts = min(_VOLTS, safe_volts(bench, rig.limits) / 2)
    player = probe_player(bench, rig, fastest_rate(bench, rig), _SAMPLES, Peaks(volts, volts))
    player.configure([_HEADROOM * volts] * len(bench.channels))
    eighth = player.frame.body // 8
    quiet, *slots = (range(a * eighth, b * eighth) for a, b in [(1, 6), (6, 7), (7, 8)])
    waves = np.zeros((2, player.frame.body))
    for wave, slot, _ in zip(waves, slots, bench.outputs, strict=False):
        wave[slot] = volts * _chirp(eighth)
    trace = _attempt(player, (waves[0], waves[1]))
    for _ in range(_UPLOADS - 1):
        if isinstance(trace, Trace):
            trace = _attempt(player, (waves[0], waves[1]))
    if isinstance(trace, Verdict):
        yield trace
        return
    channels = range(len(bench.channels))
    drive = [_echo(player, trace, channel, waves[0], slots[0]) for channel in channels]
    noise = _echo(player, trace, 0, waves[1], slots[1]) if waves[1].any() else None
    yield from _connections(player, trace, drive, noise)
    yield _clock(player, trace)
    for channel in channels:
        yield _floor(player, trace, channel, quiet)


def _chirp(samples: int) -> Array:
    """Up from 0 to 20 samples a cycle, with a quarter of silence at each end for delays."""
    part = np.clip(np.linspace(-0.5, 1.5, samples), 0, 1)
    return np.asarray(np.sin(np.pi * part) ** 2 * np.sin(np.pi * part**2 * samples / 2 / 20))


def _attempt(player: Player, body: Body) -> Trace | Verdict:
    for _ in range(_ATTEMPTS):
        upload = player.play([body])
        (outcome,) = upload.traces(marks_only=True)
        if isinstance(outcome, Trace):
            return outcome
    if isinstance(upload.capture, InstrumentFault):
        return Verdict("signal", "playback", None, f"failed {_ATTEMPTS} times", str(outcome))
    return _lost_marks(player, upload.capture)


def _lost_marks(player: Player, capture: Capture) -> Verdict:
    bench = player.bench
    swing = np.ptp(to_volts(capture.codes[0], capture.scaling[0])) / 2
    if swing < player.peaks.mark / 4:
        remedy = (
            f"wire output {bench.generator.drive} to channel {bench.digitiser.reference}, or "
            "correct generator.drive and digitiser.reference"
        )
    else:
        remedy = (
            f"check that the channel is wired to output {bench.generator.drive} and not to the "
            "circuit, and that it is quiet; if so, the two clocks differ by more than "
            f"{MOST_CLOCK_ERROR:.1%}: lock them to one reference"
        )
    reading = f"no sync marks; {spell(float(swing), 'V', 3)} peak"
    return Verdict("signal", _channel_name(bench, 0), None, reading, remedy)


def _seen(player: Player, trace: Trace, channel: int, slot: range) -> tuple[Array, Array]:
    """A channel's volts during part of the body, and the generator sample that each should show."""
    rate, volts = player.settings.generator_rate, trace.volts(channel)
    pace = trace.ratio * player.pace
    instants = (np.arange(volts.size) - trace.start) / pace + trace.skews[channel] * rate
    held = np.ceil(instants).astype(int) - 1
    inside = (held >= slot.start) & (held < slot.stop)
    return volts[inside].astype(float), held[inside]


def _echo(player: Player, trace: Trace, channel: int, wave: Array, slot: range) -> _Echo:
    seen, held = _seen(player, trace, channel, slot)
    upright, inverted = find_delay(wave[held], seen), find_delay(wave[held], -seen)
    best, sign = (upright, 1) if upright.match >= inverted.match else (inverted, -1)
    return _Echo(sign * best.gain, best.shift / player.settings.digitiser_rate, best.match**2)


def _channel_name(bench: Bench, channel: int) -> str:
    return f"channel {bench.channels[channel]} ({'readout' if channel else 'reference'})"


def _connections(
    player: Player, trace: Trace, drive: list[_Echo], noise: _Echo | None
) -> Iterator[Verdict]:
    """What every channel shares is the drive output's doing; what is left is each channel's."""
    bench, reference = player.bench, drive[0]
    network, live = bench.network, [echo.gain for echo in drive if _arrives(echo)]
    size = min((abs(gain) for gain in live), key=lambda gain: abs(math.log(gain)), default=1.0)
    common = -size if live and max(live) < 0 else size
    name, clipped = f"output {bench.generator.drive} (drive)", all(trace.clipped)
    remedy = _output_remedy(size, "drive_gain", network.drive_gain, clipped)
    yield from _judge(player, name, _Echo(common, reference.delay), remedy)
    if noise:
        yield from _noise_path(player, noise, reference, math.copysign(1, common))
    for channel, echo in enumerate(drive):
        name, own = _channel_name(bench, channel), _Echo(echo.gain / common, echo.delay)
        if _arrives(echo):
            remedy = _channel_remedy(abs(own.gain), bool(trace.clipped[channel]))
            yield from _judge(player, name, _Echo(own.gain, own.delay - reference.delay), remedy)
        else:
            remedy = "for this check, unplug the circuit and wire the channel to the source"
            yield Verdict("signal", name, own.gain, "does not show the waveform", remedy)


def _noise_path(player: Player, noise: _Echo, drive: _Echo, drive_sign: float) -> Iterator[Verdict]:
    """The noise output against the drive, both as the reference saw them."""
    name, network = f"output {player.bench.generator.noise} (noise)", player.bench.network
    own = _Echo(drive_sign * noise.gain / drive.gain, noise.delay - drive.delay)
    if _arrives(noise):
        expected = (network.measured_noise_gain or network.noise_gain) / network.noise_gain
        remedy = _output_remedy(abs(own.gain), "noise_gain", network.noise_gain, False, expected)
        yield from _judge(player, name, own, remedy)
    else:
        remedy = "wire it to the summing network, or remove generator.noise to sum the noise in"
        yield Verdict("signal", name, own.gain, "does not reach the reference", remedy)


def _arrives(echo: _Echo) -> bool:
    return abs(echo.gain) > _FAINT and echo.likeness > 0.3


def _cause(size: float, causes: dict[float, str]) -> str | None:
    return next((text for usual, text in causes.items() if abs(size / usual - 1) < 0.1), None)


def _output_remedy(size: float, key: str, gain: float, clipped: bool, expected: float = 1) -> str:
    if abs(size / expected - 1) <= _GAIN_TOLERANCE:
        return ""
    if clipped:
        return f"it is too large to measure: check the probe factors, and network.{key}"
    setting = f"if the network really has this gain, set network.{key} = {size * gain:.3g}"
    cause = _cause(size, _OUTPUT_CAUSES)
    return f"{cause}; or {setting}" if cause else f"check for a load on the source; {setting}"


def _channel_remedy(size: float, clipped: bool) -> str:
    if abs(size - 1) <= _GAIN_TOLERANCE:
        return ""
    cause = _PROBE_CAUSE if clipped else _cause(size, _CHANNEL_CAUSES)
    return cause or "wire the channel straight to the source, and check its probe and coupling"


def _judge(player: Player, name: str, echo: _Echo, size_remedy: str) -> Iterator[Verdict]:
    size = abs(echo.gain)
    yield Verdict("amplitude", name, size, f"{size:.3f} of nominal", size_remedy)
    if echo.gain > 0:
        yield Verdict("polarity", name, 1, "upright")
    else:
        remedy = "swap its two leads, turn its invert setting off, or undo the inverting stage"
        yield Verdict("polarity", name, -1, "inverted", remedy)
    # A sample taken while an output is still moving may show either side of the step.
    samples = echo.delay * player.settings.generator_rate
    remedy = (
        "remove any filter from its path, set channel deskew to 0, and start both outputs on "
        "one clock and trigger"
    )
    reading = f"{round(samples, 2) + 0:+.2f} samples"
    yield Verdict("delay", name, echo.delay, reading, remedy if abs(samples) > 1.25 else "")


def _clock(player: Player, trace: Trace) -> Verdict:
    if player.limits.shared_clock:
        lag = round(trace.delay * player.settings.generator_rate)
        remedy = "input does not start with output; check that both run on one sample clock"
        reading = f"shared; record starts {lag} samples early" if lag else "shared"
        return Verdict("clock ratio", "digitiser", trace.ratio, reading, remedy if lag else "")
    error = trace.ratio - 1
    remedy = "no crystal is this far off; lock both instruments to one 10 MHz reference"
    reading = (
        f"{round(1e6 * error):+d} ppm; record starts {spell(round(trace.delay, 7), 's')} early"
    )
    failed = abs(error) > MOST_CLOCK_ERROR / 2
    return Verdict("clock ratio", "digitiser", trace.ratio, reading, remedy if failed else "")


def _floor(player: Player, trace: Trace, channel: int, quiet: range) -> Verdict:
    rms, span = (
        float(_seen(player, trace, channel, quiet)[0].std()),
        player.settings.ranges[channel],
    )
    allowed = span / 100 + 2 * abs(trace.scaling[channel][1])
    remedy = "look for a ground loop or a floating input, and shorten or shield the leads"
    reading = f"{spell(rms, 'V', 3)} rms on the {spell(span, 'V')} range"
    name = _channel_name(player.bench, channel)
    return Verdict("noise floor", name, rms, reading, remedy if rms > allowed else "")
