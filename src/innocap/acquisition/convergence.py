"""Whether the step of the program that simulates a circuit shows in the capacities."""

from dataclasses import replace

import numpy as np

from innocap.acquisition.plan import Plan
from innocap.bench.circuit import Stretch
from innocap.capacity.split import estimate
from innocap.capacity.tasks import task_capacities
from innocap.errors import option
from innocap.signals.fir import Array
from innocap.signals.readout import readouts
from innocap.store import Record

_SYMBOLS = 200
_SYMBOLS_PER_FEATURE = 10
_TASKS = {1: 6, 2: 2, 3: 1}
_HARMLESS = 0.005
"""Of the rank: the accuracy that the simulator's other circuits are held to."""
_READ_PER_SAMPLE = 4


def step_note(plans: list[Plan]) -> str | None:
    """What to tell the user, if halving the step moves a capacity of the strongest point."""
    plan = max(reversed(plans), key=lambda plan: plan.peaks.total)
    bench = plan.bench
    if not (bench.simulation and bench.circuit):
        return None
    if not bench.circuit.is_slow(bench.network.source_resistance):
        return None
    refine = bench.simulation.refine
    whole, half = (_capacities(plan, each) for each in (refine, 2 * refine))
    moved = float(np.abs(whole - half)[1:].max())
    if moved <= _HARMLESS * max(1, half[0]):
        return None
    finer = option("overrides", {"simulation.refine": 4 * refine})
    return (
        f"halving the simulator's step moves a capacity by {moved:.2g}, so the result depends on "
        f"the step; run again with {finer}. If this note stays, the circuit may be chaotic"
    )


def _capacities(plan: Plan, refine: int) -> Array:
    """The rank, C_ip and the task capacities by degree, of two short trials with no instruments."""
    bench, circuit, sampling = plan.bench, plan.bench.circuit, plan.sampling
    assert circuit and sampling.symbol_time
    outputs = dict.fromkeys(map(circuit.output_read_by, range(len(bench.digitiser.readout))))
    features = len(outputs) * plan.protocol.taps * (2 if sampling.carrier else 1)
    symbols = min(plan.protocol.symbols, max(_SYMBOLS, _SYMBOLS_PER_FEATURE * features))
    protocol = plan.protocol.model_copy(update={"symbols": symbols})
    stimulus, rate = replace(plan.stimulus, protocol=protocol), _READ_PER_SAMPLE * plan.rate
    trials = []
    for repeat in range(2):
        drive, noise = stimulus.body(Record("trial", repeat=repeat, noise_record=repeat))
        sources = np.zeros((len(circuit.input_nodes), drive.shape[-1]), np.float32)
        sources[: stimulus.drives] = drive
        if noise is not None:
            sources[0] += noise
        stretch = Stretch(sources, plan.rate, bench.network.source_resistance, refine=refine)
        motion = circuit.simulate(stretch, None)
        volts = np.empty((len(outputs), _READ_PER_SAMPLE * drive.shape[-1] + 1), np.float32)
        for output, row in zip(outputs, volts, strict=True):
            motion.sample(circuit.output_nodes[output], 0.0, 1 / rate, row)
        steps = readouts(
            volts,
            start=0.0,
            rate=rate,
            symbol_time=sampling.symbol_time,
            steps=protocol.washout + symbols,
            taps=protocol.taps,
            carrier=sampling.carrier,
            cutoff=protocol.cutoff,
        )
        trials.append(steps[protocol.washout :])
    split, tasks = estimate(trials), task_capacities(trials, stimulus.symbols(0), _TASKS)
    return np.array([split.rank, split.c_ip, *(tasks.by_degree.get(n, 0.0) for n in _TASKS)])
