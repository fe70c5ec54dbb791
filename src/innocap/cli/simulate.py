"""`innocap simulate`."""

import contextlib
import time

from innocap.cli.options import BenchName, Overrides
from innocap.errors import InputError


def simulate(bench: BenchName, overrides: Overrides = None) -> None:
    """Serve a simulated bench's instruments. They listen on loopback, until Ctrl-C."""
    from innocap import config
    from innocap.bench import load_bench, served

    with served(load_bench(bench, config.parse_overrides(overrides or []))) as simulator:
        generator, digitiser = simulator.bench.generator, simulator.bench.digitiser
        if simulator.bench.driver == "direct":
            raise InputError(f"{bench} has no wire to serve; choose a SCPI or NI-DAQmx bench")
        print(f'generator.address = "{generator.address}"')
        if digitiser.address:
            print(f'digitiser.address = "{digitiser.address}"')
        for name, knob in simulator.bench.knobs.items():
            if knob.address:
                print(f'knobs.{name}.address = "{knob.address}"')
        print("# Serving. Press Ctrl-C to stop.", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)  # Unlike a lock, this lets Ctrl-C through on Windows.
