"""Wall time over symbol time for `rlc-quick`, on every emulated generator with every scope.

The instruments' time is added up by a clock that does not sleep. A few pairs also run in earnest,
which adds this computer's own work.
"""

import itertools
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row
from innocap.acquisition.measurement import rehearse
from innocap.api import load
from innocap.bench import served
from innocap_sim.scpi import GENERATORS, SCOPES
from tests.drivers.bench_clock import bench_clock
from tests.runs import addresses, measured

IN_EARNEST = [("33522B", "DHO804"), ("33622A", "MSO24"), ("SDG2042X", "SDS824X HD")]


def overrides_of(generator, scope):
    models = {"simulation.generator": generator, "simulation.digitiser": scope}
    return models | {"simulation.real_time": True}


def timed(generator, scope, clock):
    """Seconds on the clock, their ratio to the trials' symbols, and the bytes uploaded."""
    overrides = overrides_of(generator, scope)
    protocol, bench = load("rlc-quick", "sim-rlc", overrides)
    with served(bench) as emulation, tempfile.TemporaryDirectory() as out:
        began = clock.monotonic()
        run = measured(Path(out), "rlc-quick", "sim-rlc", overrides | addresses(emulation.bench))
        seconds = clock.monotonic() - began
    symbols = run.committed * protocol.symbols * protocol.drive.symbol_time
    return seconds, seconds / symbols, emulation.generator.received


def rows():
    for pair in itertools.product(GENERATORS, SCOPES):
        with bench_clock() as clock:
            seconds, ratio, sent = timed(*pair, clock)
            forecast = rehearse(*load("rlc-quick", "sim-rlc", overrides_of(*pair))).seconds
        note = f"{ratio:.1f} times its symbols; {sent / 1e6:.2f} MB up; forecast {forecast:.3g} s"
        yield Row(f"rlc-quick on the {' and '.join(pair)}", seconds, note=note)
        if pair in IN_EARNEST:
            yield Row("the same in real time", timed(*pair, time)[0], "added up", seconds)
