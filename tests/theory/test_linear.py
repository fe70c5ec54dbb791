import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from innocap.bench import load_bench
from innocap.errors import InputError
from innocap.protocol import load_protocol
from innocap.signals.filters import lowpass, lowpass_span
from innocap.theory import LinearModel, bench_model, linear_model

L, C, R = 10e-3, 100e-9, 100.0
RLC = [[0, 1], [-1 / (L * C), -R / L]], [0, 1 / L], [1 / C, 0]  # charge and current, as in eq. 20
SETTINGS = {"symbol_time": 1e-4, "drive_rms": 3**-0.5, "density": 4e-3}
TEMPERATURES = [0.01, 0.1, 1, 10]
TABLE = {
    1: [0.9971, 0.9713, 0.7717, 0.2526],
    2: [1.9768, 1.7999, 1.1000, 0.3020],
    4: [2.0476, 1.9408, 1.5001, 0.4654],
}


@pytest.mark.parametrize("taps", TABLE)
def test_the_reference_rlc_table(taps):
    model = linear_model(*RLC, taps=taps, **SETTINGS)
    assert model.c_ip(TEMPERATURES) == pytest.approx(TABLE[taps], abs=6e-5)
    assert model.c_i(TEMPERATURES) == pytest.approx(taps - np.array(TABLE[taps]), abs=6e-5)
    assert model.signal[-1, -1] == pytest.approx(1.35202, abs=1e-5)
    assert np.diag(model.noise) == pytest.approx(4e-3**2 / (4 * R * C))  # equipartition


def test_the_shipped_bench_is_the_reference_rlc():
    model = bench_model(load_protocol("rlc-quick"), load_bench("sim-rlc"))
    assert model.c_ip(TEMPERATURES) == pytest.approx(TABLE[2], abs=1e-3)


def test_a_measured_noise_gain_scales_the_temperature():
    protocol, bench = load_protocol("rlc-quick"), load_bench("sim-rlc")
    tuned = bench.changed({"network.measured_noise_gain": 2 * bench.network.noise_gain})
    assert bench_model(protocol, tuned).c_ip(1) == pytest.approx(
        bench_model(protocol, bench).c_ip(4)
    )


def test_no_circuit_has_no_closed_form():
    bench = load_bench("sim-rlc", {"circuit.kind": "open"})
    assert bench_model(load_protocol("rlc-quick"), bench) is None


def test_eq_13_holds_when_the_signal_is_singular():
    model = linear_model(*RLC, taps=6, **SETTINGS)
    assert len(model.eigenvalues) == model.rank(0) == 3  # two states and the present symbol
    for t in TEMPERATURES:
        assert model.c_ip(t) == pytest.approx((1 / (1 + t * model.eigenvalues)).sum(), abs=1e-7)


def test_a_first_order_circuit_against_its_own_formula():
    pole = np.exp(-0.5)
    model = linear_model(-0.5, 0.5, 1, symbol_time=1, drive_rms=2, density=3, floor=0.25)
    signal_variance, noise_variance = 4 * (1 - pole) / (1 + pole), 9 / 2 * 0.5 / 2
    assert model.c_ip(2) == pytest.approx(
        signal_variance / (signal_variance + 0.25 + 2 * noise_variance)
    )


