"""The NI-DAQmx driver, through the real `nidaqmx` package, against the emulated cards."""

import dataclasses
import logging
import socket
from contextlib import contextmanager

import numpy as np
import pytest
from nidaqmx._grpc_interpreter import GrpcStubInterpreter
from nidaqmx.errors import DaqNotFoundError
from nidaqmx.system import System
from numpy.polynomial.polynomial import polyval

from innocap import open_run
from innocap.bench import Bench, Request, connect, load_bench, served
from innocap.errors import InputError, InstrumentError, InstrumentFault
from innocap_drivers import ni_daqmx
from innocap_sim.ni_daqmx import CARDS
from innocap_sim.ni_daqmx.service import Service
from tests.chain import against_closed_form


def bench(model="USB-6363", **changes):
    dotted = {key.replace("__", "."): value for key, value in changes.items()}
    return load_bench(
        "sim-rlc-ni", {"circuit.kind": "open", "simulation.generator": model} | dotted
    )


def real_bench(address):
    limits = {"voltage": 1, "current": 1e-3}
    return Bench(driver="ni-daqmx", generator={"address": address}, limits=limits)


@contextmanager
def card(*model, **changes):
    with connect(bench(*model, **changes)) as connection:
        yield connection.rig, connection.simulator.device


def request(samples=200, rate=100e3, ranges=(2.0, 2.0), peaks=(1.0, 0.0)):
    return Request(rate, samples, samples, peaks, ranges)


def staircase(samples=200):
    volts = np.zeros((2, samples), np.float32)
    volts[0, 1:-1] = np.random.default_rng(0).uniform(0.2, 1, samples - 2)
    return volts


def volts_of(capture):
    return np.array([polyval(*pair) for pair in zip(capture.codes, capture.scaling, strict=True)])


@pytest.fixture
def calls(monkeypatch):
    """Every call that reaches the server, as (name, request)."""
    seen, call = [], Service._call

    def spy(self, name, answer, request, context):
        seen.append((name, request))
        return call(self, name, answer, request, context)

    monkeypatch.setattr(Service, "_call", spy)
    return seen


@pytest.mark.parametrize("model", ["USB-6363", "USB-6366", "USB-6211"])
def test_each_input_sample_shows_the_output_before_it(model):
    with card(model) as (rig, _):
        rig.configure(request())
        seen = volts_of(rig.play(staircase()))[0]
    np.testing.assert_allclose(seen, [0, *staircase()[0]], atol=1e-3)


def test_codes_become_volts_through_the_cubic_and_not_the_nominal_step():
    with card(simulation__floor=0) as (rig, _):
        rig.configure(request(ranges=(10.0, 10.0), peaks=(10.0, 0.0)))
        capture = rig.play(10 * staircase())
    played = 10 * staircase()[0]
    np.testing.assert_allclose(volts_of(capture)[0, 1:], played, atol=4e-4)
    assert np.abs(polyval(capture.codes[0, 1:], capture.scaling[0, :2]) - played).max() > 1e-3
    assert capture.scaling[0, 1] == pytest.approx(320e-6, rel=0.01)


@pytest.mark.parametrize(
    ("model", "rate", "skew"),
    [("USB-6363", 10e3, 11e-6), ("USB-6363", 500e3, 1e-6), ("USB-6211", 10e3, 14e-6)],
)
def test_a_multiplexed_card_gives_its_skew(model, rate, skew):
    with card(model) as (rig, _):
        rig.configure(request(rate=rate))
        capture = rig.play(staircase())
    assert capture.skews == pytest.approx((0, skew))
    # The second channel is converted after the output has moved on.
    np.testing.assert_allclose(volts_of(capture)[1, :-1], staircase()[0], atol=1e-3)


def test_rates_and_ranges_are_those_read_back():
    with card("USB-6211") as (rig, _):
        settings = rig.configure(request(rate=17545, ranges=(3.0, 0.15)))
    assert settings.generator_rate == settings.digitiser_rate == pytest.approx(17543.86, abs=0.01)
    assert settings.ranges == (5, 0.2)


def test_input_never_slips_against_output_at_a_rate_that_each_would_round_its_own_way():
    with card("USB-6211") as (rig, _):
        rig.configure(request(5000, rate=17545))
        seen = volts_of(rig.play(staircase(5000)))[0, 1:]
    np.testing.assert_allclose(seen, staircase(5000)[0], atol=1e-3)


