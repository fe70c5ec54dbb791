import tracemalloc

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from innocap import InnocapError, demodulate
from innocap.signals.demodulation import Demodulator, lowpass_taps

SETTINGS = {"sample_rate": 1e6, "carrier": 51_234.5, "cutoff": 5e3, "decimate": 50}
SHAPES = [
    SETTINGS,
    SETTINGS | {"cutoff": 9e3},
    SETTINGS | {"carrier": 6e3},
    SETTINGS | {"carrier": 490e3},
    SETTINGS | {"carrier": 200e3, "cutoff": 100e3, "decimate": 4},
]


def tone(frequency, count=20_000, phase=0.0):
    return np.cos(2 * np.pi * frequency * np.arange(count) / 1e6 + phase)


def settled(y, settings):
    demodulator = Demodulator(**settings)
    return demodulator(y)[int(2 * demodulator.delay * 1e6 / settings["decimate"]) + 2 :]


@pytest.mark.parametrize("settings", SHAPES)
@given(amplitude=st.floats(1e-6, 1e6), phase=st.floats(-3, 3))
def test_a_carrier_on_an_offset_gives_its_amplitude_and_phase(settings, amplitude, phase):
    envelope = settled(amplitude * (tone(settings["carrier"], phase=phase) + 0.2), settings)
    np.testing.assert_allclose(envelope, amplitude * np.exp(1j * phase), rtol=1e-4)


@pytest.mark.parametrize("settings", SHAPES)
def test_all_that_would_alias_below_the_cutoff_is_80_db_down(settings):
    edge = min(1.5 * settings["cutoff"], 1e6 / settings["decimate"] - settings["cutoff"])
    offsets = np.concatenate([edge * np.linspace(1, 1.5, 30), np.linspace(edge, 5e5, 50)])
    for frequency in settings["carrier"] + np.concatenate([offsets, -offsets]):
        if 0 <= frequency < 5e5:
            assert np.abs(settled(tone(frequency), settings)).max() < 1e-4


def test_the_cutoff_is_6_db_down_and_half_of_it_is_flat():
    for offset, gain in [(2.5e3, 1), (-2.5e3, 1), (5e3, 0.5)]:
        envelope = settled(tone(SETTINGS["carrier"] + offset), SETTINGS)
        np.testing.assert_allclose(np.abs(envelope), gain, atol=2e-4)


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8", ">i2"])
def test_it_equals_mixing_and_a_causal_filter(dtype):
    y = np.random.default_rng(0).integers(-2000, 2000, (2, 9_001)).astype(dtype)
    mixed = 2 * y * np.exp(-2j * np.pi * SETTINGS["carrier"] / 1e6 * np.arange(9_001))
    expected = signal.lfilter(lowpass_taps(1e6, 5e3, None)[0, ::-1], 1, mixed)[:, ::50]
    np.testing.assert_allclose(demodulate(y, **SETTINGS), expected, atol=1e-3)


def test_interleaved_channels_are_demodulated_without_a_copy():
    y = np.random.default_rng(0).integers(-2000, 2000, (500_000, 2), np.int16).T
    np.testing.assert_array_equal(demodulate(y, **SETTINGS), demodulate(y.copy(), **SETTINGS))
    tracemalloc.start()
    envelope = demodulate(y, **SETTINGS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < envelope.nbytes + y.nbytes / 8


@given(cuts=st.lists(st.integers(0, 12_000), max_size=6).map(sorted))
def test_pieces_join_to_the_whole(cuts):
    y = np.random.default_rng(1).normal(size=12_000)
    demodulator = Demodulator(**SETTINGS)
    joined = np.concatenate([demodulator(piece) for piece in np.split(y, cuts)])
    np.testing.assert_allclose(joined, demodulate(y, **SETTINGS), atol=1e-11)


@pytest.mark.parametrize(
    ("y", "change", "cause"),
    [
        (np.ones(9, complex), {}, "real samples"),
        (np.r_[np.zeros(5000), np.nan, np.zeros(5000)], {}, r"NaN.*\(5000,\)"),
        (np.r_[np.zeros(5001), np.inf], {}, "infinity"),
        (np.ma.masked_equal(np.arange(9), 4), {}, r"masked.*\(4,\)"),
        ([np.ones(9), np.ma.masked_equal(np.arange(9), 4)], {}, "masked"),
        (xr.DataArray(np.ones((9, 2)), dims=["a", "b"]), {}, "dimensions a, b"),
        (xr.DataArray(np.ones((9, 2))).to_pandas(), {}, "DataFrame"),
        (np.ones(9), {"cutoff": 12e3}, "aliases"),
        (np.ones(9), {"carrier": 4e3}, "offset"),
        (np.ones(9), {"carrier": 6e5}, "rate above"),
        (np.ones(9), {"decimate": 2.5}, "whole number"),
        (np.ones(9), {"cutoff": -1}, "positive"),
        (np.ones(9), {"cutoff": 1e-3}, "limit"),
    ],
)
def test_bad_input_is_named(y, change, cause):
    with pytest.raises(InnocapError, match=cause):
        demodulate(y, **SETTINGS | change)


@pytest.mark.parametrize("name", ["time", "sample"])
def test_a_named_time_dimension_may_lie_anywhere(name):
    y = np.random.default_rng(0).normal(size=(2, 3000))
    named = xr.DataArray(y.T, dims=[name, "channel"])
    np.testing.assert_array_equal(demodulate(named, **SETTINGS), demodulate(y, **SETTINGS))
