"""A sound card as generator and digitiser, through `sounddevice` and PortAudio."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from innocap.bench import Bench, Capture, Limits, Request, Settings
from innocap.bench.rig import Cost
from innocap.bench.sound import device_list, sounddevice
from innocap.config.units import spell
from innocap.errors import InputError, InstrumentError, InstrumentFault

_TRANSCRIPT = logging.getLogger("innocap.transcript")
_FLAT, _SILENT = 0.45, 0.49
"""The low-pass before the card is flat up to one share of its rate, and nothing from the other."""
_OVERSHOOT = 2.0
"""The low-pass and the card's AC coupling each let a waveform swing past its own peak."""
_LEAD, _TAIL = 0.1, 0.5
"""Seconds of silence around a playback. The tail covers the latency, which is reported wrongly."""
_LONGEST = 120.0
_LOWEST_HERTZ = 100.0
_FASTEST = 16
"""Held samples for each of the card's."""
_FULL_CODE = 2**23
_SUREST_CODE = int(0.98 * _FULL_CODE)
"""A converter's own high-pass moves a clipped top a little."""


@contextmanager
def connect(bench: Bench) -> Iterator["SoundCard"]:
    """The device at `generator.address`, recorded by that at `digitiser.address` or by itself."""
    if bench.generator.noise is not None:
        raise InputError("a sound card sums the noise into the drive; remove generator.noise")
    yield SoundCard(bench)


