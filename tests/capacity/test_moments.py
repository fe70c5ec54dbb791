import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from innocap import estimate
from innocap.capacity import moments as module
from innocap.capacity.moments import Moments, pieces
from innocap.capacity.split import split_of
from tests.capacity.split_systems import System


@given(st.integers(1, 500), st.integers(1, 90), st.integers(1, 200))
def test_pieces_put_every_step_in_its_block_once(steps, length, most):
    rows = [
        (p.rows.start + np.arange(p.steps.stop - p.steps.start) // p.length)
        for p in pieces(steps, length, most)
    ]
    assert np.concatenate(rows).tolist() == [step // length for step in range(steps)]


@given(st.integers(2, 150), st.integers(17, 300), st.floats(0, 1))
def test_merging_gives_what_one_pass_gives(inputs, steps, where):
    rng = np.random.default_rng(inputs)
    x = rng.normal(size=(inputs, 1, steps, 2)) + rng.normal(size=(inputs, 3, steps, 2))
    first, second = Moments(x[0, 0]), Moments(x[0, 0])
    for place, trials in enumerate(x):
        (first if place < where * inputs else second).add(trials, place)
    first.merge(second)
    assert split_of(first).c_ip_interval == pytest.approx(estimate(x).c_ip_interval, abs=1e-9)


def test_many_trials_stream_in_small_batches(monkeypatch):
    x = System(2, 41, steps=301).play(np.random.default_rng(0))
    whole = estimate(x)
    monkeypatch.setattr(module, "BATCH", 2 * x[0].size)
    moments = Moments(x[0])
    np.testing.assert_allclose(moments.add(iter(x)), x.mean(axis=0), atol=1e-12)
    assert split_of(moments).c_ip == pytest.approx(whole.c_ip)
    assert np.trace(whole.noise) == pytest.approx(x.var(axis=0, ddof=1).mean(0).sum(), rel=0.02)


@pytest.mark.parametrize(
    "shape", [(2500, 2, 9, 2), (70, 3, 101, 3), (3, 77, 130, 2), (2, 18, 40, 9)]
)
def test_inputs_taken_together_give_the_sums_of_trials_taken_singly(shape, monkeypatch):
    x = np.random.default_rng(0).normal(size=shape) + 5
    together, singly = Moments(x[0, 0]), Moments(x[0, 0])
    np.testing.assert_allclose(list(together.add_all(x)), x.mean(axis=1))
    monkeypatch.setattr(module, "BATCH", 0)
    for trials in x:
        singly.add(trials)
    assert (together.inputs, together.trials) == (len(x), len(x) * x.shape[1])
    for name in ("means", "leak", "noise", "count"):
        ours, plain = (getattr(each.table, name) for each in (together, singly))
        np.testing.assert_allclose(ours, plain, atol=1e-9)
    ours, plain = together.table, singly.table
    np.testing.assert_allclose(ours.cross[..., -1], plain.cross[..., -1], atol=1e-9)
    np.testing.assert_allclose(ours.offsets.sum(axis=0), plain.offsets.sum(axis=0))


def test_inputs_with_unequal_trials_are_unbiased():
    rng, system = np.random.default_rng(0), System(2, 6, steps=4000, noise=1.5)
    moments = Moments(system.play(rng)[0])
    for trials in [6, 1, 2, 1, 3] * 4:
        moments.add(system.play(rng)[:trials])
    split = split_of(moments)
    assert (split.inputs, split.trials) == (20, 52)
    assert split.c_ip == pytest.approx(system.c_ip(), abs=0.015)
    assert split.half_width < 0.015


def test_the_table_stops_growing_with_the_inputs():
    x = System(2, 2, steps=50).play(np.random.default_rng(0))
    moments = Moments(x[0])
    for _ in range(3000):
        moments.add(x)
    assert len(moments.table.count) == module.MOST_ROWS
    assert moments.table.count.sum() == 3000 * 50
