"""Instruments that are in use are refused, and a dry run changes nothing on them."""

import subprocess
import sys
from itertools import cycle

import numpy as np
import pytest

from innocap import InnocapError
from innocap.acquisition.measurement import rehearse
from innocap.api import load
from innocap.bench import Request, connect, load_bench, served
from innocap.bench.claims import instrument_key
from innocap_drivers import ni_daqmx
from innocap_sim.scpi import GENERATORS, SCOPES
from tests.runs import addresses

SPELLINGS = [
    ["TCPIP::192.0.2.1::5025::SOCKET", "tcpip0::192.0.2.1::inst0::INSTR", "TCPIP::192.0.2.1"],
    ["TCPIP::192.0.2.2::INSTR"],
    ["TCPIP::192.0.2.2::gpib0,5::INSTR"],
    ["TCPIP::192.0.2.2::gpib0,6::INSTR"],
    ["TCPIP::127.0.0.1::5025::SOCKET", "TCPIP0::localhost::5025::SOCKET"],
    ["TCPIP::127.0.0.1::5026::SOCKET"],
    ["TCPIP::127.0.0.1,700::INSTR"],
    ["USB0::0x0957::0x2C07::MY1::INSTR", "usb::0x0957::0x2c07::MY1"],
    ["grpc://192.0.2.1/Dev1", "grpc://192.0.2.1:31763/dev1"],
    ["grpc://192.0.2.1/Dev2"],
    ["Dev1", " dev1"],
]


def test_each_instrument_has_one_key_however_its_address_is_written():
    keys = [{instrument_key(address) for address in group} for group in SPELLINGS]
    assert [len(group) for group in keys] == [1] * len(SPELLINGS)
    assert len(set.union(*keys)) == len(SPELLINGS)


@pytest.mark.parametrize("name", ["sim-rlc", "sim-rlc-ni"])
def test_a_second_process_is_refused_until_the_first_lets_go(name):
    with served(load_bench(name)) as emulation:
        line = [sys.executable, "-m", "innocap", "run", "rlc-quick", "--bench", name, "--dry-run"]
        line += [f"--set={key}={value}" for key, value in addresses(emulation.bench).items()]
        with connect(emulation.bench):
            second = subprocess.run(line, capture_output=True, text=True, input="")
        assert "in use by another innocap on this computer" in second.stderr
        with connect(emulation.bench):
            pass


def test_a_shared_scope_is_refused_too():
    with served(load_bench("sim-rlc")) as one, served(load_bench("sim-rlc")) as other:
        mixed = other.bench.changed({"digitiser.address": one.bench.digitiser.address})
        with connect(one.bench), pytest.raises(InnocapError, match="in use"), connect(mixed):
            pass


def test_one_unit_at_two_addresses_is_known_by_its_serial_number():
    with served(load_bench("sim-rlc")) as lan, served(load_bench("sim-rlc")) as usb:
        lan.generator.identity = usb.generator.identity = f"Agilent Technologies,33522B,{id(lan)},1"
        usb.generator.handle(b"OUTP1 1")
        with connect(lan.bench), pytest.raises(InnocapError, match="in use"), connect(usb.bench):
            pass
        assert usb.generator.live == [1]


@pytest.mark.parametrize(("generator", "scope"), [*zip(cycle(GENERATORS), SCOPES)])
def test_a_dry_run_only_asks_questions(generator, scope):
    models = {"simulation.generator": generator, "simulation.digitiser": scope}
    with served(load_bench("sim-rlc", models)) as emulation:
        messages = []
        for instrument in (emulation.generator, emulation.scope):
            handle = instrument.handle
            instrument.handle = lambda text, handle=handle: messages.append(text) or handle(text)
        overrides = models | addresses(emulation.bench) | {"symbols": 200}
        assert rehearse(*load("rlc-quick", "sim-rlc", overrides)).trials == 8
    assert {text.strip() for text in messages} <= {b"*IDN?", b"*OPT?"}


def test_a_dry_run_leaves_another_computers_tasks_on_a_card():
    with served(load_bench("sim-rlc-ni")) as emulation, ni_daqmx.connect(emulation.bench) as rig:
        rig.configure(Request(1e5, 200, 200, (1, 1), (1, 1)))
        rehearse(*load("rlc-quick", "sim-rlc-ni", addresses(emulation.bench)))
        assert rig.play(np.zeros((2, 200), np.float32)).codes.shape == (2, 201)
