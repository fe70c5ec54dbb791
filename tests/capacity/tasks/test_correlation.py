from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import legendre

from innocap.capacity.tasks import Responses
from innocap.capacity.tasks.basis import Basis, joined, longest, task_groups
from innocap.capacity.tasks.blocks import Blocks, Whitening, block_sums
from innocap.capacity.tasks.design import MOST_MULTIPLIED, Design
from innocap.capacity.tasks.request import count
from tests.capacity.tasks.systems import listed


def as_delays(factors):
    return tuple(delay for letter, delay in factors.tolist() for _ in range(letter))


@given(st.integers(1, 6), st.integers(0, 9), st.sampled_from([1, 2, 50]), st.integers(1, 6))
def test_every_task_is_listed_once(degree, delay, rank, top):
    found = task_groups(list(range(top + 1)), degree, delay, rank)
    ours = [as_delays(factors) for group in found for factors in group.factors]
    expected = [task for task in listed({degree: delay}) if max(Counter(task).values()) <= top]
    assert sorted(ours) == expected
    assert count([1] * (top + 1), degree, delay) == len(expected)


@pytest.mark.parametrize(
    ("inputs", "steps", "rank", "channels", "degree", "delay"),
    [(1, 20_011, 1, 1, 3, 17), (7, 301, 9, 1, 3, 8), (2, 997, 2, 2, 3, 6), (1, 777, 3, 1, 1, 300)],
)
def test_sums_agree_with_the_task_matrix(inputs, steps, rank, channels, degree, delay):
    rng = np.random.default_rng(0)
    y, u = rng.normal(size=(inputs, steps, rank)), rng.uniform(size=(inputs, steps, channels))
    responses = Responses()
    for one in zip(y, u, strict=True):
        responses.add(*one)
    basis = Basis.fit(responses.u, degree)
    whitening = Whitening(np.zeros(rank), np.eye(rank), np.eye(rank))
    record = Blocks.of(responses, basis.values, whitening, delay, np.float64)
    t = (record.starts[..., None] - delay + np.arange(record.y.shape[3])).reshape(
        len(record.starts), -1
    )
    assert (t % steps >= delay).all()
    for group in task_groups(basis.degrees, degree, delay, rank):
        factors = group.factors[::7]
        z = np.prod(
            [
                basis.values[i[:, None, None], t - lag[:, None, None]]
                for i, lag in factors.transpose(1, 2, 0)
            ],
            axis=0,
        )
        expected = z.swapaxes(0, 1) @ y.reshape(-1, rank)[t]
        assert block_sums(record, group)[:, ::7] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("chance", [0.002, 0.02, 0.5])
def test_independent_spikes_are_not_taken_for_a_dependent_input(chance):
    spikes = np.random.default_rng(0).random((20, 10_000, 1)) < chance
    assert all(Basis.fit(1.0 * u, 2).independent() for u in spikes)


def test_letters_of_a_uniform_input_are_legendre_polynomials():
    u = np.linspace(-1, 1, 100_001)
    expected = legendre.legvander(u, 20).T * np.sqrt(2 * np.arange(21) + 1)[:, None]
    assert np.abs(Basis.fit(7 + u[:, None] / 1000, 20).values - expected).max() < 0.05


@pytest.mark.parametrize(
    ("inputs", "channels", "tasks"),
    [(1, 1, {1: 40, 2: 20, 3: 12}), (37, 2, {1: 0, 2: 9, 3: 6}), (2, 1, {4: 9, 6: 2})],
)
def test_sums_that_follow_from_parents_agree_with_the_task_matrix(inputs, channels, tasks):
    rng, responses = np.random.default_rng(0), Responses()
    for _ in range(inputs):
        responses.add(rng.normal(size=(100, 2)), rng.uniform(size=(100, channels)))
    basis, whitening = Basis.fit(responses.u, max(tasks)), responses.whitening()
    record = Blocks.of(responses, basis.values, whitening, max(tasks.values()), np.float64)
    lists = [[g.factors for g in task_groups(basis.degrees, *pair, 2)] for pair in tasks.items()]
    factors = joined([own[np.argsort(longest(own))] for own in map(joined, lists)])
    assert len(factors) > MOST_MULTIPLIED
    design = Design(record, factors)
    *_, (gram, sums) = design.grams()
    z = record.series(design.columns, record.starts[:-1], record.y.shape[3]).reshape(len(gram), -1)
    np.testing.assert_allclose(np.triu(gram), np.triu(z @ z.T), atol=1e-7)
    np.testing.assert_allclose(sums, z @ record.y[:, :-1].reshape(2, -1).T, atol=1e-7)
