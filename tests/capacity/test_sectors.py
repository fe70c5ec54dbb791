import numpy as np
import pytest
import xarray as xr

from innocap import analyze, estimate, innovation_sectors, task_capacities
from innocap.errors import InputError
from tests.capacity import sector_systems as known
from tests.runs import measured


@pytest.mark.parametrize(
    ("make", "trials"),
    [(known.linear, 2), (known.echoing, 4), (known.multiplying, 4), (known.squaring, 4)],
)
def test_known_sectors_are_found_and_covered(make, trials):
    _, errors, held = known.study(make, trials, 3000, seeds=12)
    assert errors == pytest.approx(0, abs=0.025)
    assert held.min() >= 0.75


@pytest.mark.parametrize("mu", [0, 1.5])
def test_only_the_nonlinear_oscillator_has_mixed_and_cubic_capacity(mu):
    x, u = known.envelope(np.random.default_rng(0), 4, 4000, mu, substeps=4)
    sectors = innovation_sectors(x, u)
    assert sectors.noise + sectors.mixed + sectors.fresh == pytest.approx(estimate(x).c_i)
    for low, high in sectors.intervals["mixed"], task_capacities(x, u).by_degree_interval[3]:
        assert low > 0.01 if mu else low <= 0 <= high


@pytest.mark.parametrize("delay", [13, 300])
def test_an_echo_of_the_noise_is_found_at_any_delay(delay):
    x, u, truth = known.echoing(np.random.default_rng(0), 4, 4000, delay)
    assert innovation_sectors(x, u).noise == pytest.approx(truth[0], abs=0.03)


@pytest.mark.parametrize("make", [known.reflecting, known.wandering])
def test_noise_with_a_long_tail_is_not_taken_for_fresh(make):
    x, u, truth = make(np.random.default_rng(0), 4, 6000)
    assert innovation_sectors(x, u).fresh == pytest.approx(truth[2], abs=0.02)


def test_trial_offsets_are_noise_that_the_past_predicts():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(10, 1000))
    x = u[:, None] + 0.8 * rng.normal(size=(10, 4, 1000)) + 0.6 * rng.normal(size=(10, 4, 1))
    sectors = innovation_sectors(x[..., None], u)
    for (low, high), truth in zip(sectors.intervals.values(), (0.18, 0, 0.32), strict=True):
        assert low <= truth <= high < low + 0.25


def test_names_masks_and_gaps_are_honoured():
    x, u, truth = known.linear(np.random.default_rng(0), 4, 3000)
    named = xr.DataArray(x.T, dims=("feature", "step", "trial"))
    assert innovation_sectors(named, u).noise == pytest.approx(innovation_sectors(x, u).noise)
    masked = [np.ma.masked_array(trial, np.arange(3000)[:, None] == 500) for trial in x]
    with pytest.raises(InputError, match="masked"):
        innovation_sectors(masked, u)
    assert innovation_sectors(masked, u, trim=True).noise == pytest.approx(truth[0], abs=0.03)


def test_trials_that_repeat_exactly_have_no_sectors():
    u = np.random.default_rng(0).normal(size=500)
    sectors = innovation_sectors(np.tile(u[:, None], (3, 1, 1)), u)
    assert [sectors.noise, sectors.mixed, sectors.fresh] == pytest.approx([0, 0, 0], abs=1e-12)


def test_a_part_of_the_trials_serves_with_the_whole_split():
    x, u, truth = known.multiplying(np.random.default_rng(1), 40, 3000)
    split = estimate(x)
    sectors = innovation_sectors(x[:5], u, split=split)
    assert sectors.noise + sectors.mixed + sectors.fresh == pytest.approx(split.c_i)
    assert [sectors.noise, sectors.mixed, sectors.fresh] == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize(
    ("trials", "steps", "message"), [(1, 500, "one trial"), (2, 40, "too few")]
)
def test_too_little_data_is_refused(trials, steps, message):
    x, u, _ = known.linear(np.random.default_rng(0), trials, steps)
    with pytest.raises(InputError, match=message):
        innovation_sectors(x, u)


def test_the_same_holds_for_the_simulated_circuits(tmp_path):
    settings = {"sweep.noise.temperature": [0.3], "symbols": 2000, "inputs": 1, "trials": 4}
    measured(tmp_path / "run.zarr", "duffing-sweep", "sim-duffing-direct", settings)
    linear, duffing = analyze(tmp_path / "run.zarr").points
    for low, high in linear.sectors.intervals["mixed"], linear.tasks.by_degree_interval[3]:
        assert low <= 0 <= high
    assert duffing.sectors.intervals["mixed"][0] > 0
    assert duffing.tasks.by_degree_interval[3][0] > 0.05
