"""What each record plays. It follows from the seed and the record's indices alone."""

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

    @property
    def _hold(self) -> int:
        return self.samples_per_symbol // self.protocol.noise_per_symbol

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
        return Peaks(drive, GAUSSIAN_PEAK * self._noise_rms)

    def _rng(self, stream: int, *indices: int) -> np.random.Generator:
        key = (self.point, stream, *indices)
        return np.random.default_rng(np.random.SeedSequence(self.protocol.seed, spawn_key=key))

    def symbols(self, input: int) -> Array:
        """(symbols,) values, as the store keeps them."""
        return self._with_washout(input)[self.protocol.washout :]

    def _with_washout(self, input: int) -> Array:
        """(washout + symbols,) values. A file's input is led in by its own last symbols."""
        washout, count = self.protocol.washout, self.protocol.symbols
        if self.from_file is not None:
            return np.take(self.from_file[input], np.arange(-washout, count), mode="wrap")
        return random_symbols(self._rng(_SYMBOLS, input), self.protocol.drive.law, washout + count)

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
