"""Alignment and demodulation, against signals that are known at every instant."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import innocap
from innocap import estimate, open_run
from innocap.errors import InputError
from innocap.importers import import_recordings
from innocap.signals.delay import find_delay, find_delay_and_ratio
from innocap.signals.filters import lowpass
from innocap.signals.readout import readouts

N = np.arange(3000.0)


def tones(seed, low, high):
    """A random signal with frequencies in this band, in cycles a sample, as a function of time."""
    rng = np.random.default_rng(seed)
    frequency, phase = rng.uniform(low, high, (60, 1)), rng.uniform(0, 1, (60, 1))
    return lambda t: np.cos(2 * np.pi * (frequency * t + phase)).sum(axis=0) / 30**0.5


@given(
    seed=st.integers(0, 999),
    delay=st.floats(-900, 900),
    band=st.sampled_from([(0, 0.4), (0, 0.01), (0.04, 0.06), (0.19, 0.21)]),
)
def test_the_lag_is_found_to_a_small_fraction_of_a_sample(seed, delay, band):
    signal = tones(seed, *band)
    found = find_delay(signal(N), 0.7 * signal(N - delay) + 3)
    assert found.shift == pytest.approx(delay, abs=0.002 if band[1] > 0.01 else 0.02)
    assert (found.match, found.gain) == pytest.approx((1, 0.7), abs=1e-3)


def test_a_sine_is_shifted_the_least():
    shift = find_delay(np.sin(N / 2), np.sin((N - 1.3) / 2)).shift
    assert shift == pytest.approx(1.3, abs=0.005)


def stored_trials(imported):
    (point,) = open_run(imported).points
    return point, np.stack([point.readout(row) for row in point.rows("trial")])


def test_trigger_jitter_goes_and_the_responses_own_jitter_stays(tmp_path):
    drive, delays = tones(0, 0, 0.2), np.array([0, 2.4, -7.75, 0.5])[:, None]
    late = np.array([0, 0.5, -0.5, 1])[:, None]
    recorded = {
        name: np.stack([drive(N - d) for d in shifts])
        for name, shifts in {"u": delays, "steady": delays + 9, "shaky": delays + late}.items()
    }
    np.savez(tmp_path / "a.npz", **recorded, programmed=drive(N))

    def c_i(readout, **options):
        out = tmp_path / f"{readout}{len(options)}"
        run = import_recordings(
            tmp_path / "a.npz", out, readout=readout, axes="trial,sample", **options
        )
        return estimate(stored_trials(run)[1]).c_i

    assert c_i("steady") > 0.5
    assert c_i("steady", reference="u", input="programmed") < 1e-6
    truth = estimate(np.stack([drive(N - d) for d in late])[..., None]).c_i
    assert c_i("shaky", reference="u", input="u") == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize("taps", [1, 2, 3])
def test_an_import_and_its_re_read_agree(tmp_path, taps):
    drive, noise = tones(0, 0, 0.05), np.random.default_rng(0).normal(0, 0.3, (3, N.size))
    u = np.stack([drive(N - delay) for delay in (0, 1.5, -2.4)])
    np.savez(tmp_path / "a.npz", u=u, y=u + noise, fs=8000)
    options = {"readout": "y", "reference": "u", "symbol_time": 1e-3}
    direct = import_recordings(tmp_path / "a.npz", tmp_path / "a", taps=taps, **options)
    other = import_recordings(tmp_path / "a.npz", tmp_path / "b", taps=4, **options)
    (first,) = innocap.analyze(direct, tasks=False).points
    (again,) = innocap.analyze(other, tasks=False, taps=taps).points
    assert again.c_i == pytest.approx(first.c_i, rel=1e-9)


def test_a_reference_that_does_not_repeat_is_an_error(tmp_path):
    np.save(tmp_path / "a.npy", [tones(seed, 0, 0.2)(N) for seed in (0, 0, 1)])
    with pytest.raises(InputError, match=r"does not repeat.*\(trial 2\)"):
        import_recordings(
            tmp_path / "a.npy", tmp_path / "run", readout="a", reference="a", axes="trial,sample"
        )


@pytest.mark.parametrize("input", ["drive", "symbols"])
def test_a_carrier_is_demodulated_and_the_raw_samples_kept(tmp_path, input):
    rate, carrier, samples = 1e5, 5e3, 200
    u = np.random.default_rng(0).uniform(-1, 1, 80)

    def drive(t, phase):
        held = u[np.clip(t // samples, 0, 79).astype(int)]
        return held * np.cos(2 * np.pi * carrier * t / rate + phase)

    files = [tmp_path / "symbols.txt"] * (input == "symbols")
    np.savetxt(tmp_path / "symbols.txt", u)
    for k, delay in enumerate([0, 3, -41]):
        t = np.arange(80 * samples + 30) - 30 - delay + 0.5
        files.append(tmp_path / f"trial{k}.npz")
        np.savez(files[-1], drive=drive(t, -np.pi / 2 + 0.4), y=drive(t, 0.3), fs=rate)
    timing = {"symbol_time": "2 ms", "carrier": "5 kHz", "start": 30, "taps": 2}
    run = import_recordings(
        files, tmp_path / "run", readout="y", reference="drive", input=input, **timing
    )
    point, x = stored_trials(run)

    # Eq. 22 on the envelope itself, at the end of each symbol.
    envelope = np.convolve(np.repeat(u, samples), lowpass(N[:1000] / rate, carrier / 4) / rate)
    skipped = round(point.records[0].start / samples)
    truth = envelope[(skipped + 1 + np.arange(run.steps)) * samples]
    truth = truth * np.exp(1j * (0.3 + np.pi * carrier / rate))
    assert run.shifts == pytest.approx([0, 3, -41], abs=0.005)
    assert run.features == ("y tap 1 I", "y tap 1 Q", "y tap 2 I", "y tap 2 Q")
    assert np.abs(x[..., 2] + 1j * x[..., 3] - truth).max() < 0.1
    assert np.abs(x - x[0]).max() < 2e-3
    np.testing.assert_allclose(point.symbols(0), u[skipped:][: run.steps], atol=1e-3)
    again = readouts(
        point.codes(2)[1:], start=point.records[2].start, rate=rate, symbol_time=2e-3,
        steps=run.steps, taps=2, carrier=carrier,
    )  # fmt: skip
    np.testing.assert_allclose(again, x[2])


@pytest.mark.parametrize("start", [0, 5])
def test_held_symbols_are_read_from_the_drive_or_a_note_says_why_not(tmp_path, start):
    u = np.random.default_rng(0).uniform(-1, 1, 200)
    np.savez(tmp_path / "a.npz", u=np.repeat(u, 10), y=N[:2000])
    options = {"rate": "1 kHz", "symbol_time": 0.01, "start": start}
    run = import_recordings(tmp_path / "a.npz", tmp_path / "run", readout="y", input="u", **options)
    point, x = stored_trials(run)
    np.testing.assert_allclose(x[0, :, 0], start + 10 * (np.arange(run.steps) + 3))
    assert np.allclose(point.symbols(0), u[2:][: run.steps]) == (start == 0)
    assert ("held symbols explain only" in str(open_run(run).header.source["notes"])) == (
        start == 5
    )


def test_a_carrier_that_is_not_locked_to_the_symbols_imports_with_a_finding(tmp_path):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 200)
    drive = np.repeat(u, 200) * np.cos(2 * np.pi * 10.37 * np.arange(40_000) / 200)
    np.savez(tmp_path / "a.npz", drive=drive, y=drive + rng.normal(0, 1, (3, 40_000)), fs=1e5)
    timing = {"symbol_time": "2 ms", "carrier": "5185 Hz", "axes": "trial,sample"}
    run = import_recordings(
        tmp_path / "a.npz", tmp_path / "run", readout="y", input="drive", **timing
    )
    point, _ = stored_trials(run)
    skipped = round(point.records[0].start / 200)
    np.testing.assert_allclose(point.symbols(0), u[skipped:][: run.steps], atol=0.03)
    findings = innocap.analyze(run, tasks=False).points[0].findings
    assert "carrier_unlocked" in [finding.code for finding in findings]


@pytest.mark.parametrize(("band", "noise"), [(0.1, 0.5), (0.5, 0.5), (0.5, 0.02)])
def test_aligning_leaves_white_noise_and_its_c_i_as_they_were(tmp_path, band, noise):
    rng, frequency = np.random.default_rng(0), np.fft.rfftfreq(20_000)
    spectrum = np.fft.rfft(rng.normal(0, (2 * band) ** -0.5, 20_000)) * (frequency < band)
    delays = np.array([0, 3.5, -7.4, 0.25, 11.6, -2.3])[:, None]
    u = np.fft.irfft(spectrum * np.exp(-2j * np.pi * frequency * delays))[:, 100:-100]
    errors = rng.normal(0, noise, u.shape)
    np.savez(tmp_path / "a.npz", u=u, y=5 + u + errors)
    run = import_recordings(tmp_path / "a.npz", tmp_path / "run", readout="y", reference="u")
    assert run.shifts == pytest.approx(delays[:, 0], abs=0.001)
    truth = estimate((u[0] + errors)[..., None]).c_i
    assert estimate(stored_trials(run)[1]).c_i == pytest.approx(
        truth, rel=0.012 + 0.05 * (noise < 0.1)
    )


@pytest.mark.parametrize(
    ("band", "ppm"), [((0, 0.4), 40), ((0, 0.4), 1500), ((0, 0.02), 300), ((0.045, 0.055), 9000)]
)
def test_a_clock_that_runs_at_another_speed_is_corrected(tmp_path, band, ppm):
    drive, n = tones(0, *band), np.arange(12_000.0)
    ratios, delays = 1 + 1e-6 * ppm * np.array([0, 1, -0.6, 0]), [0, 20.3, -7.5, 3.1]
    u = np.stack([drive((n - delay) / ratio) for delay, ratio in zip(delays, ratios, strict=True)])
    noise = np.random.default_rng(0).normal(0, 0.1, (2, *u.shape))
    np.savez(tmp_path / "a.npz", u=u + noise[0] / 10, y=u + noise[1])
    run = import_recordings(
        tmp_path / "a.npz", tmp_path / "run", readout="y", reference="u", input="u"
    )
    point, x = stored_trials(run)
    assert [record.ratio for record in point.records] == pytest.approx(ratios, abs=3e-6)
    assert point.records[3].ratio == 1
    assert estimate(x).c_i == pytest.approx(0.01 / (0.01 + u[0].var()), rel=0.03)


@pytest.mark.parametrize("centre", [500, 1500])
@pytest.mark.parametrize("seed", range(5))
def test_a_lone_pulse_gives_a_shift_and_no_ratio(seed, centre):
    noise = np.random.default_rng(seed).normal(0, 0.02, (2, N.size))
    first, second = np.exp(-(((N - [[centre], [centre + 12.5]]) / 20) ** 2)) + noise
    found = find_delay_and_ratio(first, second)
    assert (found.shift, found.ratio) == (pytest.approx(12.5, abs=1), 1)
