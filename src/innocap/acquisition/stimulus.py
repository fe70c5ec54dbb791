"""What each record plays. It follows from the seed and the record's indices alone."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from innocap.acquisition.playback import Body
from innocap.acquisition.safety import Peaks
from innocap.errors import InputError
from innocap.protocol import Protocol
from innocap.signals.fir import Array
from innocap.signals.waveform import (
    GAUSSIAN_PEAK,
    gaussian,
    noise_rms,
    random_symbols,
    symbol_shape,
)
from innocap.store import Record

_SYMBOLS, _NOISE, _CROSSED_NOISE, _PILOT_NOISE = range(4)


def file_symbols(protocol: Protocol) -> Array | None:
    """The symbols of `drive.file` as (inputs, symbols); None without a file."""
    path = protocol.drive.file
    if path is None:
        return None
    from innocap.importers.reading import read_file

    columns = [np.squeeze(channel.values) for channel in read_file(path).channels.values()]
    if len(columns) != 1 or columns[0].ndim != 1 or not np.isfinite(columns[0]).all():
        raise InputError(f"drive.file {path} must hold one column of numbers, with no gaps")
    (values,) = columns
    if np.ptp(values) == 0:
        raise InputError(f"drive.file {path} holds one value throughout; an input must vary")
    needed = protocol.inputs * protocol.symbols
    if values.size < needed or (values.size > needed and not protocol.stop.half_width):
        raise InputError(
            f"drive.file {path} holds {values.size:,} symbols, and inputs x symbols is "
            f"{needed:,}; make them agree, as with symbols = {values.size // protocol.inputs}"
        )
    whole = values.size // protocol.symbols * protocol.symbols
    return np.asarray(values[:whole].reshape(-1, protocol.symbols), float)


def draw_checksums() -> dict[str, int]:
    """Checksums of some random symbols and noise. NumPy may change what a seed gives."""
    rng, count = np.random.default_rng(0), 4096
    draws = {
        "noise_draws": [gaussian(rng, count)],
        "symbol_draws": [
            random_symbols(rng, law, count) for law in ("uniform", "binary", "gaussian")
        ],
    }
    return {key: zlib.crc32(np.array(values, "<f4").tobytes()) for key, values in draws.items()}


@dataclass(frozen=True)
class Stimulus:
    """The waveforms of one point."""

    protocol: Protocol
    """With the point's swept values in place."""
    point: int
    from_file: Array | None
    samples_per_symbol: int
    rate: float
    """Of the generator, as read back."""
    stored: Callable[[int], Array | None] | None = None
    """Gives an input's symbols, if a run that is being resumed holds them."""
    drawn_washout: bool = False
    """For a run that release 0.1.0 began, which drew each wash-out along with its input."""

    @property
    def _hold(self) -> int:
        return self.samples_per_symbol // self.protocol.noise_values(self.samples_per_symbol)

    @property
    def _noise_rms(self) -> float:
        noise = self.protocol.noise
        return noise_rms(noise.density, noise.temperature, self._hold / self.rate)

    @property
    def _largest_symbol(self) -> float:
        if self.from_file is not None:
            return float(np.abs(self.from_file).max())
        return GAUSSIAN_PEAK if self.protocol.drive.law == "gaussian" else 1.0

    @property
    def peaks(self) -> Peaks:
        drive = self.protocol.drive.amplitude * self._largest_symbol
        return Peaks(drive + abs(self.protocol.drive.offset), GAUSSIAN_PEAK * self._noise_rms)

    def _rng(self, stream: int, *indices: int) -> np.random.Generator:
        key = (self.point, stream, *indices)
        return np.random.default_rng(np.random.SeedSequence(self.protocol.seed, spawn_key=key))

    def symbols(self, input: int) -> Array:
        """(symbols,) values: those that the store holds, else the file's, else random ones."""
        if self.stored and (held := self.stored(input)) is not None:
            return held
        if self.from_file is not None:
            return np.asarray(self.from_file[input])
        return self._drawn(input)[self.protocol.washout :]

    def _drawn(self, input: int) -> Array:
        count = self.protocol.washout + self.protocol.symbols
        return random_symbols(self._rng(_SYMBOLS, input), self.protocol.drive.law, count)

    def _with_washout(self, input: int) -> Array:
        """An input led in by its own last symbols, so that the store holds all that is played."""
        symbols, washout = self.symbols(input), self.protocol.washout
        if self.drawn_washout and np.array_equal((drawn := self._drawn(input))[washout:], symbols):
            return drawn
        return np.take(symbols, np.arange(-washout, len(symbols)), mode="wrap")

    def body(self, record: Record) -> Body:
        """The drive and the noise of a record."""
        drive = self.protocol.drive
        symbols = self._with_washout(record.input)
        if record.kind == "floor":
            symbols[:] = 0
        if record.kind == "lead_in":
            symbols[: self.protocol.washout] = record.repeat * np.abs(symbols).max()
        shape = drive.amplitude * symbol_shape(self.samples_per_symbol, drive.cycles)
        volts = np.outer(symbols.astype(np.float32), shape.astype(np.float32)).ravel()
        if drive.offset and record.kind != "floor":
            volts += np.float32(drive.offset)
        if record.kind in ("floor", "lead_in") or not self._noise_rms:
            return volts, None
        if record.kind == "pilot":
            rng = self._rng(_PILOT_NOISE)
        elif self.protocol.noise.records:
            rng = self._rng(_CROSSED_NOISE, record.noise_record)
        else:
            rng = self._rng(_NOISE, record.input, record.repeat)
        noise = self._noise_rms * gaussian(rng, volts.size // self._hold)
        return volts, noise.astype(np.float32).repeat(self._hold)
