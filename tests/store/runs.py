"""A small run whose every value can be made again, to compare with what a store gives back."""

import numpy as np

from innocap.store import Header, ReadoutSet, Record, RunWriter, Sampling

HEADER = Header(("reference", "v"), "reference", 3, {"seed": 0}, {}, {"digitiser": "DHO804"}, "Ω")
STEPS = 8


def row(repeat, samples=20, kind="trial", **fields):
    rng = np.random.default_rng(repeat)
    record = Record(
        kind, repeat=repeat, time=1.7e9 + repeat, scaling=((0.0, 0.5), (1.0, 0.25)), **fields
    )
    codes = rng.integers(-2048, 2048, (2, samples), dtype=np.int16)
    return record, codes, rng.normal(size=(STEPS, 2)).astype(np.float32)


def symbols(input=0):
    return np.linspace(-1, 1, STEPS) + input


def add_point(writer, temperature=1.0):
    readouts = ReadoutSet("default", ("v.0", "v.1"), taps=2)
    return writer.add_point(
        {"noise.temperature": temperature}, Sampling(STEPS, 1e-4, 1e6), readouts
    )


def write(path, trials=3, samples=20):
    with RunWriter.create(path, HEADER) as writer:
        point = add_point(writer)
        writer.put_settings(point, 0, {"range": 2.0})
        writer.extend(point, [], {0: symbols()})
        for repeat in range(trials):
            writer.append(point, *row(repeat, samples))
    return path


def unseal(path):
    """As if the writer had been killed just before its last commit."""
    for name in ("commits", "commits.copy"):
        *kept, _ = (path / name).read_bytes().splitlines(keepends=True)
        (path / name).write_bytes(b"".join(kept))
    return path


def assert_holds(point, repeats, samples=20):
    """The trials that count are exactly these, with the values written."""
    rows = point.rows("trial")
    assert sorted(point.records[i].repeat for i in rows) == list(repeats)
    for i in rows:
        record, codes, readout = row(point.records[i].repeat, samples)
        assert point.records[i] == record
        assert np.array_equal(point.codes(i), codes)
        assert np.array_equal(point.readout(i), readout)


def contents(path):
    return {file: file.read_bytes() for file in sorted(path.rglob("*")) if file.is_file()}
