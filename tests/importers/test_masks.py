"""Recordings of a masked drive."""

import numpy as np
import pytest

from innocap import import_recordings, open_run
from innocap.errors import InputError

U = np.random.default_rng(0).uniform(-1, 1, 120)
MASK = [1, -0.5, 0.25, -0.75]  # Its mean is 0, so a plain reading finds no symbols.
PER_NODE = 30


@pytest.fixture
def imported(tmp_path):
    """Import two trials of a drive, read as it is: the point, and the symbols of its steps."""

    def imported(cycles=0, offset=0.0, mask_played=MASK, **options):
        samples = PER_NODE * len(mask_played)
        drive = np.outer(U, mask_played).ravel().repeat(PER_NODE)
        drive = offset + drive * np.cos(2 * np.pi * cycles * np.arange(drive.size) / samples + 0.4)
        drive = drive + np.random.default_rng(1).normal(0, 1e-3, (2, drive.size))
        np.savez(tmp_path / "a.npz", u=drive, y=drive)
        options |= {"rate": samples, "symbol_time": 1, "carrier": cycles or None}
        names = {"readout": "y", "input": "u", "axes": "trial,sample"}
        run = import_recordings(tmp_path / "a.npz", tmp_path / "run", **names | options)
        (point,) = open_run(run).points
        skipped = round(point.records[0].start / samples)
        return run, point, U[skipped:][: run.steps] * (1 if cycles else np.cos(0.4))

    return imported


@pytest.mark.parametrize(("cycles", "offset"), [(0, 0), (0, 0.7), (8, 0), (5, 0.7)])
@pytest.mark.parametrize(
    ("options", "taps"),
    [({"mask": MASK}, 4), ({"mask": "4"}, 4), ({"taps": 4}, 4), ({"mask": 4, "taps": 1}, 1)],
)
def test_the_symbols_are_found_under_the_mask(imported, cycles, offset, options, taps):
    run, point, truth = imported(cycles, offset, **options)
    assert run.steps > 110
    assert len(run.features) == taps * (2 if cycles else 1)
    np.testing.assert_allclose(point.symbols(0), truth, atol=0.005)
    assert "explain only" not in str(run)
    assert ("1.0, -0.5, 0.25, -0.75" in str(run)) == (options.get("mask") != MASK)


@pytest.mark.parametrize("cycles", [0, 8])
def test_a_mask_that_nobody_mentions_is_found(imported, cycles):
    run, point, truth = imported(cycles)
    np.testing.assert_allclose(point.symbols(0), truth, atol=0.01)
    assert "the input is masked" in str(run)


def test_stated_values_fix_the_symbols_sign_and_size(imported):
    _, point, truth = imported(offset=0.3, mask_played=[-2, 0, 3], mask="-2,0,3")
    np.testing.assert_allclose(point.symbols(0), truth, atol=0.005)


def test_with_a_carrier_each_feature_is_one_node(imported):
    _, point, truth = imported(cycles=8, mask=MASK)
    envelope = np.array(point.readout(0), float).view(complex) * np.exp(-0.4j)
    # The filter lags by four and a half nodes, which is to the middle of a node one symbol back.
    np.testing.assert_allclose(envelope[1:].real, np.outer(truth[:-1], MASK), atol=0.1)


def test_wrong_values_or_a_wrong_start_are_noted(imported, tmp_path):
    assert "explain only" in str(imported(mask=[1, 1, -1, -1])[0])
    (tmp_path / "run").rename(tmp_path / "first")
    assert "explain only" in str(imported(mask=4, start=PER_NODE)[0])


@pytest.mark.parametrize(("cycles", "mask", "message"), [(0, 500, "too few"), (3, 4, "smear")])
def test_nodes_that_the_record_cannot_hold_are_refused(imported, cycles, mask, message):
    with pytest.raises(InputError, match=message):
        imported(cycles, mask=mask)
