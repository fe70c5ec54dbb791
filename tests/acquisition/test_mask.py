"""Virtual nodes: each symbol times a fixed pattern."""

import numpy as np
import pytest
from scipy import linalg, signal

import innocap
from innocap.acquisition.measurement import rehearse
from innocap.api import load
from innocap.errors import InputError
from innocap.mask import node_cutoff, seeded_mask
from innocap.protocol import load_protocol
from innocap.signals.readout import readouts
from innocap.signals.waveform import symbol_shape
from innocap.theory import linear_model
from tests.runs import Listener, measured, trials_of

RLC = ([1], [10e-3 * 100e-9, 100 * 100e-9, 1])
MASK = [1, -0.5, 0, 2, -1]
QUIET = {"noise.density": 0, "symbols": 200, "inputs": 1, "trials": 2, "controls": False}


def capacitor(symbols, mask, offset=0.0):
    """(steps, nodes) of its volts at the end of each node, by SciPy."""
    (top,), bottom, _ = signal.cont2discrete(RLC, 100e-6 / len(mask))
    drive = offset + 0.1 * np.outer(symbols, mask).ravel()
    return signal.lfilter(top[1:], bottom, drive).reshape(-1, len(mask))


def assert_played(point, mask, offset=0.0):
    truth = capacitor(point.symbols(0), mask, offset)[30:]
    for trial in trials_of(point)[0, :, 30:]:
        assert np.linalg.norm(trial - truth) < 0.04 * np.linalg.norm(truth - offset)


@pytest.mark.parametrize("bench", ["sim-rlc-direct", "sim-rlc", "sim-rlc-ni"])
def test_each_node_is_the_circuits_answer_to_the_masked_symbols(bench, tmp_path):
    changes = QUIET | {"drive.mask": MASK, "drive.offset": 0.05}
    (point,) = measured(tmp_path / "run", bench=bench, overrides=changes).points
    assert point.sampling.steps == 200
    assert not point.rows("rejected")
    assert_played(point, MASK, offset=0.05)


def test_a_seeded_mask_is_the_same_at_every_point_and_after_a_resume(take):
    changes = QUIET | {"drive.mask": 6, "sweep.noise.temperature": [1, 2]}
    with pytest.raises(KeyboardInterrupt):
        take(changes, operator=Listener(patience=2))
    with pytest.raises(innocap.InnocapError, match=r"drive\.mask was 6"):
        take(changes | {"drive.mask": 3, "taps": 6}, resume=True)
    for point in take(changes, resume=True).points:
        assert_played(point, [1, 1, -1, -1, 1, 1])


def test_a_sweep_of_counts_reads_each_node_unless_taps_are_given():
    def taps(changes):
        protocol = load_protocol("rlc-quick", {"sweep.drive.mask": [3, 8]} | changes)
        return [protocol.at(coords).taps for coords in protocol.grid()]

    assert taps({}) == [3, 8]
    assert taps({"taps": 1}) == [1, 1]


@pytest.mark.parametrize("nodes", [2, 3, 50])
def test_seeded_masks_hold_both_signs(nodes):
    assert {frozenset(seeded_mask(nodes, seed)) for seed in range(40)} == {frozenset({-1, 1})}


def test_the_closed_form_is_that_of_the_circuit_stepped_node_by_node():
    a, b, c, _ = signal.tf2ss(*RLC)
    step, kick, *_ = signal.cont2discrete((a, b, c, 0), 100e-6 / len(MASK))
    # The state as a matrix on (state before the symbol, symbol).
    state, rows = np.eye(2, 3), []
    for value in MASK:
        state = step @ state + value * kick * [0, 0, 1]
        rows.append((c @ state)[0])
    before = linalg.solve_discrete_lyapunov(state[:, :2], np.outer(state[:, 2], state[:, 2]))
    truth = rows @ linalg.block_diag(before, 1) @ np.transpose(rows)
    model = linear_model(a, b, c, symbol_time=100e-6, drive_rms=1, density=0, mask=MASK)
    np.testing.assert_allclose(model.signal, truth, atol=1e-7 * truth.max())


@pytest.mark.parametrize(
    ("protocol", "bench", "changes"),
    [
        ("rlc-quick", "sim-rlc-direct", {"drive.mask": MASK, "noise.temperature": 0.1}),
        ("audio-quick", "sim-rlc-direct", {"drive.mask": [1, -1, 0.5], "digitiser.rate": 100e3}),
    ],
)
def test_a_run_agrees_with_its_theory(protocol, bench, changes, tmp_path):
    run = measured(tmp_path / "run", protocol, bench, changes | {"symbols": 600, "inputs": 1})
    (point,) = innocap.analyze(run, tasks=False).points
    assert abs(point.c_ip - point.theory_c_ip) < 1.5 * point.split.half_width
    error = np.linalg.norm(point.split.S - point.model.signal) / np.linalg.norm(point.split.S)
    assert error < 0.25


@pytest.mark.parametrize("cycles", [1, 1.25, 2, 3, 5, 8, 11, 16, 22, 30])
def test_by_default_the_carriers_filter_keeps_nodes_apart(cycles):
    samples = int(16 * 4 * cycles)
    lone_node = np.zeros((8, samples))
    lone_node[1] = symbol_shape(samples, int(4 * cycles), [0, 1, 0, 0])
    carrier = 4 * cycles
    settings = {"rate": samples, "symbol_time": 1, "steps": 7, "taps": 4, "carrier": carrier}
    x = readouts(lone_node.reshape(1, -1), start=0, cutoff=node_cutoff(carrier, 1, 4), **settings)
    power = np.abs(x.view(complex)) ** 2
    assert power.max() > 0.99 * power.sum()


def test_the_largest_value_counts_in_the_limits():
    def forecast(mask):
        return rehearse(*load("rlc-quick", "sim-rlc-direct", QUIET | {"drive.mask": mask}))

    assert forecast([1, -7]).peak_voltage == pytest.approx(0.7)
    assert forecast([1, -7]).peak_current == pytest.approx(7 * forecast(None).peak_current)
    with pytest.raises(InputError, match=r"limits\.voltage"):
        forecast([1, -100])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(({"drive.mask": bad}, "list of finite") for bad in (2.5, True, "a", [np.nan], [[1]])),
        *(({"drive.mask": bad}, "1 to 1,000") for bad in (0, [], 10**9)),
        ({"drive.mask": [0, 0]}, "0 throughout"),
        ({"drive.mask": 3, "drive.carrier": 20e3}, r"smear.*readout\.cutoff"),
        ({"drive.mask": 97}, "multiple of 970 kS/s"),
        ({"sweep.drive.mask": [[1, -1], [1, 1]]}, "takes counts"),
    ],
)
def test_what_cannot_be_played_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        rehearse(*load("rlc-quick", "sim-rlc-direct", changes))
