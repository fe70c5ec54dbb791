"""Small simulated runs, for any test that needs one."""

import numpy as np

from innocap import estimate
from innocap.acquisition.measurement import measure
from innocap.acquisition.operator import Operator
from innocap.api import load


def measured(out, protocol="rlc-quick", bench="sim-rlc-direct", overrides=None, **options):
    """Store a run without analysing it."""
    options = {"resume": False, "operator": Operator()} | options
    return measure(*load(protocol, bench, overrides), out, **options)


def trials_of(point):
    """A point's readouts as (inputs, trials, steps, features)."""
    rows = sorted(point.rows("trial"), key=lambda row: key(point.records[row]))
    x = np.array([point.readout(row) for row in rows])
    return x.reshape(point.records[rows[-1]].input + 1, -1, *x.shape[1:])


def split_at(point):
    return estimate(trials_of(point))


def key(record):
    return record.input, record.noise_record, record.repeat


class Listener(Operator):
    """Keeps the notes, and presses Ctrl-C after some trials."""

    def __init__(self, patience=np.inf):
        self.patience, self.notes, self.splits = patience, [], {}

    def progress(self, done, planned):
        if done >= self.patience:
            raise KeyboardInterrupt

    def split(self, coords, trials, split):
        self.splits[tuple(coords.values())] = split

    def note(self, message):
        self.notes.append(message)


def addresses(bench):
    """Overrides that aim a bench at these served instruments, as at real ones."""
    return {
        "generator.address": bench.generator.address,
        "digitiser.address": bench.digitiser.address,
    }
