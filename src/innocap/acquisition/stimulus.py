"""What each record plays. It follows from the seed and the record's indices alone."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from innocap.acquisition.playback import Body
from innocap.acquisition.safety import Peaks
from innocap.errors import InputError
from innocap.protocol import Protocol
from innocap.signals.equalisation import message, received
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


def file_symbols(protocol: Protocol, drives: int) -> Array | None:
    """`drive.file` as (inputs, symbols), with a last axis for several drives; None without one."""
    path = protocol.drive.file
    if path is None:
        return None
    from innocap.importers.reading import read_file

    arrays = [np.squeeze(channel.values) for channel in read_file(path).channels.values()]
    is_table = len({array.shape[:1] for array in arrays}) == 1 and all(
        array.ndim in (1, 2) and np.isfinite(array).all() for array in arrays
    )
    if not is_table or (values := np.column_stack(arrays)).shape[1] != drives:
        raise InputError(
            f"drive.file {path} must hold one column of numbers for each drive ({drives} in all), "
            "with no gaps"
        )
    if not np.ptp(values, axis=0).all():
        raise InputError(f"drive.file {path} holds one value throughout; an input must vary")
    needed = protocol.inputs * protocol.symbols
    if len(values) < needed or (len(values) > needed and not protocol.stop.adds_inputs):
        raise InputError(
            f"drive.file {path} holds {len(values):,} symbols, and inputs x symbols is "
            f"{needed:,}; make them agree, as with symbols = {len(values) // protocol.inputs}"
        )
    whole = len(values) // protocol.symbols * protocol.symbols
    symbols = np.asarray(values[:whole].reshape(-1, protocol.symbols, drives), float)
    return symbols if drives > 1 else symbols[..., 0]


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
    """The point whose random numbers it plays: its own, or the first of a paired sweep."""
    skipped: int
    """That point's wash-out. So many symbols, and their noise, are drawn before step 0."""
    from_file: Array | None
    samples_per_symbol: int
    rate: float
    """Of the generator, as read back."""
    drives: int = 1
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
        return GAUSSIAN_PEAK if self.protocol.drive.law in ("gaussian", "channel") else 1.0

    @property
    def peaks(self) -> Peaks:
        largest = self._largest_symbol * max(map(abs, self.protocol.mask))
        drive = self.protocol.drive.amplitude * largest
        return Peaks(drive + abs(self.protocol.drive.offset), GAUSSIAN_PEAK * self._noise_rms)

    def _rng(self, stream: int, *indices: int) -> np.random.Generator:
        key = (self.point, stream, *indices)
        return np.random.default_rng(np.random.SeedSequence(self.protocol.seed, spawn_key=key))

    def symbols(self, input: int) -> Array:
        """(symbols,) or (symbols, drives): the store's, else the file's, else random ones."""
        if self.stored and (held := self.stored(input)) is not None:
            return held
        if self.from_file is not None:
            return np.asarray(self.from_file[input, : self.protocol.symbols])
        return self._drawn(input)[self.skipped :]

    def _drawn(self, input: int) -> Array:
        streams = [self._rng(_SYMBOLS, input)]
        streams += [self._rng(_SYMBOLS, input, drive) for drive in range(1, self.drives)]
        columns = [self._column(rng, input) for rng in streams]
        return np.column_stack(columns) if self.drives > 1 else columns[0]

    def _column(self, rng: np.random.Generator, input: int) -> Array:
        """One drive's symbols. On a channel, each drive hears one message with noise of its own."""
        drive, count = self.protocol.drive, self.protocol.symbols
        if drive.law != "channel":
            return random_symbols(rng, drive.law, self.skipped + count)
        heard = received(message(self.protocol.seed, input, count), drive.snr, rng)
        return _from_step(-self.skipped, heard)

    def _with_washout(self, input: int) -> Array:
        """An input led in by its own last symbols, so that the store holds all that is played."""
        symbols, washout = self.symbols(input), self.protocol.washout
        if self.drawn_washout and np.array_equal((drawn := self._drawn(input))[washout:], symbols):
            return drawn
        return _from_step(-washout, symbols)

    def body(self, record: Record) -> Body:
        """The drive and the noise of a record."""
        drive = self.protocol.drive
        symbols = self._with_washout(record.input)
        if record.kind == "floor":
            symbols[:] = 0
        if record.kind == "lead_in":
            symbols[: self.protocol.washout] = record.repeat * np.abs(symbols).max()
        shape = symbol_shape(self.samples_per_symbol, drive.cycles, self.protocol.mask)
        volts = np.outer(symbols.T.astype(np.float32), (drive.amplitude * shape).astype(np.float32))
        volts = volts.reshape(*symbols.shape[1:], -1)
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
        values = self.samples_per_symbol // self._hold
        drawn = gaussian(rng, (self.skipped + self.protocol.symbols) * values).reshape(-1, values)
        noise = self._noise_rms * _from_step(self.skipped - self.protocol.washout, drawn)
        return volts, noise.astype(np.float32).repeat(self._hold)


def _from_step(first: int, rows: Array) -> Array:
    """The rows from `first` on. Those before row 0 are the last ones over again."""
    return np.take(rows, np.arange(first, len(rows)), axis=0, mode="wrap")
