"""Flaws of known size, put into a ringing linear system."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from innocap import estimate
from innocap.analysis.findings import examine
from innocap.analysis.selection import Selection, open_trials
from innocap.store import Header, ReadoutSet, Record, RunWriter, Sampling

SYMBOL_TIME = 1e-3


def ring(u, radius=0.8):
    z = lfilter([1], [1, -radius * np.exp(0.7j)], u)
    return np.stack([z.real, z.imag], axis=-1)


def system(seed=0, inputs=2, trials=6, steps=2000, noise=0.1, radius=0.8):
    """Symbols (inputs, steps), and readouts whose C_i is 2 noise^2 / (1 + noise^2)."""
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(inputs, steps + 200))
    x = ring(u[:, None] + noise * rng.normal(size=(inputs, trials, steps + 200)), radius)
    return u[:, 200:], x[:, :, 200:]


@pytest.fixture(scope="module")
def diagnose(tmp_path_factory):
    def diagnose(u, x, reference="ref", carrier=None, lead_in=None, **fields):
        header = Header(("ref", "v") if reference else ("v",), reference, 0, None, None, {})
        sampling = Sampling(x.shape[2], SYMBOL_TIME, None, carrier)
        rows = [
            (Record("trial", input, 0, repeat, **fields), None, x[input, repeat])
            for input, repeat in np.ndindex(x.shape[:2])
        ]
        if lead_in is not None:
            rows.append((Record("lead_in"), None, lead_in))
        with RunWriter.create(tmp_path_factory.mktemp("run"), header) as writer:
            writer.add_point({}, sampling, ReadoutSet("default", ("i", "q")))
            writer.extend(0, rows, {} if u is None else dict(enumerate(u)))
        ((trials,),) = open_trials(writer.run, None, Selection()).values()
        return examine(trials, estimate(x) if x.shape[1] > 1 else None)

    return diagnose


def only(diagnosis, code):
    assert [finding.code for finding in diagnosis.findings] == [code]
    return diagnosis.findings[0]


def added(clean, flawed):
    return estimate(flawed).c_i - estimate(clean).c_i


@given(
    seed=st.integers(0, 999),
    inputs=st.integers(1, 3),
    trials=st.sampled_from([1, 2, 3, 8, 32]),
    steps=st.sampled_from([16, 131, 1000]),
    noise=st.sampled_from([0.01, 3]),
    radius=st.sampled_from([0.1, 0.9]),
    units=st.sampled_from([1e-9, 1e9]),
)
def test_a_sound_system_raises_nothing(diagnose, units, **shape):
    u, x = system(**shape)
    assert diagnose(u, units * (x + 100)).findings == ()


@pytest.mark.parametrize("trials", [2, 6])
@pytest.mark.parametrize("flaw", ["gain", "offset", "rotation"])
def test_drift_is_sized_and_taken_out(diagnose, flaw, trials):
    u, x = system(trials=trials)
    change = np.linspace(-0.2, 0.2, trials)[:, None, None]
    flawed = x + change * {"gain": x, "offset": 1, "rotation": x[..., ::-1] * [1, -1]}[flaw]
    diagnosis = diagnose(u, flawed)
    assert only(diagnosis, "drift").size == pytest.approx(added(x, flawed), rel=0.1)
    steady, (low, high) = diagnosis.drift_free
    assert steady == pytest.approx(estimate(x).c_i, rel=0.15)
    assert low < estimate(x).c_i < high < 1.3 * steady
    if flaw == "gain":
        assert diagnosis.drift.gain == pytest.approx(1 + np.tile(change.ravel(), 2), abs=0.01)


@pytest.mark.parametrize(("frequency", "mains"), [(50.04, 50), (180, 60)])
def test_hum_is_sized_and_does_not_hide_drift(diagnose, frequency, mains):
    u, x = system()
    phases = np.random.default_rng(1).uniform(0, 2 * np.pi, (2, 6, 1, 1))
    flawed = x + 0.2 * np.sin(2 * np.pi * frequency * SYMBOL_TIME * np.c_[:2000] + phases)
    diagnosis = diagnose(u, flawed)
    found, spectrum = only(diagnosis, "hum"), diagnosis.spectrum
    assert f"{mains} Hz" in found.message
    assert found.size == pytest.approx(added(x, flawed), rel=0.1)
    assert spectrum.frequency[spectrum.noise.argmax()] == pytest.approx(frequency, abs=1)
    total = np.trapezoid(spectrum.noise, spectrum.frequency)
    assert total == pytest.approx(estimate(flawed).c_i, rel=0.1)
    both = diagnose(u, flawed * np.linspace(0.9, 1.1, 6)[:, None, None])
    assert [finding.code for finding in both.findings] == ["hum", "drift"]


@pytest.mark.parametrize(("trials", "steps"), [(3, 2000), (6, 2000), (400, 100)])
def test_an_outlier_is_named_even_outside_the_sample(diagnose, trials, steps):
    u, x = system(trials=trials, steps=steps)
    flawed = x.copy()
    flawed[1, 1, 40:60] += 3
    found = only(diagnose(u, flawed), "outlier")
    assert found.message.endswith(": trial 1 of input 1 at point 0")
    assert found.size == pytest.approx(added(x, flawed), rel=0.25)


@pytest.mark.parametrize("floor", [0, 0.005])
def test_a_record_read_twice(diagnose, floor):
    u, x = system(trials=4)
    flawed = x.copy()
    flawed[0, 3] = x[0, 2] + floor * np.random.default_rng(1).normal(size=x[0, 2].shape)
    found = only(diagnose(u, flawed), "repeated_noise")
    assert "trial 2 and trial 3 of input 0" in found.message
    assert found.size == pytest.approx(-added(x, flawed), rel=0.25)


def test_one_noise_record_in_every_trial(diagnose):
    u, x = system(inputs=1, trials=1, noise=0.3)
    looped = x.repeat(4, axis=1)
    only(diagnose(u, looped), "repeated_noise")
    looped += 0.01 * np.random.default_rng(1).normal(size=looped.shape)
    found = only(diagnose(u, looped, lead_in=ring(u[0])), "repeated_noise")
    assert found.size == pytest.approx(2 * 0.09 / 1.09, rel=0.2)


@pytest.mark.parametrize("trials", [1, 3])
def test_a_readout_that_knows_the_future(diagnose, trials):
    u, x = system(trials=trials, noise=0.01)
    x[..., 1] = np.roll(u, -1, axis=1)[:, None]
    assert only(diagnose(u, x), "negative_delay").size == pytest.approx(1, abs=0.1)


def test_a_correlated_input_may_be_foretold(diagnose):
    u = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(1, 4000)))
    assert diagnose(u, ring(u)[:, None]).findings == ()


def test_findings_from_the_table(diagnose):
    _, x = system(steps=200)
    assert only(diagnose(None, x, reference=None), "no_reference").size == 12
    assert only(diagnose(None, x, carrier=10_370), "carrier_unlocked").size == pytest.approx(0.37)
    assert only(diagnose(None, x, clipped=(0.5, 0.01)), "clipping").size == 0.01
    assert only(diagnose(None, x, peak=(0.01, 0.02)), "range").size == 0.02
    assert diagnose(None, x, carrier=10_000, clipped=(0.5, 0), peak=(0.01, 0.5)).findings == ()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("steps", [1, 2, 5])
def test_many_inputs_of_very_few_steps(diagnose, steps):
    assert diagnose(*system(inputs=60, trials=3, steps=steps)).findings == ()