def pulse_responses(source, fine, symbols, taps, cycles, cutoff):
    """(symbols, features) of the RLC's answer to a source in the first symbol, by brute force."""
    t = np.arange(symbols * fine + 1) * 1e-3 / fine
    held = np.concatenate([np.repeat(source, fine // len(source)), np.zeros(len(t) - fine)])
    y = signal.lsim(([1], [L * C, R * C, 1]), held, t, interp=False)[1]
    if cycles:
        kernel = lowpass(t[t <= lowpass_span(cutoff)], cutoff) * t[1]
        y = signal.fftconvolve(2 * y * np.exp(-2e3j * np.pi * cycles * t), kernel)[: len(t)]
    return y[fine // taps :: fine // taps].copy().view(float).reshape(symbols, -1)


@pytest.mark.parametrize(("cycles", "cutoff"), [(0, None), (5, 1200.0)])
def test_held_sources_against_a_brute_force_simulation(cycles, cutoff):
    taps, samples, values = 3, 40, 8
    shape = np.cos(2 * np.pi * cycles * (np.arange(samples) + 0.5) / samples)
    drive, *noises = (
        pulse_responses(source, 240, 12, taps, cycles, cutoff)
        for source in [shape, *np.eye(values)]
    )
    model = linear_model(
        *RLC,
        symbol_time=1e-3,
        drive_rms=1,
        density=np.sqrt(2e-3 / values),  # held values of variance 1
        noise_per_symbol=values,
        taps=taps,
        cycles=cycles,
        cutoff=cutoff,
        samples_per_symbol=samples,
    )
    for ours, theirs in (
        (model.signal, drive.T @ drive),
        (model.noise, sum(n.T @ n for n in noises)),
    ):
        assert ours == pytest.approx(theirs, abs=1e-4 * theirs.max())


def test_finely_held_noise_is_white_on_a_carrier():
    settings = SETTINGS | {"symbol_time": 1e-3, "cycles": 5, "taps": 2}
    white = linear_model(*RLC, **settings).noise
    held = linear_model(*RLC, noise_per_symbol=2000, **settings).noise
    assert held == pytest.approx(white, abs=1e-4 * white.max())


def test_critical_damping_is_no_special_case():
    def c_ip(damping):
        a = [[0, 1], [-1, -damping]]
        return linear_model(a, [0, 1], [1, 0], symbol_time=1, drive_rms=1, density=1, taps=2).c_ip(
            1
        )

    assert c_ip(2) == pytest.approx(c_ip(2 + 1e-7), abs=1e-6)


@given(st.integers(0, 2**32 - 1), st.integers(1, 5), st.integers(1, 3))
def test_any_circuit_conserves_rank_and_loses_capacity_as_it_warms(seed, states, taps):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=(states, states))
    a -= (np.linalg.eigvals(a).real.max() + 0.3) * np.eye(states)
    b, b_noise, c = (rng.normal(size=size) for size in (states, (states, states), (2, states)))
    settings = {"symbol_time": 1, "drive_rms": 1, "density": 1, "taps": taps, "b_noise": b_noise}
    model = linear_model(a, b, c, **settings)
    c_ip = model.c_ip(TEMPERATURES)
    assert (np.diff(c_ip) < 0).all()
    assert c_ip + model.c_i(TEMPERATURES) == pytest.approx(min(2, states) * taps)
    in_other_units = linear_model(a, b, c * [[1e-9], [1e9]], **settings)
    assert in_other_units.c_ip(TEMPERATURES) == pytest.approx(c_ip, abs=1e-5)


@pytest.mark.parametrize(
    ("circuit", "changes", "message"),
    [
        (([[0.1]], [1], [1]), {}, "no steady state"),
        ((RLC[0], [1], RLC[2]), {}, "a row of b"),
        ((RLC[0], [0, np.nan], RLC[2]), {}, "NaN"),
        (RLC, {"density": np.nan}, "must be finite"),
        (RLC, {"taps": 0}, "taps must be above 0"),
        (RLC, {"cycles": 2.5}, "cycles must be a whole number"),
        (RLC, {"cutoff": 1e3}, "needs a carrier"),
        (RLC, {"floor": np.eye(3)}, r"\(1, 1\) covariance"),
        (RLC, {"taps": 997, "noise_per_symbol": 1009}, "the limit is"),
    ],
)
def test_bad_input_is_named(circuit, changes, message):
    with pytest.raises(InputError, match=message):
        linear_model(*circuit, **SETTINGS | changes)


def test_a_negative_temperature_is_refused():
    with pytest.raises(InputError, match="temperature"):
        LinearModel(np.eye(1), np.eye(1), np.eye(1)).c_ip([1, -1])


def test_a_readout_chosen_after_the_run_replaces_the_protocols():
    protocol, bench = (
        load_protocol("rlc-quick"),
        load_bench("sim-rlc", {"digitiser.readout": [2, 3]}),
    )
    model = bench_model(protocol, bench, taps=4, channels=[1])
    assert model.signal.shape == (4, 4)
    assert model.c_ip(TEMPERATURES) == pytest.approx(TABLE[4], abs=3e-3)


def test_a_nonlinear_circuit_has_only_a_small_signal_form():
    protocol, bench = load_protocol("duffing-sweep"), load_bench("sim-duffing")
    assert bench_model(protocol, bench, exact_only=True) is None
    linear = bench_model(protocol, bench.changed({"circuit.beta": 0}), exact_only=True)
    assert bench_model(protocol, bench).c_ip(1) == linear.c_ip(1)
