"""A run on the NI emulator, paced in real time, beside the time for which the card plays."""

import tempfile
from pathlib import Path

from benchmarks.harness import Row, best_time, command
from innocap.acquisition.measurement import rehearse
from innocap.api import load
from tests.runs import measured

FILES = "rlc-quick", "sim-rlc-ni"


def real_time_run(symbols, inputs):
    """Most of the excess is the gRPC client's, which a card on this computer does not use."""
    overrides = {"symbols": symbols, "inputs": inputs, "simulation.real_time": True}
    forecast = rehearse(*load(*FILES, overrides))
    with tempfile.TemporaryDirectory() as out:
        seconds = best_time(lambda: measured(Path(out), *FILES, overrides), 1)
    job = f"{forecast.trials} trials of {symbols / 10:g} ms in real time, USB-6363"
    note = f"{seconds / forecast.seconds - 1:.1%} longer"
    return Row(job, seconds, "its playback", forecast.seconds, note)


def sweep_time(bench):
    def sweep():
        with tempfile.TemporaryDirectory() as out:
            command("run", "duffing-sweep", "--bench", bench, "--out", Path(out, "run.zarr"))

    return best_time(sweep)


def rows():
    card, scope = map(sweep_time, ("sim-duffing-ni", "sim-duffing"))
    yield Row("`innocap run duffing-sweep` on `sim-duffing-ni`", card, "on `sim-duffing`", scope)
    # Loads the compiled code, which a run of any real length does not notice.
    with tempfile.TemporaryDirectory() as out:
        measured(Path(out), *FILES)
    yield real_time_run(1000, 25)
    yield real_time_run(10_000, 2)
