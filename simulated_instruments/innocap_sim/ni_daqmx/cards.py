"""The cards that can be emulated, and how each rounds rates, ranges and codes."""

import math
from dataclasses import dataclass

import numpy as np
from nidaqmx.constants import ProductCategory, TerminalConfiguration
from numpy.typing import NDArray

_OVER_RANGE = 1.048  # One code is 320 uV on the 10 V range, not 305.
_SETTLING = 10e-6


@dataclass(frozen=True)
class CardModel:
    category: ProductCategory
    timebase: float
    inputs: int
    input_rate: float
    """Of one input alone."""
    scan_rate: float | None
    """Of several inputs in total, on a multiplexed card. None: each has its own converter."""
    input_ranges: tuple[float, ...]
    outputs: int
    output_rate: float
    output_ranges: tuple[float, ...]
    bits: int = 16
    only_terminals: TerminalConfiguration | None = None
    shares_clock: bool = True
    picks_engine_late: bool = False
    """Clock and trigger terminals have no name until the task is reserved, as on CompactDAQ."""
    names_terminals: bool = True
    """A task can be asked for those names. NI says that some devices lack this, but not which."""
    even_writes: bool = False
    """It refuses an odd number of output samples in all. NI does not list these devices either."""

    def terminals(self, number: int) -> list[TerminalConfiguration]:
        """The ways in which an input can be wired, the default first."""
        if self.only_terminals:
            return [self.only_terminals]
        bank = min(8, self.inputs // 2)
        paired = [] if number // bank % 2 else [TerminalConfiguration.DIFF]
        return [*paired, TerminalConfiguration.RSE, TerminalConfiguration.NRSE]

    def fastest_scan(self, channels: int) -> float:
        """The rate above which these many inputs no longer settle."""
        return self.scan_rate / channels if self.scan_rate and channels > 1 else self.input_rate

    def coerce(self, rate: float, *, is_input: bool) -> float:
        """Input rounds the timebase's divisor down, and output to the nearest."""
        divisor = self.timebase / rate
        return self.timebase / max(1, math.floor(divisor + (1e-9 if is_input else 0.5)))

    def convert_rate(self, rate: float, channels: int) -> float:
        """Conversions are padded to settle if the scan has room, and else spread evenly."""
        period = min(1 / self.fastest_scan(channels) / channels + _SETTLING, 1 / rate / channels)
        return self.coerce(1 / period, is_input=True)

    def scaling(self, number: int, full_scale: float) -> NDArray[np.float64]:
        """The calibration cubic from codes to volts, constant first. Each converter has its own."""
        converter = 0 if self.scan_rate else number
        shape = np.array([4e-4 - 1e-4 * converter, 1 + 5e-4 * converter, 6e-5, -2e-4])
        per_code = np.power(2.0, (1 - self.bits) * np.arange(4))
        return np.asarray(_OVER_RANGE * full_scale * shape * per_code)


CARDS = {
    "USB-6363": CardModel(
        ProductCategory.X_SERIES_DAQ,
        timebase=100e6,
        inputs=32,
        input_rate=2e6,
        scan_rate=1e6,
        input_ranges=(0.1, 0.2, 0.5, 1, 2, 5, 10),
        outputs=4,
        output_rate=100e6 / 35,
        output_ranges=(5, 10),
    ),
    "USB-6366": CardModel(
        ProductCategory.X_SERIES_DAQ,
        timebase=100e6,
        inputs=8,
        input_rate=2e6,
        scan_rate=None,
        input_ranges=(1, 2, 5, 10),
        outputs=2,
        output_rate=100e6 / 30,
        output_ranges=(5, 10),
        only_terminals=TerminalConfiguration.DIFF,
    ),
    "USB-6211": CardModel(
        ProductCategory.M_SERIES_DAQ,
        timebase=20e6,
        inputs=16,
        input_rate=250e3,
        scan_rate=250e3,
        input_ranges=(0.2, 1, 5, 10),
        outputs=2,
        output_rate=250e3,
        output_ranges=(10,),
        names_terminals=False,
        even_writes=True,
    ),
    "USB-6003": CardModel(
        ProductCategory.USBDAQ,
        timebase=80e6,
        inputs=8,
        input_rate=100e3,
        scan_rate=100e3,
        input_ranges=(10,),
        outputs=2,
        output_rate=5e3,
        output_ranges=(10,),
        shares_clock=False,
    ),
    "USB-4431": CardModel(
        ProductCategory.DSA,
        timebase=12.288e6,
        inputs=4,
        input_rate=102.4e3,
        scan_rate=None,
        input_ranges=(10,),
        outputs=1,
        output_rate=96e3,
        output_ranges=(3.5,),
        bits=24,
        only_terminals=TerminalConfiguration.PSEUDO_DIFF,
        shares_clock=False,
    ),
}
