import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from innocap.capacity.tasks import early_readout, task_capacities
from innocap.errors import InputError
from tests.capacity.tasks import situations
from tests.capacity.tasks.situations import low_pass

STEPS = 4000
NOISY = ("square_law", "repeated_square_law", "cubic", "wide", "transient")


def symbols(seed=0, steps=STEPS):
    rng = np.random.default_rng(seed)
    return rng, rng.uniform(-1, 1, steps) * np.sqrt(3)


def readout(rng, clean, trials=1):
    """A signal of variance 1 under noise of 0.5 rms, so that its capacity is 0.8."""
    return (clean + 0.5 * rng.normal(size=(trials, len(clean))))[..., None]


@pytest.mark.parametrize("delays", [(3, 149), (700,), (0, 5, 28)])
def test_a_lone_task_is_found_far_out(delays):
    rng, u = symbols()
    clean = np.prod([np.roll(u, delay) for delay in delays], axis=0)
    result = task_capacities(readout(rng, clean / clean.std()), u)
    assert result.total == pytest.approx(0.8, abs=0.05)
    assert result.nonlinear == pytest.approx(0.8 * (len(delays) > 1), abs=0.05)
    assert result.early is None


@pytest.mark.parametrize("situation", situations.SITUATIONS, ids=lambda each: each.__name__)
def test_an_awkward_bench_gives_its_capacities(situation):
    """One record each, with a margin. The accuracy study measures the coverage."""
    for truth, value, low, high in situations.study(situation, seeds=1).values():
        assert low - (value - low) / 2 <= truth <= high + (high - value) / 2
        assert high - low < (1.5 if situation.__name__ in NOISY else 0.4)


@given(
    inputs=st.sampled_from([1, 2, 5, 40]),
    trials=st.integers(1, 3),
    steps=st.integers(8, 200),
    features=st.integers(1, 4),
    channels=st.sampled_from([1, 1, 2, 5, 20]),
    law=st.sampled_from(["uniform", "binary", "rare", "walk", "late"]),
    level=st.sampled_from([0, 50]),
)
def test_any_record_gives_ordered_intervals_or_a_reason(
    inputs, trials, steps, features, channels, law, level
):
    rng = np.random.default_rng(0)
    u = rng.uniform(size=(inputs, steps, channels))
    late = np.arange(steps)[:, None] > 0.8 * steps
    u = {"uniform": u, "binary": u > 0.5, "rare": u > 0.97, "walk": u.cumsum(1), "late": u * late}
    x = u[law][:, None, :, :1] + 0.3 * rng.normal(size=(inputs, trials, steps, features))
    x += level * rng.normal(size=(inputs, 1, 1, 1))
    try:
        result = task_capacities(x, u[law])
    except InputError as error:
        assert inputs * steps < 48 or "constant" in str(error)
        return
    for name in ("total", "nonlinear"):
        value, (low, high) = getattr(result, name), getattr(result, f"{name}_interval")
        assert min(value, 0) - 1e-9 <= low <= value + 1e-9
        assert value - 1e-9 <= high <= max(value, result.rank) + 1e-9


def test_the_list_does_not_shrink_when_it_finds_nothing():
    rng, u = symbols()
    linear, empty = (task_capacities(readout(rng, clean), u) for clean in (u, 0 * u))
    assert linear.tasks == empty.tasks
    assert linear.tasks[2] == 150
    assert linear.nonlinear_interval[0] <= 0 <= linear.nonlinear_interval[1] < 0.05


def test_repeats_spare_a_linear_circuit_the_scatter_of_a_wide_list():
    rng, u = symbols()
    x = readout(rng, low_pass(u, 0.7), trials=4)
    result = task_capacities(x, u)
    assert result.tasks[2] < 50
    assert result.nonlinear == pytest.approx(0, abs=0.002)
    assert result.nonlinear_interval[1] - result.nonlinear >= result.unexplained_interval[1]
    assert task_capacities(x + 0.2 * (u * np.roll(u, 140))[:, None], u).tasks[2] >= 150


def test_unexplained_capacity_sends_the_list_further():
    rng, u = symbols()
    x = readout(rng, u * np.roll(u, 240), trials=2)
    one, two = task_capacities(x[0], u), task_capacities(x, u)
    assert one.lower_bound
    assert "lower bound" in repr(one)
    assert not two.lower_bound
    assert two.total == pytest.approx(0.8, abs=0.03)


def test_a_list_grows_blindly_only_where_a_sample_leaves_hope():
    rng, u = symbols(steps=40_000)
    beyond_any_list = u * np.roll(u, 2000)
    x = readout(rng, (u * np.roll(u, 160) + beyond_any_list) / np.sqrt(2), trials=2)
    seen = []
    result = task_capacities(x, u, progress=seen.append)
    assert result.total == pytest.approx(0.4, abs=0.02)
    assert result.unexplained == pytest.approx(0.4, abs=0.02)
    assert (result.tasks[3], max(result.tasks)) == (31, 7)
    assert seen == sorted(seen)


