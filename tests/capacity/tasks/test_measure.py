import math
import pickle

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import signal

from innocap import estimate
from innocap.capacity.tasks import Responses, capacities_of, task_capacities
from innocap.errors import InputError
from tests.capacity.tasks import systems as known

LAWS = {
    "uniform": lambda rng, n: rng.uniform(0.4, 1, n),
    "gaussian": lambda rng, n: rng.normal(-3, 2, n),
    "binary": lambda rng, n: rng.random(n) < 0.3,
    "three levels": lambda rng, n: rng.choice([0, 1, 5], n),
    "skewed": lambda rng, n: rng.exponential(size=n),
}


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def noisy(trials, steps=4000, seed=0):
    """Features u[t-1] and u[t] u[t-2], each with as much noise: half a unit of capacity each."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, steps) * math.sqrt(3)
    clean = np.column_stack([np.roll(u, 1), u * np.roll(u, 2)])
    return clean + rng.normal(size=(trials, steps, 2)), u


@pytest.mark.parametrize("kind", known.KINDS)
def test_totals_are_unbiased_and_covered(kind):
    _, errors, halves, held = known.study(kind, 8, known.FEW, seeds=20)
    assert abs(errors.mean()) < 0.04
    assert held.mean() >= 0.85
    assert halves.mean() < 4 * errors.std()


def test_a_tanh_node_agrees_with_direct_regression():
    u = np.random.default_rng(0).uniform(-1, 1, 200_000)
    x, state = np.empty((len(u), 1)), 0.0
    for t, symbol in enumerate(u.tolist()):
        x[t] = state = math.tanh(0.9 * state + 0.3 * symbol)
    for tasks in ({1: 100, 2: 30, 3: 20}, None):
        found = task_capacities(x, u, tasks).by_degree
        assert [found[1], found[2], found[3]] == pytest.approx([0.984, 0, 0.014], abs=0.001)


@pytest.mark.parametrize("law", LAWS)
def test_the_basis_fits_the_law(law):
    u = LAWS[law](np.random.default_rng(1), 20_000)
    z = u - u.mean()
    x = np.column_stack([np.roll(z, 3), z * np.roll(z, 1), z * np.roll(z, 2) * np.roll(z, 5)])
    result = task_capacities(x, u, {1: 20, 2: 10, 3: 8})
    assert result.independent
    assert result.by_degree == pytest.approx({1: 1, 2: 1, 3: 1}, abs=0.01)
    assert result.total == pytest.approx(3, abs=1e-4)


@given(st.floats(-9, 9), st.floats(-9, 9), st.floats(-1e4, 1e4))
@example(100, 0, 0)
@example(-100, 0, 0)
def test_units_and_offsets_do_not_matter(x_power, u_power, offset):
    x, u = noisy(1, 500)
    scaled = (x + offset) * [10**x_power, 1], (u + offset) * 10**u_power
    ours, plain = task_capacities(*scaled, {1: 5, 2: 5}), task_capacities(x, u, {1: 5, 2: 5})
    assert ours.by_degree == pytest.approx(plain.by_degree, abs=1e-4)
    assert ours.explained[1][0, 0] == pytest.approx(plain.explained[1][0, 0] * 100**x_power, 1e-3)


def test_trials_are_scored_against_the_covariance_of_one_trial():
    x, u = noisy(8)
    result = task_capacities(x, u, {1: 5, 2: 1})
    assert result.by_degree == pytest.approx({1: 0.5, 2: 0}, abs=0.02)
    assert holds(result.unexplained_interval, 0.5)
    assert result.total + result.unexplained == pytest.approx(estimate(x).c_ip)
    assert result.explained[1] == pytest.approx(np.diag([1, 0]), abs=0.05)
    assert task_capacities(x[0], u, {1: 5}).unexplained is None


def test_the_table_and_the_sums_by_delay_agree_with_the_total():
    result = pickle.loads(pickle.dumps(task_capacities(*noisy(2), "1:30,2:20,3:6")))
    table = result.table
    assert len(table) == table.task.nunique() == 31 + 231 + 84
    assert list(table[table.significant].task) == ["u[t-1]", "u[t] u[t-2]"]
    assert table.capacity.sum() == pytest.approx(result.total)
    assert table.groupby("delay").capacity.sum().to_dict() == pytest.approx(result.by_delay)
    assert holds(result.by_delay_interval[2], 0.5)
    assert holds(result.memory_interval()[1], 0.5)
    assert result.memory(2).argmax() == 2
    assert "degree 3" in repr(result)


def test_chance_alone_rarely_marks_a_task():
    rng = np.random.default_rng(2)
    marked = 0
    for _ in range(20):
        x = signal.lfilter([1], [1, -0.7], rng.normal(size=(3, 2000))).T
        marked += task_capacities(x, rng.normal(size=2000), {1: 20, 2: 20}).table.significant.any()
    assert marked <= 3


def test_delays_never_reach_across_inputs():
    u = np.random.default_rng(3).uniform(size=(53, 60))
    x = np.roll(u, 7, axis=1)[:, None, :, None]
    result = task_capacities(x, u, {1: 9})
    assert result.memory()[7] == pytest.approx(1, abs=0.005)
    assert result.total == pytest.approx(1, abs=1e-5)


def test_channels_that_depend_on_each_other_are_not_counted_twice():
    a, b = np.random.default_rng(4).uniform(-1, 1, (2, 20_000))
    u = np.column_stack([a, a + 0.3 * b, 2 * a + 1, np.zeros_like(a)])
    x = np.column_stack([np.roll(b, 2), a * np.roll(b, 1), a * b])
    result = task_capacities(x, u, {1: 10, 2: 10})
    assert result.independent
    assert result.by_degree == pytest.approx({1: 1, 2: 2}, abs=0.005)
    assert "u1[t-2]" in set(result.table.task)


@pytest.mark.parametrize("kind", ["filtered", "multisine", "chaotic", "shift register", "looped"])
def test_a_dependent_input_is_projected_and_whitened(kind):
    rng, steps = np.random.default_rng(5), 6000
    chaos = [0.3]
    for _ in range(steps - 1):
        chaos.append(3.99 * chaos[-1] * (1 - chaos[-1]))
    u = {
        "filtered": signal.lfilter([1], [1, -0.9], rng.normal(size=steps)),
        "multisine": np.fft.irfft(np.exp(2j * np.pi * rng.random(900)), steps),
        "chaotic": np.array(chaos),
        "shift register": signal.max_len_seq(12)[0],
        "looped": np.tile(rng.normal(size=steps // 3), 3),
    }[kind]
    z = np.roll(u - u.mean(), 2) / u.std()
    result = task_capacities(z[:, None] + rng.normal(size=(2, len(u), 1)), u, {1: 20, 2: 8, 3: 4})
    assert not result.independent
    assert result.by_degree == pytest.approx({1: 0.5, 2: 0, 3: 0}, abs=0.03)


def test_tasks_picked_from_the_data_reach_what_is_there():
    u = np.random.default_rng(6).choice([-1, 1], 20_000)
    x = np.column_stack([np.roll(u, 150), np.roll(u, 9) * np.roll(u, 25)])
    x = np.column_stack([x, math.prod(np.roll(u, lag) for lag in range(5))])
    result = task_capacities(x, u)
    assert result.total == pytest.approx(3, abs=1e-3)
    assert min(result.tasks[1], result.tasks[2]) >= 150


def test_a_lone_spike_or_a_copied_feature_does_no_harm():
    x, u = noisy(1)
    spike = np.arange(len(u)) == 1234
    x = np.column_stack([x[0], spike, 2 * x[0, :, 0], np.ones(len(u))]).astype(np.float32)
    result = task_capacities(x, u, {1: 20, 2: 20})
    assert result.rank == 3
    assert result.total == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("faintest", [1e-2, 1e-6])
def test_a_wide_readout_without_noise_gives_its_rank(faintest):
    rng = np.random.default_rng(7)
    u, turns = rng.uniform(size=3000), np.linalg.qr(rng.normal(size=(2, 101, 101))).Q
    taps = np.column_stack([np.roll(u, lag) for lag in range(101)])
    result = task_capacities(
        taps @ turns[0] * np.geomspace(1, faintest, 101) @ turns[1], u, "1:100"
    )
    assert result.total == pytest.approx(result.rank, abs=1e-3)
    assert result.rank > 90


def test_input_by_input_gives_the_same_as_arrays():
    x, u = map(np.array, zip(noisy(3, 500, 0), noisy(3, 500, 1), strict=True))
    responses = Responses()
    for trials, symbols in zip(x, u, strict=True):
        responses.add(trials.mean(axis=0), symbols, len(trials))
    streamed = capacities_of(responses, estimate(x), {1: 5, 2: 5})
    assert streamed.total_interval == pytest.approx(task_capacities(x, u, "1:5,2:5").total_interval)


def test_progress_rises_to_one():
    seen = []
    task_capacities(*noisy(1), {1: 20, 3: 20}, progress=seen.append)
    assert len(seen) > 5
    assert seen == sorted(seen)
    assert seen[-1] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, u: (x, u[1:], {1: 5}), r"u has shape \(299,\)"),
        (lambda x, u: (x, u * 0, {1: 5}), "u is constant"),
        (lambda x, u: (x * 0, u, {1: 5}), "every feature is constant"),
        (lambda x, u: (x, np.where(np.arange(300) == 7, np.nan, u), None), "u holds NaN.*step 7"),
        (lambda x, u: (np.where(x > 2, np.inf, x), u, None), "x holds NaN or infinity"),
        (lambda x, u: (x, u, {1: 290}), "leaves 10 of each input's 300 steps"),
        (lambda x, u: (x, u.cumsum(), {1: 9, 2: 40}), "not independent in time; try 1:9,2:"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        task_capacities(*change(*noisy(1, 300)))
