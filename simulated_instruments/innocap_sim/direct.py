"""A bench with no wire: a rig that plays straight into the table, for large simulated sweeps."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from innocap.bench import Bench, Capture, Limits, Request, Settings
from innocap.config.units import spell
from innocap.errors import InstrumentError, InstrumentFault
from innocap_sim.table import Table

_RAILS = (-32768, 32767)
_LEAST_RANGE = 1e-3
_FAULTS = {
    "missed_trigger": "the simulated digitiser missed its trigger",
    "short_block": "the simulated digitiser returned too short a record",
    "overflow": "the simulated digitiser's buffer overflowed",
}
_served: dict[str, Table] = {}


class DirectRig:
    """An ideal generator, and a 16-bit digitiser with one code rms of noise and its own clock."""

    limits = Limits(rate=100e6, samples=2**24, volts=10.0, record=2**25, in_step=True)

    def __init__(self, table: Table) -> None:
        self._table = table
        self._settings: Settings | None = None
        self._last: Capture | None = None

    def configure(self, request: Request) -> Settings:
        if request.rate > self.limits.rate:
            raise InstrumentError(
                f"the simulated generator was asked for {spell(request.rate, 'S/s')}; "
                f"lower generator.rate to {spell(self.limits.rate, 'S/s')} or less"
            )
        ranges = tuple(max(volts, _LEAST_RANGE) for volts in request.ranges)
        self._settings = Settings(request.rate, self._table.bench.digitiser.rate, ranges)
        self._last = None
        return self._settings

    def play(self, volts: NDArray[np.float32]) -> Capture:
        if not self._settings:
            raise InstrumentError("the rig must be configured before it plays")
        if (peak := max(volts.max(), -volts.min())) > self.limits.volts:
            raise InstrumentError(
                f"the waveform reaches {spell(float(peak), 'V')} and the simulated generator "
                f"stops at {spell(self.limits.volts, 'V')}; lower the drive or the noise"
            )
        table = self._table
        done = time.monotonic() + volts.shape[1] / self._settings.generator_rate
        capture = self._capture(volts, self._settings)
        if table.simulation.real_time:
            time.sleep(max(0.0, done - time.monotonic()))
        for fault, message in _FAULTS.items():
            if table.strikes(fault):
                raise InstrumentFault(message)
        if not (self._last and table.strikes("stale_record")):
            self._last = capture
        return self._last

    def make_safe(self) -> None:
        """Nothing plays between calls, so there is nothing to turn off."""

    def describe(self) -> dict[str, Any]:
        return {"generator": "simulated, direct", "digitiser": "simulated, direct"}

    def _capture(self, volts: NDArray[np.float32], settings: Settings) -> Capture:
        table, flaws = self._table, self._table.simulation
        outputs = dict(zip(table.bench.outputs, volts, strict=True))
        playback = table.play(outputs, settings.generator_rate)
        interval = 1 / settings.digitiser_rate
        length = volts.shape[1] / settings.generator_rate
        margin = (
            8 * interval + 6 * flaws.trigger_jitter + length * abs(flaws.clock_offset_ppm) / 1e6
        )
        # A free-running clock ticks anywhere within one interval of the trigger.
        start = table.rng.uniform(0, interval) - margin
        count = math.ceil((length + 2 * margin) / interval)
        recorded = playback.record(table.bench.channels, start, interval, count)
        steps = np.array(settings.ranges) / _RAILS[1]
        codes = np.empty(recorded.shape, np.int16)
        for row, step in enumerate(steps):
            codes[row] = table.digitise(recorded[row], step, 0.0, step, *_RAILS)
        return Capture(codes, np.column_stack([np.zeros_like(steps), steps]), _RAILS)


@contextmanager
def serve(bench: Bench) -> Iterator[Table]:
    """Set up a table that `connect` can find, within this process, by its bench's address."""
    address = f"direct:{uuid4()}"
    _served[address] = Table(bench.changed({"generator.address": address}))
    try:
        yield _served[address]
    finally:
        del _served[address]


@contextmanager
def connect(bench: Bench) -> Iterator[DirectRig]:
    """The rig on a table that `serve` has set up."""
    if bench.generator.address not in _served:
        raise InstrumentError(
            f"no direct bench is at {bench.generator.address!r}: one lives only inside the "
            "process that serves it. Remove generator.address and keep a [simulation] table"
        )
    yield DirectRig(_served[bench.generator.address])