def test_the_aggregate_rate_is_refused_where_the_card_would_only_warn():
    with card(digitiser__readout=[1, 2]) as (rig, _):
        assert rig.limits.rate == pytest.approx(1e6 / 3)
        with pytest.raises(InstrumentError, match=r"3 inputs; its limit is 333\.3"):
            rig.configure(request(rate=500e3, ranges=(2.0,) * 3))
    with card("USB-6366", digitiser__readout=[1, 2]) as (rig, _):
        assert rig.limits.rate == 2e6


def test_tasks_are_committed_once_and_the_follower_starts_first(calls):
    with card() as (rig, _):
        rig.configure(request(5))
        assert [sent.samps_per_chan for name, sent in calls if name == "CfgSampClkTiming"] == [6, 6]
        calls.clear()
        for height in (1, 0.5):
            seen = volts_of(rig.play(height * staircase(5)))[0, 1:]
            np.testing.assert_allclose(seen, height * staircase(5)[0], atol=1e-3)
        acts = [f"{name} {sent.task.name[-2:]}" for name, sent in calls if "Attribute" not in name]
    assert acts == 2 * [
        "WriteAnalogF64 ao",
        "StartTask ai",
        "StartTask ao",
        "ReadBinaryI16 ai",
        "WaitUntilTaskDone ao",
        "StopTask ao",
        "StopTask ai",
    ]


def test_a_record_longer_than_the_timeout_is_read_whole():
    with card(timeout=2) as (rig, _):
        rig.configure(request(1200, rate=100))
        seen = volts_of(rig.play(staircase(1200)))[0, 1:]
    np.testing.assert_allclose(seen, staircase(1200)[0], atol=1e-3)


def test_a_waveform_beyond_the_default_grpc_message_size_is_played():
    with card("USB-6366") as (rig, _):
        rig.configure(request(280_000, rate=2e6))
        seen = volts_of(rig.play(-staircase(280_000)))[0, 1:]
    np.testing.assert_allclose(seen, -staircase(280_000)[0], atol=1e-3)


def test_paced_in_real_time_the_record_is_the_same():
    records = []
    for paced in (False, True):
        with card(simulation__real_time=paced) as (rig, _):
            rig.configure(request(rate=10e3))
            records.append(rig.play(staircase()).codes)
    np.testing.assert_array_equal(*records)


def test_arrays_are_what_the_native_library_takes(monkeypatch):
    seen = []
    for name in ("write_analog_f64", "read_binary_i16"):

        def spy(*arguments, real=getattr(GrpcStubInterpreter, name)):  # noqa: B008
            seen.append(arguments[-1].flags.c_contiguous)
            return real(*arguments)

        monkeypatch.setattr(GrpcStubInterpreter, name, spy)
    with card() as (rig, _):
        rig.configure(request(rate=400))
        rig.play(np.asfortranarray(staircase()))
    assert len(seen) > 4
    assert all(seen)


def test_a_clock_that_is_named_only_after_a_commit_is_found(monkeypatch):
    late = dataclasses.replace(CARDS["USB-6363"], picks_engine_late=True)
    monkeypatch.setitem(CARDS, "USB-6363", late)
    with card() as (rig, _):
        assert rig.configure(request()).details["sample_clock"] == "/Dev1/ao/SampleClock"


@pytest.mark.parametrize("samples", [200, 201])
def test_one_output_plays_any_length_on_a_card_that_takes_only_even_ones(samples):
    alone = bench("USB-6211")
    alone = alone.model_copy(
        update={"generator": alone.generator.model_copy(update={"noise": None})}
    )
    with connect(alone) as connection:
        connection.rig.configure(request(samples, peaks=(1.0,)))
        volts = volts_of(connection.rig.play(staircase(samples)[:1]))
    np.testing.assert_allclose(volts[0, 1:], staircase(samples)[0], atol=2e-3)


def test_a_clock_that_cannot_be_shared_is_a_clear_error(monkeypatch):
    monkeypatch.setitem(
        CARDS, "USB-6363", dataclasses.replace(CARDS["USB-6363"], shares_clock=False)
    )
    with card() as (rig, _), pytest.raises(InstrumentError, match="on the outputs' sample clock"):
        rig.configure(request())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("overflow", "-200361"), ("dropped_connection", "UNAVAILABLE"), ("missed_trigger", "-200284")],
)
def test_after_a_fault_the_outputs_are_at_zero_and_the_next_playback_is_good(fault, cause):
    with card() as (rig, device):
        strikes = iter([True])
        device.table.strikes = lambda name: name == fault and next(strikes, False)
        rig.configure(request(rate=100))
        with pytest.raises(InstrumentFault, match=cause):
            rig.play(staircase())
        assert not device.levels.any()
        np.testing.assert_allclose(
            volts_of(rig.play(staircase()))[0, 1:], staircase()[0], atol=1e-3
        )


