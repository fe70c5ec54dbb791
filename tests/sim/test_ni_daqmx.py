"""The emulated cards, driven by plain `nidaqmx` calls and none of our driver."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import grpc
import nidaqmx
import numpy as np
import pytest
from nidaqmx.constants import AcquisitionType, RegenerationMode, TaskMode
from nidaqmx.errors import DaqError, DaqReadError, DaqWarning
from nidaqmx.stream_readers import AnalogUnscaledReader

from innocap.bench import load_bench, served
from innocap.errors import InputError


class Client:
    def __init__(self, options, tasks):
        self.options, self.tasks = options, tasks

    def task(self):
        return self.tasks.enter_context(nidaqmx.Task(grpc_options=self.options))

    def ai(self, names="Dev1/ai0", *timing, volts=5, **more):
        task = self.task()
        task.ai_channels.add_ai_voltage_chan(names, min_val=-volts, max_val=volts)
        if timing:
            task.timing.cfg_samp_clk_timing(*timing, **more)
        return task

    def ao(self, names="Dev1/ao0", *timing, **more):
        task = self.task()
        task.ao_channels.add_ao_voltage_chan(names)
        if timing:
            task.timing.cfg_samp_clk_timing(*timing, **more)
        return task


@contextmanager
def client(model="USB-6363"):
    bench = load_bench("sim-rlc-ni", {"circuit.kind": "open", "simulation.generator": model})
    with served(bench) as emulator, ExitStack() as stack:
        target = emulator.bench.generator.address.split("/")[2]
        channel = grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)])
        yield Client(nidaqmx.GrpcSessionOptions(stack.enter_context(channel), ""), stack)


def test_tasks_that_share_only_a_trigger_round_the_rate_apart_and_slip():
    ramp = np.arange(3000) / 1000
    with client("USB-6211") as daq:
        ai = daq.ai("Dev1/ai0", 17545, samps_per_chan=3000)
        ao = daq.ao("Dev1/ao0", 17545, samps_per_chan=3000)
        assert ai.timing.samp_clk_rate == pytest.approx(17559.26, abs=0.01)
        assert ao.timing.samp_clk_rate == pytest.approx(17543.86, abs=0.01)
        ao.triggers.start_trigger.cfg_dig_edge_start_trig("/Dev1/ai/StartTrigger")
        ao.write(ramp)
        ao.start()
        lag = (ramp - ai.read(nidaqmx.constants.READ_ALL_AVAILABLE)) * 1000
    assert lag[1:1100].mean() == pytest.approx(1, abs=0.1)
    assert lag[1200:2200].mean() == pytest.approx(2, abs=0.1)


def test_an_output_keeps_its_last_value_and_the_first_input_sample_shows_it():
    with client() as daq:
        ao = daq.ao("Dev1/ao0", 1e3, samps_per_chan=3)
        ao.write([0.1, 0.2, 0.3], auto_start=True)
        ao.wait_until_done()
        ao.stop()
        assert daq.ai("Dev1/_ao0_vs_aognd").read() == pytest.approx(0.3, abs=2e-3)
        ai = daq.ai("Dev1/ai0", 1e3, "/Dev1/ao/SampleClock", samps_per_chan=3)
        ai.start()
        ao.start()
        assert ai.read(3) == pytest.approx([0.3, 0.1, 0.2], abs=2e-3)


def test_a_short_buffer_goes_round_for_the_default_thousand_samples():
    with client() as daq:
        ao, ai = daq.ao("Dev1/ao0", 1e3), daq.ai("Dev1/ai0", 1e3, "ao/SampleClock")
        ao.write([1.0, 2.0, 3.0, 4.0, 0.0])
        ai.start()
        ao.start()
        assert ai.read(1000) == pytest.approx([0, 1, 2, 3, 4] * 200, abs=2e-3)


def test_too_fast_a_scan_only_warns():
    with client() as daq, pytest.warns(DaqWarning, match="200011"):
        daq.ai("Dev1/ai0:2", 500e3).read(10)


def test_a_range_widens_and_a_larger_signal_clips_just_past_it():
    with client() as daq:
        daq.ao().write(7.0)
        ai = daq.ai(volts=3)
        assert ai.ai_channels[0].ai_max == 5
        assert ai.read() == pytest.approx(5.24, abs=0.01)


def test_a_read_that_times_out_gives_its_partial_count():
    with client() as daq, pytest.raises(DaqReadError) as caught:
        daq.ai("Dev1/ai0", 50).read(1000)
    assert caught.value.error_code == -200284
    assert 500 <= caught.value.samps_per_chan_read < 1000


def overwritten(daq):
    ai = daq.ai("Dev1/ai0", 1e3, sample_mode=AcquisitionType.CONTINUOUS)
    ai.start()
    with pytest.raises(DaqError, match="-200560"):
        ai.wait_until_done(11)
    ai.read(1)


def reserved(daq):
    daq.ai().control(TaskMode.TASK_RESERVE)
    daq.ai("Dev1/ai1").start()


def changed_while_running(daq):
    ai = daq.ai("Dev1/ai0", 1e3)
    ai.start()
    ai.timing.cfg_samp_clk_timing(2e3)


def started_twice(daq):
    ai = daq.ai("Dev1/ai0", 1e3)
    ai.start()
    ai.start()


def starved(daq):
    ao = daq.ao("Dev1/ao0", 1e3)
    ao.out_stream.regen_mode = RegenerationMode.DONT_ALLOW_REGENERATION
    ao.write([0.0, 1.0], auto_start=True)
    ao.wait_until_done()


def read_24_bits_as_16(daq):
    AnalogUnscaledReader(daq.ai().in_stream).read_int16(np.zeros((1, 1), np.int16), 1)


@pytest.mark.parametrize(
    ("model", "misuse", "code"),
    [
        ("USB-6363", lambda daq: daq.ai("Dev2/ai0"), -200220),
        ("USB-6363", lambda daq: daq.ai("Dev1/ai32"), -200170),
        ("USB-6363", lambda daq: daq.ai("Dev1/ai0, Dev1/ai0"), -200489),
        ("USB-6363", lambda daq: daq.ai(volts=11), -200077),
        ("USB-6363", lambda daq: daq.ai().ao_channels.add_ao_voltage_chan("Dev1/ao0"), -200559),
        ("USB-6363", lambda daq: daq.task().start(), -200478),
        ("USB-6363", lambda daq: daq.ai("Dev1/ai0", 3e6).start(), -200077),
        ("USB-6363", lambda daq: daq.ai("Dev1/ai0:2", 1e6).start(), -200081),
        ("USB-6363", lambda daq: daq.ai("Dev1/ai0", 1e3, "/Dev1/nowhere").start(), -89120),
        ("USB-6363", lambda daq: daq.ai("Dev1/ai0", 1e3, "ao/SampleClock").read(5), -200284),
        ("USB-6363", lambda daq: daq.ai("Dev1/ai0", 1e3).read(1001), -200278),
        ("USB-6363", lambda daq: daq.ao("Dev1/ao0", 1e3).start(), -200462),
        ("USB-6363", lambda daq: daq.ao().write(10.1), -200561),
        ("USB-6363", overwritten, -200279),
        ("USB-6363", reserved, -50103),
        ("USB-6363", changed_while_running, -200557),
        ("USB-6363", started_twice, -200479),
        ("USB-6363", starved, -200290),
        ("USB-6366", lambda daq: daq.ai("Dev1/ai0:1", 1e3).timing.ai_conv_rate, -200452),
        ("USB-6003", lambda daq: daq.ai("Dev1/ai0", 1e3, "ao/SampleClock").start(), -89136),
        ("USB-4431", lambda daq: daq.ao(), -200077),
        ("USB-4431", read_24_bits_as_16, -200789),
    ],
)
def test_misuse_gets_the_native_error_code(model, misuse, code):
    with client(model) as daq, pytest.raises(DaqError) as caught:
        misuse(daq)
    assert caught.value.error_code == code


def test_an_unknown_model_lists_the_known():
    with pytest.raises(InputError, match="USB-6366"), client("USB-9999"):
        pass


def test_it_answers_a_client_that_is_not_this_process_s_nidaqmx():
    script = """
import grpc
from innocap.bench import load_bench, served

with served(load_bench("sim-rlc-ni")) as emulator:
    target = emulator.bench.generator.address.split("/")[2]
    with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
        print(channel.unary_unary("/nidaqmx_grpc.NiDAQmx/CreateTask")(b""))
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "_unnamedTask<0>" in ran.stdout, ran.stderr
