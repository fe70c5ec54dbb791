"""Stores of any size and shape, written straight from arrays."""

from itertools import chain

import numpy as np

from innocap.store import Header, ReadoutSet, Record, RunWriter, Sampling


def write_store(path, inputs, symbols=None, planned=0, names=None, coords=None):
    """One point from an iterable of (trials, steps, features), with `symbols[input]` if given."""
    inputs = iter(inputs)
    x = next(inputs)
    names = names or tuple(f"v{i}" for i in range(x[0].shape[1]))
    with RunWriter.create(path, Header(names, None, planned, None, None, {})) as writer:
        sampling = Sampling(len(x[0]), None, None)
        point = writer.add_point(coords or {}, sampling, ReadoutSet("default", names))
        for input, trials in enumerate(chain([x], inputs)):
            rows = [(Record("trial", input, repeat=k), None, y) for k, y in enumerate(trials)]
            writer.extend(point, rows, None if symbols is None else {input: symbols[input]})
    return path


def delay_line(rng, inputs, trials, steps, features, noise=1.0):
    """Symbols, and readouts by input, of a noisy delay line: C_ip = features / (1 + noise^2)."""
    u = rng.uniform(-(3**0.5), 3**0.5, (inputs, steps + features)).astype(np.float32)
    clean = np.lib.stride_tricks.sliding_window_view(u, features, axis=1)[:, 1:, ::-1]
    shape = (trials, steps, features)
    return u[:, features:], (x + noise * rng.standard_normal(shape, np.float32) for x in clean)
