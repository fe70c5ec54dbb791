"""The whole chain against the closed form: each rig, bad clocks and instrument faults."""

import tracemalloc
from dataclasses import replace
from unittest import mock

import numpy as np

from innocap.acquisition import traces
from innocap.acquisition.operator import Operator
from innocap.api import load
from innocap.signals.reference import ReferenceMatch
from innocap.theory import bench_model
from tests.runs import measured, split_at

TEMPERATURES = [0.01, 0.1, 1, 10]
SLOW_SCOPE = {
    "digitiser.rate": 200e3,
    "circuit.beta": 0.5,
    "noise.temperature": 0.007,
    "symbols": 500,
    "inputs": 1,
    "trials": 8,
}
"""A quiet Duffing circuit, at 20 samples a carrier cycle."""
FAULTS = ["missed_trigger", "stale_record", "short_block", "dropped_connection", "late_reply"]
CARDS = {
    card: ("sim-rlc-ni", {"simulation.generator": card, "noise.rate": rate})
    for card, rate in [("USB-6363", 200e3), ("USB-6366", 200e3), ("USB-6211", 100e3)]
}


def closed_form(point, protocol, bench):
    """C_ip by proposition III.1, with the floor that was recorded at this point."""
    (floor,) = point.rows("floor")
    here = protocol.at(point.coords)
    covariance = np.atleast_2d(np.cov(point.readout(floor).T))
    timing = point.sampling.symbol_time, point.sampling.samples_per_symbol
    return float(bench_model(here, bench, *timing, floor=covariance).c_ip(here.noise.temperature))


def rlc_row(out, taps, seed, bench="sim-rlc", **overrides):
    """(measured split, closed form) at each temperature."""
    overrides |= {"taps": taps, "seed": seed, "simulation.seed": seed}
    overrides["sweep.noise.temperature"] = TEMPERATURES
    files = load("rlc-quick", bench, overrides)
    run = measured(out, "rlc-quick", bench, overrides)
    return [(split_at(point), closed_form(point, *files)) for point in run.points]


def bad_clock(folder, bench="sim-duffing"):
    """C_i with a flawless clock, with 2 samples of jitter and 100 ppm, and with those unaligned."""

    def c_i(name, jitter, ppm):
        clock = {"simulation.trigger_jitter": jitter, "simulation.clock_offset_ppm": ppm}
        with mock.patch("innocap.acquisition.plan._UPLOAD", 1):  # A trigger for every trial.
            run = measured(folder / name, "duffing-sweep", bench, SLOW_SCOPE | clock)
        return split_at(run.points[0]).c_i

    starts, align = [], traces.align

    def trusting_the_trigger(*arguments):
        (found,) = align(*arguments)
        starts.append(found.start)
        return [replace(found, start=starts[0], ratio=1.0)]

    flawless, aligned = c_i("flawless", 0, 0), c_i("aligned", 10e-6, 100)
    with (
        mock.patch.object(traces, "align", trusting_the_trigger),
        mock.patch.object(
            traces, "compare", lambda _, __, rough, *___: ReferenceMatch(rough, (1, 1))
        ),
    ):
        return flawless, aligned, c_i("unaligned", 10e-6, 100)


class Memory(Operator):
    def __init__(self):
        self.held = {}

    def progress(self, done, planned):
        self.held[done] = tracemalloc.get_traced_memory()[0]


def faulty_run(out, inputs):
    """Ten trials an input, one upload each, with a fault on one upload in ten."""
    overrides = {"inputs": inputs, "trials": 10, "symbols": 200, "timeout": 0.5}
    overrides |= {f"simulation.{fault}": 0.02 for fault in FAULTS}
    memory = Memory()
    tracemalloc.start()
    with mock.patch("innocap.acquisition.plan._UPLOAD", 1):
        run = measured(out, "rlc-quick", "sim-rlc", overrides, operator=memory)
    tracemalloc.stop()
    (point,) = run.points
    held = np.array(list(memory.held.values())) / 1e6
    tenths = [float(np.median(part)) for part in np.array_split(held, 10)]
    return point, closed_form(point, *load("rlc-quick", "sim-rlc", overrides)), tenths


def pairs(models):
    """Bench names and overrides for some (generator, scope) models."""
    return {
        f"{generator}+{scope}": (
            "sim-rlc",
            {"simulation.generator": generator, "simulation.digitiser": scope},
        )
        for generator, scope in models
    }


def against_closed_form(out, bench, changes):
    """The split that `rlc-quick` measures, and C_ip in closed form with the measured floor."""
    (point,) = measured(out, "rlc-quick", bench, changes).points
    return split_at(point), closed_form(point, *load("rlc-quick", bench, changes))
