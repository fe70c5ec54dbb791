"""What a pair does not send, what it overlaps, and what it says that it will take."""

import itertools
import threading
from dataclasses import replace

import numpy as np
import pytest

from innocap.bench import connect, served
from innocap.errors import InstrumentFault
from innocap_sim.scpi import GENERATORS, SCOPES
from tests.drivers.bench_clock import bench_clock
from tests.drivers.scpi_bench import assert_stairs, bench_of, request_of, rigged, stairs, volts_of


def sent(caplog, job):
    caplog.clear()
    with caplog.at_level("DEBUG", "innocap.transcript"):
        job()
    return [line for line in caplog.messages if " > " in line]


def test_only_what_changed_is_set_again_until_the_rig_is_made_safe(caplog):
    wider = request_of(ranges=(1.0, 3.0))
    with rigged() as (rig, emulation):
        assert not sent(caplog, lambda: rig.configure(request_of()))
        assert all(":CHAN2:" in line for line in sent(caplog, lambda: rig.configure(wider)))
        assert emulation.scope.get("scale", 2) == 0.75
        emulation.scope.handle(b":CHAN1:PROB 10")
        emulation.generator.handle(b"OUTP1:LOAD 50")
        rig.make_safe()
        rig.configure(wider)
        assert_stairs(rig.play(stairs()))


def test_a_silent_noise_output_and_a_waveform_already_held_are_not_uploaded():
    noisy = stairs()
    noisy[1, 100:200] = -0.5
    with rigged() as (rig, emulation):
        rows = []
        for volts in (stairs(), stairs(), noisy, -stairs(), noisy, noisy):
            before = emulation.generator.received
            source = volts_of(rig.play(volts))[0]
            rows.append((emulation.generator.received - before) / 14_116)
            assert source.mean() == pytest.approx(volts.sum(axis=0).mean(), abs=0.003)
    assert rows == [1, 0, 1, 1, 2, 0]


def test_the_next_upload_passes_while_the_scope_is_read_with_the_outputs_off():
    with rigged() as (rig, emulation):
        fetch, load, loaded = rig.scope.fetch, rig.generator.load, threading.Event()

        def slow_fetch():
            assert loaded.wait(10) and not emulation.generator.live
            return fetch()

        rig.scope.fetch = slow_fetch
        first = rig.start(stairs())
        assert not first.done() and not emulation.generator.live
        rig.generator.load = lambda volts: (load(volts), loaded.set())
        second = rig.start(-stairs())
        assert_stairs(first.result())
        assert_stairs(replace(second.result(), scaling=-second.result().scaling))


def test_a_fault_in_a_read_spoils_that_capture_alone():
    with rigged() as (rig, emulation):
        emulation.scope.faults.add("short_block")
        first, second = rig.start(-stairs()), rig.start(stairs())
        with pytest.raises(InstrumentFault):
            first.result()
        assert_stairs(second.result())


@pytest.mark.parametrize("any_length", [False, True])
def test_a_short_playback_takes_a_short_record_at_the_same_rate(any_length):
    with rigged(scope="MSO24", samples=500_000) as (rig, emulation):
        rig.generator.any_length = any_length
        capture = rig.play(stairs(100_000))
        expected = 100_000 if any_length else 500_000
        assert capture.codes.shape[1] == pytest.approx(expected, rel=0.01)
        assert emulation.scope.sweep().points == pytest.approx(expected, rel=0.01)
        assert np.sum(volts_of(capture)[0] > 0.7) == pytest.approx(20_000, abs=2)
        assert_stairs(rig.play(stairs(500_000)))


def test_a_shorter_record_at_another_rate_is_not_used():
    with rigged(scope="MSO24", samples=500_000) as (rig, emulation):
        set_timebase = rig.scope.set_timebase

        def faster_when_short(timebase, lead):
            if timebase.span < 0.2:
                timebase = replace(timebase, rate=2.5e6, depth=300_000)
            return set_timebase(timebase, lead)

        rig.scope.set_timebase = faster_when_short
        assert np.sum(volts_of(rig.play(stairs(100_000)))[0] > 0.7) == pytest.approx(20_000, abs=2)
        assert emulation.scope.sweep().rate == 1e6


def test_a_faster_rate_is_taken_where_it_shortens_a_stepped_record():
    with rigged(scope="SDS824X HD") as (rig, emulation):
        rig.configure(replace(request_of(11_000), rate=1e4))
        assert emulation.scope.sweep().end < 5


@pytest.mark.parametrize(("generator", "scope"), list(zip(itertools.cycle(GENERATORS), SCOPES)))
def test_the_cost_is_known_with_nothing_sent_and_is_what_the_bench_takes(caplog, generator, scope):
    request, costs = replace(request_of(50_000, peaks=(1.0, 0.0)), rate=2e5), []
    bench = bench_of(generator, scope, **{"simulation.real_time": True})
    with bench_clock() as clock, served(bench) as emulation:
        with connect(emulation.bench.as_read_only()) as connection:
            cost = connection.rig.limits.cost
            assert not sent(
                caplog, lambda: costs.extend(cost(request, n) for n in (50_000, 10_000))
            )
        began = clock.now
        with connect(emulation.bench) as connection:
            connection.rig.configure(request)
            for samples in (50_000, 10_000):
                connection.rig.play(stairs(samples))
    forecast = costs[0].setup + sum(cost.load + cost.record + cost.read for cost in costs)
    assert forecast == pytest.approx(clock.now - began, rel=0.15)