def test_ctrl_c_in_mid_waveform_leaves_the_outputs_at_zero(monkeypatch):
    read = GrpcStubInterpreter.read_binary_i16
    with card() as (rig, device):

        def interrupted(*arguments):
            read(*arguments)
            assert device.levels[0] > 0.1
            raise KeyboardInterrupt

        monkeypatch.setattr(GrpcStubInterpreter, "read_binary_i16", interrupted)
        rig.configure(request(rate=10))
        with pytest.raises(KeyboardInterrupt):
            rig.play(staircase())
        assert not device.levels.any()


def test_connecting_takes_over_from_a_killed_run_and_zeroes_its_output():
    with served(bench()) as emulator, ni_daqmx.connect(emulator.bench) as killed:
        killed.configure(request())
        killed._tasks["ao"].write(np.ones((2, 202)), auto_start=True)
        assert emulator.device.levels[:2] == pytest.approx(1, abs=1e-3)
        with connect(emulator.bench) as connection:
            assert not emulator.device.levels.any()
            connection.rig.configure(request())
            assert volts_of(connection.rig.play(staircase()))[0, 0] == pytest.approx(0, abs=1e-3)
        assert not emulator.device.tasks


@pytest.mark.parametrize(
    ("model", "changes", "reason"),
    [
        ("USB-6003", {}, "cannot run on its outputs' sample clock"),
        ("USB-4431", {}, "sigma-delta"),
        ("USB-6366", {"generator__noise": 2}, "no ao2: it has 2, counted from 0"),
        ("USB-6366", {"digitiser__readout": 8}, "no ai8"),
        ("USB-6366", {"digitiser__terminals": "rse"}, "or differential"),
        ("USB-6363", {"digitiser__readout": 8}, "or rse or nrse"),
    ],
)
def test_a_card_that_cannot_do_the_job_is_refused_with_the_reason(model, changes, reason):
    with pytest.raises(InstrumentError, match=reason), card(model, **changes):
        pass


def test_a_range_beyond_the_card_is_refused():
    with card() as (rig, _), pytest.raises(InstrumentError, match="widest input range, 10 V"):
        rig.configure(request(ranges=(2.0, 12.0)))


def test_a_wrong_device_name_lists_those_present():
    with served(bench()) as emulator:
        address = emulator.bench.generator.address.replace("Dev1", "Dev2")
        with pytest.raises(InstrumentError, match="it has: Dev1"), card(generator__address=address):
            pass


def test_a_visa_address_is_refused():
    with (
        pytest.raises(InputError, match="NI MAX"),
        connect(real_bench("TCPIP::scope::INSTR")),
    ):
        pass


def test_a_computer_without_the_driver_is_told_so(monkeypatch):
    def absent():
        raise DaqNotFoundError("Could not find an installation of NI-DAQmx.")

    monkeypatch.setattr(System, "local", absent)
    with (
        pytest.raises(InstrumentError, match="install NI-DAQmx"),
        connect(real_bench("Dev1")),
    ):
        pass


def test_a_server_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"grpc://127.0.0.1:{mute.getsockname()[1]}/Dev1"
        with pytest.raises(InstrumentError, match="gRPC device server"):  # noqa: SIM117
            with card(generator__address=address, timeout=0.05):
                pass


def test_a_proxy_in_the_environment_is_not_used(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("grpc_proxy", "https_proxy", "http_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        with card(timeout=2) as (rig, _):
            assert rig.describe()["generator"]["model"] == "USB-6363"


def test_calls_are_written_to_the_transcript(caplog):
    with caplog.at_level(logging.DEBUG, "innocap.transcript"), card() as (rig, _):
        rig.configure(request())
        rig.play(staircase())
    assert "record 202 samples of each input" in caplog.text


def test_a_circuit_that_cannot_be_simulated_says_so_itself():
    softening = load_bench("sim-duffing-ni", {"circuit.beta": -50})
    with pytest.raises(InputError, match="beta"), connect(softening) as connection:
        connection.rig.configure(request())
        connection.rig.play(staircase())


def test_a_run_with_faults_retakes_and_meets_the_closed_form(tmp_path, monkeypatch):
    monkeypatch.setattr("innocap.acquisition.plan._UPLOAD", 1)
    faults = {f"simulation.{name}": 0.15 for name in ("overflow", "dropped_connection")}
    changes = faults | {"symbols": 300, "inputs": 4}
    split, truth = against_closed_form(tmp_path, "sim-rlc-ni", changes)
    assert open_run(tmp_path).points[0].rows("rejected")
    assert abs(split.c_ip - truth) < 2 * split.half_width < 0.2
