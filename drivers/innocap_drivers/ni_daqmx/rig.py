"""One card as generator and digitiser: the outputs lead, and the inputs run on their clock."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from nidaqmx.constants import AcquisitionType, TaskMode, WriteRelativeTo
from nidaqmx.errors import Error
from nidaqmx.stream_readers import AnalogUnscaledReader
from nidaqmx.stream_writers import AnalogMultiChannelWriter
from numpy.typing import NDArray

from innocap.bench import Bench, Capture, Cost, Limits, Request, Settings
from innocap.config.units import spell
from innocap.errors import InputError, InstrumentError
from innocap_drivers.ni_daqmx.card import TERMINALS, survey
from innocap_drivers.ni_daqmx.link import CardLink, transcript

_LONGEST = 10_000_000  # Buffers are in the computer's memory, so the card sets no limit.
# Seconds a read. The native library does not return for Ctrl-C, and the card idles during the last.
_PIECE = 0.1
# Assumed, for forecasts: seconds to commit both tasks, to restart them, and to write one sample.
_COMMITTING, _RESTARTING, _WRITING = 0.05, 0.01, 1e-7


@dataclass(frozen=True)
class _Armed:
    """What was read back from the committed tasks."""

    settings: Settings
    scaling: NDArray[np.float64]
    rails: tuple[int, int]
    skews: tuple[float, ...] | None


class DaqRig:
    def __init__(self, link: CardLink, bench: Bench) -> None:
        self._link, self._bench = link, bench
        with link.doing("identify the card"):
            self._card = card = survey(link, bench)
        transcript.debug("%s: %s", link.address, card)
        self.limits = Limits(
            rate=card.rate,
            samples=_LONGEST,
            volts=card.output_ranges[-1],
            record=_LONGEST + 1,
            shared_clock=True,
            current=card.current,
            range=card.input_ranges[-1],
            cost=_cost,
            in_step=True,
        )
        # Some cards cannot be asked for this name.
        self._clock = f"/{card.outputs[0].strip('/').rpartition('/')[0]}/ao/SampleClock"
        self._tasks: dict[str, Any] = {}
        self._request: Request | None = None
        self._armed: _Armed | None = None

    def describe(self) -> dict[str, Any]:
        return {"generator": self._card.identity, "digitiser": self._card.identity}

    def configure(self, request: Request) -> Settings:
        self._check_rate(request.rate)
        self._armed = self._arm(request)
        self._request = request
        return self._armed.settings

    def play(self, volts: NDArray[np.float32]) -> Capture:
        if not self._request or volts.shape != (len(self._card.outputs), self._request.samples):
            raise InputError(f"a waveform of shape {volts.shape} was not configured; configure it")
        try:
            self._armed = armed = self._armed or self._arm(self._request)
            codes = self._exchange(volts, armed.settings.generator_rate)
        except BaseException:
            # A stopped output keeps its last value. Should this fail too, the first cause matters.
            with suppress(InstrumentError):
                self.make_safe()
            raise
        return Capture(codes, armed.scaling, armed.rails, armed.skews)

    def make_safe(self) -> None:
        with self._link.doing("set the outputs to 0 V"):
            self._release()
            outputs = self._open_outputs(self.limits.volts)
            zeros = np.zeros((len(self._card.outputs), 1))
            AnalogMultiChannelWriter(outputs.out_stream, auto_start=True).write_many_sample(zeros)
            self.close()

    def close(self) -> None:
        self._armed = None
        while self._tasks:
            # A task that cannot be reached now is discarded before its name is next used.
            with suppress(Error):
                self._tasks.popitem()[1].close()

    def _release(self) -> None:
        self.close()
        self._link.discard("ao")
        self._link.discard("ai")

    def _open_outputs(self, full_scale: float) -> Any:
        self._tasks["ao"] = task = self._link.task("ao")
        for name in self._card.outputs:
            task.ao_channels.add_ao_voltage_chan(name, min_val=-full_scale, max_val=full_scale)
        return task

    def _check_rate(self, rate: float) -> None:
        # A multiplexed card that is asked for too much only warns, and its inputs do not settle.
        if rate > self.limits.rate * (1 + 1e-9):
            raise InstrumentError(
                f"{spell(rate, 'S/s')} is too fast for a {self._card.identity['model']} with "
                f"{len(self._card.inputs)} inputs; its limit is {spell(self.limits.rate, 'S/s')}. "
                "Lower generator.rate, or record fewer channels"
            )

    def _arm(self, request: Request) -> _Armed:
        """Build and commit both tasks, so that a playback has only to start and stop them."""
        card, link = self._card, self._link
        output_range = _narrowest(card.output_ranges, max(request.peaks), "output", "the drive")
        ranges = [
            _narrowest(card.input_ranges, least, "input", "digitiser.range or the drive")
            for least in request.ranges
        ]
        count = _edges(request.samples)
        finite = {"sample_mode": AcquisitionType.FINITE, "samps_per_chan": count}
        with link.doing(f"commit {count} samples at {request.rate:g} S/s on {card.outputs}"):
            self._release()
            outputs = self._open_outputs(output_range)
            outputs.timing.cfg_samp_clk_timing(request.rate, **finite)
            outputs.out_stream.output_buf_size = count
            outputs.out_stream.relative_to = WriteRelativeTo.FIRST_SAMPLE
            outputs.control(TaskMode.TASK_COMMIT)
            rate = outputs.timing.samp_clk_rate
        self._check_rate(rate)
        with link.doing(f"run {card.inputs}, ranges {ranges} V, on the outputs' sample clock"):
            self._tasks["ai"] = inputs = link.task("ai")
            wiring = TERMINALS[self._bench.digitiser.terminals]
            for name, size in zip(card.inputs, ranges, strict=True):
                inputs.ai_channels.add_ai_voltage_chan(name, "", wiring, -size, size)
            inputs.timing.cfg_samp_clk_timing(rate, self._clock, **finite)
            inputs.control(TaskMode.TASK_COMMIT)
            armed = self._read_back(outputs, inputs, rate)
        transcript.debug("%s: %s", link.address, armed.settings)
        return armed

    def _read_back(self, outputs: Any, inputs: Any, rate: float) -> _Armed:
        channels = list(inputs.ai_channels)
        bits = round(channels[0].ai_resolution)
        scaling = np.array([channel.ai_dev_scaling_coeff for channel in channels])
        if bits > 16 or scaling.shape[1] > 4:
            raise InstrumentError(
                f"a {self._card.identity['model']} gives {bits}-bit codes with {scaling.shape[1]} "
                "scaling terms; the limits are 16 and 4. Use a 16-bit X Series or M Series card"
            )
        convert_rate = inputs.timing.ai_conv_rate if self._card.multiplexed else None
        skews = tuple(n / convert_rate for n in range(len(channels))) if convert_rate else None
        details = {
            "output_range": outputs.ao_channels[0].ao_max,
            "terminals": [channel.ai_term_cfg.name for channel in channels],
            "sample_clock": self._clock,
            "convert_rate": convert_rate,
            "bits": bits,
        }
        settings = Settings(rate, rate, tuple(channel.ai_max for channel in channels), details)
        return _Armed(settings, scaling, (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1), skews)

    def _exchange(self, volts: NDArray[np.float32], rate: float) -> NDArray[np.int16]:
        outputs, inputs, timeout = self._tasks["ao"], self._tasks["ai"], self._bench.timeout
        count = _edges(volts.shape[1])
        # The native library takes only C-ordered float64, whatever the gRPC client lets through.
        padded = np.zeros((len(volts), count))
        padded[:, : volts.shape[1]] = volts
        with self._link.doing(f"write {count} samples to each output"):
            self._link.write(outputs, padded, timeout)
        with self._link.doing(f"record {count} samples of each input"):
            inputs.start()
            outputs.start()
            reader = AnalogUnscaledReader(inputs.in_stream)
            pieces, step = [], math.ceil(_PIECE * rate)
            for first in range(0, count, step):
                piece = np.empty((len(self._card.inputs), min(step, count - first)), np.int16)
                reader.read_int16(piece, piece.shape[1], piece.shape[1] / rate + timeout)
                pieces.append(piece)
            outputs.wait_until_done(timeout)
            outputs.stop()
            inputs.stop()
        return np.hstack(pieces)[:, : volts.shape[1] + 1]


def _cost(request: Request, samples: int) -> Cost:
    """Inputs are read while they record, so reading adds nothing."""
    return Cost(
        record=_RESTARTING + samples / request.rate,
        digitiser_rate=request.rate,
        load=_WRITING * samples * len(request.peaks),
        setup=3 * _COMMITTING,
        ranging=_COMMITTING,
    )


def _edges(samples: int) -> int:
    """The ticks of the sample clock for an upload.

    An input sample shows the output before it, so the last output needs one more tick. Some cards
    take only an even number of samples.
    """
    return samples + 2 - samples % 2


def _narrowest(ranges: list[float], volts: float, side: str, remedy: str) -> float:
    if volts > ranges[-1]:
        raise InstrumentError(
            f"{spell(volts, 'V')} is beyond the card's widest {side} range, "
            f"{spell(ranges[-1], 'V')}; lower {remedy}"
        )
    return min(size for size in ranges if size >= volts)