class SoundCard:
    """Plays each held waveform band-limited, at the card's own rate: `digitiser.rate`."""

    def __init__(self, bench: Bench) -> None:
        self._audio, self._bench, self._rate = sounddevice(), bench, bench.digitiser.rate
        generator, digitiser = bench.generator, bench.digitiser
        self._output = self._find("output", generator.address, bench.outputs)
        self._input = self._find("input", digitiser.address or generator.address, bench.channels)
        self._input_scale = digitiser.full_scale or generator.full_scale
        self._request: Request | None = None
        self._stream: Any = None
        self.limits = Limits(
            rate=_FASTEST * self._rate,
            samples=int(_LONGEST * self._rate),
            volts=generator.full_scale / _OVERSHOOT,
            record=int(_LONGEST * self._rate),
            range=self._input_scale,
            lowest=_LOWEST_HERTZ,
            reach=lambda peak: _OVERSHOOT * peak,
            cost=lambda request, samples: Cost(_LEAD + samples / request.rate + _TAIL, self._rate),
        )

    def describe(self) -> dict[str, Any]:
        return {"generator": self._name(self._output), "digitiser": self._name(self._input)}

    def configure(self, request: Request) -> Settings:
        if max(request.peaks) > self.limits.volts * (1 + 1e-9):
            raise InstrumentError(
                f"the sound card cannot play {spell(max(request.peaks), 'V')}; its limit is "
                f"{spell(self.limits.volts, 'V')}, half of generator.full_scale"
            )
        self._ratio = _simple_ratio(request.rate / self._rate)
        self._open(callback=lambda *_: None).close()
        self._request = request
        ranges = (self._input_scale,) * len(self._bench.channels)
        details = {"portaudio": self._audio.get_portaudio_version()[1]}
        return Settings(float(self._ratio * self._rate), self._rate, ranges, details)

    def play(self, volts: NDArray[np.float32]) -> Capture:
        if not self._request or len(volts) != 1:
            raise InputError(f"a waveform of shape {volts.shape} was not configured; configure it")
        bench = self._bench
        wave = band_limited(volts[0], self._ratio, round(_LEAD * self._rate))
        most = self.limits.reach(self._request.peaks[0])
        if not (largest := float(np.abs(wave).max())) <= most:
            raise InputError(f"the output would reach {largest:g} V, and {most:g} V was checked")
        frames = np.zeros((len(wave) + round(_TAIL * self._rate), self._outputs), np.int32)
        per_volt = 256 * (_FULL_CODE - 1) / bench.generator.full_scale
        frames[: len(wave), bench.drives[0] - 1] = np.rint(wave * per_volt)
        codes = self._exchange(frames).T[[channel - 1 for channel in bench.channels]] >> 8
        scaling = np.tile([0.0, self._input_scale / _FULL_CODE], (len(codes), 1))
        skews = (0.0, *[bench.digitiser.skew / self._rate] * len(bench.digitiser.readout))
        return Capture(codes, scaling, (-_SUREST_CODE, _SUREST_CODE), skews)

    def make_safe(self) -> None:
        """A card with no stream is silent."""
        stream, self._stream = self._stream, None
        if stream:
            stream.close()

    @property
    def _outputs(self) -> int:
        """A stream of one channel would be played on both."""
        return int(min(max(2, self._bench.drives[0]), self._output["max_output_channels"]))

    def _exchange(self, frames: NDArray[np.int32]) -> NDArray[np.int32]:
        """Play (frames, outputs), and record as many (frames, inputs)."""
        recorded = np.zeros((len(frames), max(self._bench.channels)), np.int32)
        done, dropouts, position = threading.Event(), [], 0

        def callback(heard: Any, out: Any, count: int, _time: object, status: Any) -> None:
            nonlocal position
            part = frames[position : position + count]
            out[: len(part)], out[len(part) :] = part, 0
            recorded[position : position + count] = heard[: len(part)]
            # A stream may stumble as it starts, which the silence ahead of the waveform absorbs.
            if status and position > _LEAD / 2 * self._rate:
                dropouts.append(str(status))
            position += len(part)
            if position == len(frames):
                done.set()

        _TRANSCRIPT.debug("sound card > %d frames", len(frames))
        try:
            self._stream = self._open(callback)
            self._stream.start()
            # In short waits, which let Ctrl-C through on Windows.
            tenths = math.ceil(10 * (len(frames) / self._rate + self._bench.timeout))
            finished = any(done.wait(0.1) for _ in range(tenths))
        except self._audio.PortAudioError as error:
            raise InstrumentFault(f"the sound card did not start ({error})") from error
        finally:
            self.make_safe()
        _TRANSCRIPT.debug("sound card < %d frames; %s", position, dropouts or "no dropout")
        if dropouts or not finished:
            raise InstrumentFault(
                f"the sound card dropped samples ({dropouts[0] if dropouts else 'it stopped'}); "
                "if this recurs, close other programs or lower digitiser.rate"
            )
        return recorded

    def _open(self, callback: Any) -> Any:
        try:
            return self._audio.Stream(
                samplerate=self._rate,
                device=(self._input["index"], self._output["index"]),
                channels=(max(self._bench.channels), self._outputs),
                dtype="int32",
                latency="high",
                extra_settings=(self._unmixed(self._input), self._unmixed(self._output)),
                dither_off=True,
                callback=callback,
            )
        except self._audio.PortAudioError as error:
            raise InstrumentError(
                f"cannot open {self._name(self._output)} at {spell(self._rate, 'S/s')} ({error}); "
                "set digitiser.rate to a rate that it has, such as "
                f"{spell(self._output['default_samplerate'], 'S/s')}, close other programs that "
                "use it, and on Windows allow exclusive mode"
            ) from error

    def _unmixed(self, device: dict[str, Any]) -> Any:
        """Settings that keep the system's mixer and resampler out of the way, where it has any."""
        if "WASAPI" in self._name(device):
            return self._audio.WasapiSettings(exclusive=True)
        if "Core Audio" in self._name(device):
            return self._audio.CoreAudioSettings(
                change_device_parameters=True, fail_if_conversion_required=True
            )
        return None

    def _name(self, device: dict[str, Any]) -> str:
        return f"{device['name']}, {self._audio.query_hostapis(device['hostapi'])['name']}"

    def _find(self, kind: str, address: str, channels: list[int]) -> dict[str, Any]:
        device: dict[str, Any] | None = None
        with suppress(ValueError, self._audio.PortAudioError):
            device = self._audio.query_devices(int(address) if address.isdigit() else address, kind)
        if not device:
            raise InstrumentError(
                f"no single sound {kind} is called {address!r}; give one of these as the "
                f"address:\n{device_list()}"
            )
        count = device[f"max_{kind}_channels"]
        if missing := [channel for channel in channels if not 1 <= channel <= count]:
            raise InstrumentError(
                f"{self._name(device)} has no {kind} {missing[0]}: it has {count}, counted from 1. "
                "A laptop's own jack has one input, so use an interface with a stereo line input"
            )
        return device


def _simple_ratio(ratio: float) -> Fraction:
    """A fraction in small numbers that is as near as two crystals are."""
    nearer = (Fraction(ratio).limit_denominator(10**digits) for digits in range(9))
    return next(near for near in nearer if math.isclose(near, ratio, rel_tol=2e-4))


def band_limited(held: NDArray[np.floating], ratio: Fraction, lead: int) -> NDArray[np.float64]:
    """The low-passed staircase of `held`, at `ratio` holds to a sample, with `lead` samples first.

    As much silence follows it, in which the filter rings out.
    """
    periods = fft.next_fast_len(math.ceil((len(held) / ratio + 2 * lead) / ratio.denominator))
    holds, samples = periods * ratio.numerator, periods * ratio.denominator
    lines = np.arange(samples // 2 + 1)
    edge = np.clip((lines / samples - _FLAT) / (_SILENT - _FLAT), 0, 1)
    delay = np.exp(-2j * np.pi * lines * (0.5 / holds + lead / samples))
    response = np.cos(np.pi / 2 * edge) ** 2 * np.sinc(lines / holds) * delay
    spectrum = fft.fft(held.astype(float), holds, norm="forward")[lines % holds]
    wave = fft.irfft(spectrum * response, samples, norm="forward")
    return np.asarray(wave[: math.ceil(len(held) / ratio) + 2 * lead])
