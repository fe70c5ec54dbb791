import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from scipy.signal import lfilter

from innocap import estimate
from innocap.capacity.geometry import geometry
from innocap.errors import InputError


def trials(gamma, *, memory=0.0, count=4, steps=6000, seed=0, mix=None, law="standard_normal"):
    """Readouts with these gammas, whose noise keeps the fraction `memory` from step to step."""
    rng, gamma = np.random.default_rng(seed), np.asarray(gamma, float)
    fresh = getattr(rng, law)(size=(count, steps + 200, len(gamma)))
    noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], fresh / fresh.std(), axis=1)[:, 200:]
    x = np.sqrt(gamma) * rng.standard_normal((steps, len(gamma))) + np.sqrt(1 - gamma) * noise
    return x if mix is None else x @ mix


def test_directions_and_operator_against_their_definitions():
    mix = np.random.default_rng(1).normal(size=(3, 3))
    x = trials([0.9, 0.6, 0.2], mix=mix)
    split, result = estimate(x), geometry(x)
    assert result.gamma == pytest.approx([0.9, 0.6, 0.2], abs=0.02)
    assert np.abs(mix @ result.weights) == pytest.approx(np.eye(3), abs=0.06)
    root = linalg.inv(linalg.sqrtm(split.signal + split.noise))
    assert result.operator == pytest.approx(root @ split.signal @ root)


def test_ellipsoids_have_the_volumes_of_eq_49():
    result = geometry(trials([0.81, 0.36, 0.0]))
    assert result.predictable.semiaxes == pytest.approx([0.9, 0.6, 0], abs=0.02)
    assert (result.predictable.dimension, result.innovation.dimension) == (2, 3)
    assert result.predictable.volume == pytest.approx(math.pi * 0.9 * 0.6, rel=0.03)
    assert result.innovation.volume == pytest.approx(4 / 3 * math.pi * 0.19**0.5 * 0.8, rel=0.03)


@given(st.lists(st.floats(0, 0.999), min_size=1, max_size=6), st.floats(0.01, 0.99))
def test_lemma_v2_holds_in_any_units(gamma, tau):
    x = trials(gamma, steps=300) * np.logspace(-9, 9, len(gamma))
    subspace = geometry(x, tau=tau).subspace
    assert subspace.lower - 1e-9 <= subspace.dimension + subspace.undecided
    assert subspace.dimension <= subspace.upper + 1e-9
    if subspace.dimension:
        y = (x - x.mean(axis=0)) @ subspace.weights * np.sqrt(4 / 3)
        least = np.linalg.eigvalsh(np.einsum("kti,ktj->ij", y, y) / 1200).min()
        assert least >= 0.9 * subspace.variance_floor >= 0.9 * tau


def test_white_innovations_give_the_papers_bounds():
    result = geometry(trials([0.9, 0.1, 0.1]))
    assert (result.assumptions.verdict, result.assumptions.stride) == ("holds", 1)
    assert not result.subspace.lower_vacuous
    assert result.subspace.upper_vacuous
    bounds = result.bounds(400, resolution=0.01, alpha=0.25, epsilon=0.2)
    assert [bound.status for bound in bounds] == ["holds"] * 4
    assert bounds.dimension == 800
    assert bounds.entropy.value == pytest.approx(400 * math.log(math.pi / 2))
    assert bounds.entropy.value < 400 * math.log(2 * math.pi * math.e * 0.9)  # the true entropy
    assert bounds.log_histories.value == pytest.approx(400 * math.log(math.pi / 2 * 1e4))
    assert "leading terms" in bounds.log_histories.name
    assert bounds.samples.value == 246  # the last n with (0.2 n + log 2) / 100 <= 1 / 2
    assert bounds.total_variation.value == pytest.approx(0.8 * 0.25 / 16, rel=0.01)


@pytest.mark.parametrize("memory", [0.5, 0.8])
def test_ringing_breaks_a2_until_the_stride_that_theory_gives(memory):
    result = geometry(trials([0.9, 0.0], memory=memory, steps=40_000))
    assert result.assumptions.verdict == "fails"
    assert result.assumptions.total == pytest.approx(memory / (1 - memory), rel=0.1)
    # The sum at stride k is memory^k / (1 - memory^k), and its limit is 1/8.
    stride = math.ceil(math.log(1 / 9) / math.log(memory))
    assert stride <= result.assumptions.stride <= stride + 1
    assert "steps apart" in result.bounds().entropy.note


def test_innovations_that_never_fade_support_no_bound():
    x = trials([0.0]) + 3 * np.arange(4)[:, None, None]
    result = geometry(x)
    assert (result.assumptions.verdict, result.assumptions.stride) == ("fails", None)
    assert {(bound.status, bound.value) for bound in result.bounds()} == {("unsupported", None)}


