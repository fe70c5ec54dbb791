"""What only a sound card needs: its volts from a voltmeter, and tests of what its mixer does."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from innocap.acquisition.playback import persist
from innocap.acquisition.probe import Verdict
from innocap.acquisition.safety import Peaks, check_peaks, safe_volts
from innocap.bench import Bench, Request, Rig, connect
from innocap.config.units import spell
from innocap.errors import InputError, InstrumentError
from innocap.signals.fir import Array
from innocap.signals.readout import to_volts

_TONE_HERTZ, _TONE_SECONDS, _SETTLING_SECONDS = 1000.0, 0.3, 0.05
_METER_HERTZ = 200.0
"""Within the range of any multimeter, and well above the card's AC coupling."""
_TOP = 0.445
"""A share of the rate that a 48 kS/s card passes, and a mixer at 44.1 kS/s does not."""
_HOLDS = 4
_MOST_VOLTS = 0.2
_FAINT = 1e-3
_UNPROCESSED = (
    "turn off the system's sound enhancements, and address the card itself: by WASAPI or ASIO on "
    "Windows, as hw: on Linux"
)


def calibrate(bench: Bench, seconds: float, read_meter: Callable[[], float]) -> dict[str, str]:
    """Play a steady tone, and give both full scales from the rms volts that a meter showed."""
    if bench.driver != "audio":
        raise InputError("only a sound card needs calibrating, and this bench has another driver")
    with connect(bench) as connection:
        rig = connection.rig
        volts = safe_volts(bench, rig.limits) / 2
        heard = _play(bench, rig, [(_METER_HERTZ, volts)], seconds)[0]
        input_scale = rig.limits.range
    if np.abs(heard).max() >= 0.97 * input_scale or np.ptp(heard) < _FAINT * input_scale:
        raise InstrumentError(
            "the reference input is silent or clips; wire it to the drive's output, and set the "
            "input's gain to somewhere between"
        )
    if not 0 < (true := math.sqrt(2) * read_meter()) < math.inf:
        raise InputError("the meter's reading must be above 0 V")
    seen = abs(_tones(bench, heard, [_METER_HERTZ], seconds)[0])
    return {
        "generator.full_scale": spell(bench.generator.full_scale * true / volts, "V", 3),
        "digitiser.full_scale": spell(input_scale * true / seen, "V", 3),
    }


def tone_verdicts(bench: Bench, rig: Rig) -> Iterator[Verdict]:
    """Play loud, quiet, loud and high, into two inputs that are both wired to the drive."""
    volts, top = _test_volts(bench, rig), _TOP * bench.digitiser.rate
    tones = [(_TONE_HERTZ, volts), (_TONE_HERTZ, volts / 10), (_TONE_HERTZ, volts), (top, volts)]
    hertz, played = map(np.array, zip(*tones, strict=True))
    heard = _play(bench, rig, tones, _TONE_SECONDS)
    reference, readout = (
        _tones(bench, row, hertz, _TONE_SECONDS, heard[0]) / played for row in heard[:2]
    )
    gain = abs(reference[0])
    if gain < _FAINT:
        return  # The loop-back says what is not wired.

    def verdict(test: str, value: float, reading: str, failed: bool, remedy: str) -> Verdict:
        return Verdict(test, "sound card", float(value), reading, remedy if failed else "")

    scale = spell(rig.limits.range / gain, "V", 3)
    remedy = f'set digitiser.full_scale = "{scale}", or run `innocap calibrate`'
    yield verdict("full scale", gain, f"{gain:.3f} of nominal", abs(gain - 1) > 0.02, remedy)
    spread = np.ptp(np.abs(reference[:3])) / gain
    reading = f"varies {spread:.1%} with level and time"
    yield verdict("steady gain", spread, reading, spread > 0.01, _UNPROCESSED)
    passed = abs(reference[3]) / gain
    reading = f"{_decibels(passed)} at {spell(top, 'Hz')}"
    remedy = f"set the system and digitiser.rate to the card's own rate, or {_UNPROCESSED}"
    yield verdict("resampling", passed, reading, passed < 0.5, remedy)
    if abs(readout[0]) < gain / 3:
        reading = f"{_decibels(abs(readout[0]) / gain)} of the reference"
        remedy = "wire it to the source; if it is unplugged, this is the crosstalk between inputs"
        yield Verdict("signal", "readout", abs(readout[0]) / gain, reading, remedy)
        return
    if np.array_equal(heard[0], heard[1]):
        remedy = f"the inputs are mixed into one; record in stereo, and {_UNPROCESSED}"
        yield verdict("crosstalk", 1.0, "both inputs are identical", True, remedy)
    # Squaring keeps an inverted channel, which the loop-back names, from passing for a delay.
    turn = np.angle((readout[0] / reference[0]) ** 2) / 2
    skew = turn / (2 * np.pi * _TONE_HERTZ) * bench.digitiser.rate
    failed = abs(skew - bench.digitiser.skew) > 0.1
    yield verdict("skew", skew, f"{skew:+.2f} samples", failed, f"set digitiser.skew = {skew:.2f}")