def test_a_list_scored_round_by_round_agrees_with_the_same_list_by_name():
    rng, u = symbols(steps=20_000)
    x = readout(rng, np.tanh(low_pass(u, 0.9)), trials=4)
    picked = task_capacities(x, u)
    named = task_capacities(x, u, picked.tasks)
    assert picked.tasks[3] > 11
    assert sorted(picked.table.task) == sorted(named.table.task)
    assert picked.by_degree == pytest.approx(named.by_degree, abs=0.003)


def test_a_thin_tail_is_followed():
    rng, u = symbols(1, 30_000)
    result = task_capacities(readout(rng, low_pass(u, 0.996)), u)
    assert 0.996 ** (2 * result.tasks[1]) < 0.02


def test_weak_tasks_of_a_long_record_keep_their_scale():
    rng, u = symbols(2, 300_000)
    s = low_pass(u, 0.95)
    square = s**2 - 1
    result = task_capacities(readout(rng, 0.8 * u + 0.6 * square / square.std()), u)
    low, high = result.nonlinear_interval
    assert 0.25 < low < 0.288 < high < 0.33


def test_chance_does_not_bias_a_slow_readout():
    """Chance gives these tasks more than the whole rank, and the variance is known to 20 %."""
    nonlinear = []
    for seed in range(8):
        rng, u = symbols(seed)
        nonlinear.append(
            task_capacities(readout(rng, low_pass(u, 0.98)), u, "1:200,2:150").nonlinear
        )
    assert np.mean(nonlinear) == pytest.approx(0, abs=0.012)


def test_chance_does_not_bias_a_wide_readout():
    rng, u = symbols(steps=2000)
    assert task_capacities(rng.normal(size=(2000, 100)), u, {2: 40}).total == pytest.approx(
        0, abs=0.7
    )


def test_drift_does_not_pass_for_nonlinearity():
    rng, u = symbols()
    low, high = task_capacities(readout(rng, u + np.linspace(-2, 2, STEPS)), u).nonlinear_interval
    assert low <= 0 <= high < 0.03


@pytest.mark.parametrize("tasks", [None, {1: 5}])
@pytest.mark.parametrize(("pole", "power"), [(0, 1), (0, 2), (0.9, 1)])
def test_an_early_readout_is_named(pole, power, tasks):
    rng, u = symbols()
    u = low_pass(u, pole)
    x = readout(rng, np.roll(u**power, -10) / np.std(u**power))
    result = task_capacities(x, u, tasks)
    assert result.early.steps == early_readout(x, u).steps == 10
    assert result.early.capacity == pytest.approx(0.8 * (1 - pole**20), abs=0.12)
    assert "early by up to 10 steps" in repr(result)


@pytest.mark.parametrize("kind", ["white", "spikes", "filtered", "looped", "heavy", "square"])
def test_a_causal_readout_is_not_called_early(kind):
    for seed in range(10):
        rng, u = symbols(seed, 2000)
        u = {
            "white": u,
            "spikes": 1.0 * (u > 1.72),
            "filtered": low_pass(u, 0.9),
            "looped": np.tile(u[:200], 10),
            "square": np.arange(2000) % 8 // 4,
            "heavy": rng.standard_t(2.5, 2000),
        }[kind]
        x = np.column_stack([u, low_pass(u, 0.95) ** 2, np.cumsum(rng.normal(size=2000))])
        assert early_readout(x, u) is None


def test_dimension_names_are_honoured_and_masks_refused():
    rng, u = symbols(steps=500)
    x = readout(rng, np.roll(u, 2), trials=2)
    named = xr.DataArray(x.T, dims=("feature", "step", "trial"))
    channels = xr.DataArray(u[None], dims=("channel", "step"))
    assert task_capacities(named, channels, {1: 5}).total == task_capacities(x, u, {1: 5}).total
    with pytest.raises(InputError, match="x has masked values"):
        task_capacities([np.ma.masked_greater(trial, 2) for trial in x], u)
    with pytest.raises(InputError, match="u has masked values"):
        task_capacities(x, np.ma.masked_greater(u, 1))


@pytest.mark.parametrize("missing", [0.001, 0.02, 0.3])
def test_trimmed_steps_keep_their_delays(missing):
    rng, u = symbols()
    x = np.column_stack([np.roll(u, 7), u * np.roll(u, 4)])
    x[rng.random(STEPS) < missing] = np.nan
    result = task_capacities(x, u, {1: 10, 2: 10}, trim=True)
    assert result.total == pytest.approx(2, abs=1e-4)
    assert result.memory()[7] == pytest.approx(1, abs=0.01)
    assert result.steps > 0.85 * (1 - missing) * STEPS
    assert result.early is None