def test_too_few_data_decide_nothing():
    result = geometry(trials([0.0] * 8, count=2, steps=200))
    assert result.assumptions.verdict == "undecided"
    assert "too few data" in result.bounds().entropy.note


def test_sorting_puts_no_direction_in_the_subspace():
    for seed in range(5):
        result = geometry(trials([0.55] * 20, steps=2000, seed=seed))
        assert result.gamma[-1] < 0.5
        assert (result.subspace.dimension, result.assumptions) == (0, None)
        assert result.subspace.undecided > 0
        assert result.bounds().entropy.status == "unsupported"
        assert "cannot tell" in result.bounds().entropy.note


def test_sorting_makes_no_empty_direction_predictable():
    result = geometry(trials([0.5] + [0.0] * 49, count=2, steps=2000))
    assert (result.predictable.dimension, result.predictable.undecided) == (1, 49)
    assert result.subspace.dimension >= 49


@pytest.mark.parametrize(("share", "memory"), [(0.03, 0.95), (0.02, 0.98), (0.08, 0.95)])
def test_a2_does_not_hold_under_a_faint_long_memory(share, memory):
    for seed in range(5):
        white = trials([0.2], steps=2000, seed=seed)
        x = white + np.sqrt(share) * trials([0.0], memory=memory, steps=2000, seed=seed + 10)
        result = geometry(x)
        assert result.assumptions.verdict != "holds"
        if stride := result.assumptions.stride:
            assert share / (1 + share) * memory**stride / (1 - memory**stride) <= 1 / 8


def test_a_faint_hum_breaks_a2():
    hum = 0.2 * np.sin(0.7 * np.arange(6000) + np.arange(4)[:, None] ** 2)
    assert geometry(trials([0.1]) + hum[..., None]).assumptions.verdict == "fails"


@pytest.mark.parametrize("kind", ["counts", "many counts", "scaled codes", "counts and signal"])
def test_a_discrete_readout_gets_no_density_bound(kind):
    rng, x = np.random.default_rng(0), trials([0.1])
    x = {
        "counts": rng.poisson(30, x.shape),
        "many counts": rng.poisson(1e9, x.shape),
        "scaled codes": np.round(2 * x).astype(np.float32) * 0.0123,
        "counts and signal": 0.1 * rng.poisson(30, x.shape) + 0.1 * x[0],
    }[kind]
    for bound in geometry(x).bounds(isotropic=0.4):
        assert (bound.status, bound.value) == ("unsupported", None)
        assert "discrete" in bound.note


def test_single_precision_and_a_constant_feature_are_not_discrete():
    x = np.concatenate([trials([0.1]), np.ones((4, 6000, 1))], axis=2).astype(np.float32)
    x[0, 5] = np.nan
    assert geometry(x, trim=True).bounds().entropy.status == "holds"


def test_other_laws_need_their_own_isotropic_constant():
    result = geometry(trials([0.1], law="uniform"))
    assert "not Gaussian" in result.bounds().entropy.note
    assert result.bounds(isotropic=12**-0.5).entropy.value == pytest.approx(50 * math.log(3))


def test_vacuous_bounds_say_so():
    quiet = geometry(trials([0.99, 0.98]))
    assert quiet.subspace.lower_vacuous
    assert {bound.status for bound in quiet.bounds()} == {"vacuous"}
    noisy = trials([0.1])
    assert geometry(noisy, tau=0.3).bounds().entropy.status == "vacuous"
    assert geometry(noisy).bounds(block=5).samples.status == "vacuous"


def test_a_part_of_the_trials_serves_with_the_whole_split():
    x = trials([0.9, 0.2], count=8)
    part = geometry(x[:5, :5000], split=estimate(x))
    assert part.gamma == pytest.approx(geometry(x).gamma)
    assert part.assumptions.verdict == "holds"


def test_a_noiseless_readout_has_no_innovation_ellipsoid():
    x = np.tile(trials([0.5])[:1], (3, 1, 2))
    result = geometry(x)
    assert (result.predictable.dimension, result.innovation.dimension) == (1, 0)


@pytest.mark.parametrize("gamma", [0.99, 0.1])
def test_the_summary_is_json(gamma):
    summary = json.loads(json.dumps(geometry(trials([gamma])).summary(), allow_nan=False))
    assert summary["subspace"]["dimension"] == (gamma < 0.5)
    assert summary["bounds"]["entropy"]["status"] == ("holds" if gamma < 0.5 else "vacuous")


def test_bad_settings_are_named():
    x = trials([0.5], steps=100)
    with pytest.raises(InputError, match="tau"):
        geometry(x, tau=1)
    with pytest.raises(InputError, match="2 or more"):
        geometry(x[:1], split=estimate(x))
    with pytest.raises(InputError, match="alpha"):
        geometry(x).bounds(alpha=0.6)