def leak_verdict(bench: Bench) -> Verdict:
    """Play on the output that is not wired. Whatever is heard has leaked."""
    spare = 2 if bench.generator.drive == 1 else 1
    other = bench.changed({"generator.drive": spare})
    with connect(other) as connection:
        volts = _test_volts(other, connection.rig)
        heard = _play(other, connection.rig, [(_TONE_HERTZ, volts)], _TONE_SECONDS)[0]
    times = np.arange(len(heard)) / bench.digitiser.rate
    area = abs(np.vdot(np.exp(2j * np.pi * _TONE_HERTZ * times), heard)) / bench.digitiser.rate
    leak = 2 * area / _TONE_SECONDS / volts
    remedy = f"leave output {spare} unwired, and {_UNPROCESSED}" if leak > 0.01 else ""
    return Verdict("crosstalk", f"output {spare}", leak, _decibels(leak), remedy)


def _test_volts(bench: Bench, rig: Rig) -> float:
    return min(_MOST_VOLTS * bench.generator.full_scale / 2, safe_volts(bench, rig.limits) / 2)


def _play(bench: Bench, rig: Rig, tones: list[tuple[float, float]], seconds: float) -> Array:
    """(channels, samples) volts recorded of some (hertz, peak volts), one after the other."""
    peaks = Peaks(max(volts for _, volts in tones))
    check_peaks(bench, rig.limits, peaks)
    rate = _HOLDS * bench.digitiser.rate
    times = np.arange(round(seconds * rate)) / rate
    wave = np.concatenate([volts * np.sin(2 * np.pi * hertz * times) for hertz, volts in tones])
    ranges = (rig.limits.range,) * len(bench.channels)
    rig.configure(Request(rate, len(wave), len(wave), peaks.at_outputs(bench), ranges))
    capture = persist(lambda: rig.play((wave / bench.network.drive_gain).astype(np.float32)[None]))
    return np.array([to_volts(*row) for row in zip(capture.codes, capture.scaling, strict=True)])


def _tones(
    bench: Bench, heard: Array, hertz: Array | list[float], seconds: float, cue: Array | None = None
) -> Array:
    """Each tone's complex amplitude. The first begins where `cue`, or `heard`, grows loud."""
    rate, level = bench.digitiser.rate, np.abs(heard if cue is None else cue)
    onset = int(np.argmax(level > level.max() / 3))
    amplitudes = []
    for place, frequency in enumerate(hertz):
        first, last = place * seconds + _SETTLING_SECONDS, (place + 1) * seconds - _SETTLING_SECONDS
        samples = np.arange(onset + round(first * rate), onset + round(last * rate))
        window = np.hanning(len(samples)) * np.exp(-2j * np.pi * frequency * samples / rate)
        amplitudes.append(4 * np.mean(window * np.take(heard, samples, mode="clip")))
    return np.array(amplitudes)


def _decibels(ratio: float) -> str:
    return f"{20 * math.log10(max(ratio, 1e-6)):+.1f} dB"
