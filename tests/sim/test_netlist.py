"""Netlists as circuits, against closed forms, ngspice and SciPy."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import innocap
import innocap.protocol
import innocap.theory
from innocap.bench import load_bench
from innocap.bench.circuit import Stretch
from innocap.errors import InputError
from innocap_sim.netlist import ngspice
from tests.acquisition.test_tune import command

needs_ngspice = pytest.mark.program("ngspice")
RLC = """Series RLC, as a schematic editor saves it
V1 in 0 SINE(0 1 5k) ; the editor's own source
.PARAM R=50  L = 10mH
R1 IN a {R}
L1 a out {l}
C1 out 0
+ 100nF
.tran 1u 5m
.end
"""
SMALL = {"symbols": 1000, "inputs": 1}


def keys(folder, text, inputs="in", outputs="out"):
    (folder / "mine.cir").write_text(text, "utf-8")
    circuit = {"kind": "netlist", "file": folder / "mine.cir", "inputs": inputs, "outputs": outputs}
    return {"circuit": circuit}


def circuit_of(folder, text, *nodes):
    return load_bench("sim-rlc-direct", keys(folder, text, *nodes)).circuit


def held(count, hold=4, inputs=1, volts=1.0):
    values = np.random.default_rng(0).uniform(-volts, volts, (inputs, count))
    return values.repeat(hold, axis=1).astype(np.float32)


def read(motion, node, count, rate):
    out = np.empty(count, np.float32)
    motion.sample(node, 0.6 / rate, 1 / rate, out)
    return out


def gap(ours, truth):
    return np.linalg.norm(ours - truth) / np.linalg.norm(truth)


def test_the_rlc_as_a_netlist_is_the_rlc(tmp_path):
    netlist = circuit_of(tmp_path, RLC)
    rlc, stretch = load_bench("sim-rlc").circuit, Stretch(held(100), 2e5, 50.0)
    for node in ("in", "out"):
        ours, truth = (read(c.simulate(stretch, None), node, 400, 2e5) for c in (netlist, rlc))
        np.testing.assert_allclose(ours, truth, atol=2e-6)
    ours, truth = netlist.linear(50.0), rlc.linear(50.0)
    assert ours.peak_gain(ours.currents) == pytest.approx(truth.peak_gain(truth.currents))


def test_a_sweep_of_a_parameter_meets_the_closed_form_and_its_store_needs_nothing(
    tmp_path, monkeypatch
):
    sweep = keys(tmp_path, RLC) | SMALL | {"sweep.circuit.r": [50, 200]}
    innocap.run("rlc-quick", "sim-rlc", out=tmp_path / "run", overrides=sweep)
    (tmp_path / "mine.cir").unlink()
    monkeypatch.setattr(subprocess, "Popen", None)
    protocol = innocap.protocol.load_protocol("rlc-quick")
    for point, ohms in zip(innocap.analyze(tmp_path / "run").points, [50, 200], strict=True):
        rlc = innocap.theory.bench_model(
            protocol, load_bench("sim-rlc", {"circuit.resistance": ohms})
        )
        assert point.theory_c_ip == pytest.approx(rlc.c_ip(1), abs=0.005)
        assert abs(point.c_ip - point.theory_c_ip) < 2 * point.split.half_width


EVERY_PART = """Every linear part, a capacitor loop, an inductor cut set and nested subcircuits
.param base=1k twice={2*base} root='sqrt(4)*base/2'
.subckt lag a b params: r=1k c=10n
.param tau={r*c}
R1 a m {r}
C1 m gnd {tau/r} ic=0
E1 b 0 m 0 1
.ends
.subckt lags a b r=1k
X1 a m lag r={r}
X2 m b lag r={r}
.ends lags
X1 in p lags r={twice}
R1 p q {root}
C1 q 0 10n
C2 q w 4.7n
C3 w 0 22n
R2 w 0 0.01meg
L1 other u 2m
L2 u v 3m
Vsense v z DC 0.2 AC 1
R3 z 0 150
L3 y 0 5m
K1 L1 L3 0.8
R4 y 0 300
F1 0 w Vsense 0.05
G1 q 0 y 0 1e-4
H1 h 0 Vsense 200
R5 h out 2k
R6 out w 3k
I1 0 out 10u
"""


@needs_ngspice
@pytest.mark.parametrize("name", ["every part", "chain"])
def test_the_exact_path_agrees_with_ngspice(name, tmp_path):
    circuit = load_bench("sim-chain").circuit
    if name == "every part":
        circuit = circuit_of(tmp_path, EVERY_PART, ["in", "other"], ["out", "q", "y", "p"])
    assert not circuit.is_slow(50.0)
    stretch = Stretch(held(250, inputs=len(circuit.inputs)), 2e5, 50.0, refine=4)
    theirs = ngspice.transient(circuit._cards(), circuit.inputs, circuit.outputs, stretch, None)
    ours = circuit.simulate(stretch, None)
    for node in (*circuit.inputs, *circuit.outputs):
        assert gap(read(ours, node, 1000, 2e5), read(theirs, node, 1000, 2e5)) < 0.005, node


@pytest.mark.parametrize(
    "line",
    [
        "R9 out 0 4k7",
        "R9 out 0 1k m=2",
        "R9 out 0 {-2**2}",
        "B9 out 0 i=v(out)/1k",
        "G9 0 out out 0 1",
    ],
)
def test_what_is_not_plainly_linear_and_stable_is_left_to_ngspice(line, tmp_path):
    circuit = circuit_of(tmp_path, RLC.replace(".tran", f"{line}\n.tran"))
    assert circuit.is_slow(50.0) and circuit.linear(50.0) is None


def test_the_chain_meets_its_closed_form_through_the_ni_emulator(tmp_path):
    card = {"driver": "ni-daqmx", "generator": {"drive": 0, "noise": 1, "rate": 160e3}}
    small = {"symbols": 400, "inputs": 1, "network.buffered": True}
    (point,) = innocap.run(
        "chain-quick", "sim-chain", out=tmp_path / "run", overrides=card | small
    ).points
    assert point.split.rank == 8
    assert abs(point.c_ip - point.theory_c_ip) < 2 * point.split.half_width < 1


@needs_ngspice
def test_the_diode_resonator_follows_its_equations_across_stretches():
    circuit, rate, source = load_bench("sim-diode").circuit, 2e5, held(20, 10, volts=0.6)
    thermal = 1.8 * 0.025865

    def slope(_, state, s):
        amperes, volts = state
        forward = 1e-9 * np.exp(min(volts, 1.0) / thermal)
        junction = (1 - volts / 0.7) ** -0.5 if volts < 0.35 else 0.5**-1.5 * (0.25 + volts / 1.4)
        farads = 10e-9 * junction + 5e-6 * forward / thermal
        return (s - 200 * amperes - volts) / 25e-3, (amperes - forward + 1e-9) / farads

    state, truth = [0.0, 0.0], []
    for s in source[0].tolist():
        times = [0.6 / rate, 1 / rate]
        solved = solve_ivp(
            slope, (0, 1 / rate), state, "LSODA", times, args=[s], rtol=1e-7, atol=1e-10
        )
        state = solved.y[:, 1]
        truth.append(solved.y[1, 0])
    first = circuit.simulate(Stretch(source[:, :93], rate, 50.0), None)
    second = circuit.simulate(Stretch(source[:, 93:], rate, 50.0), first.state)
    ours = np.append(read(first, "out", 93, rate), read(second, "out", 107, rate))
    assert gap(ours, truth) < 0.02


@needs_ngspice
def test_a_latch_and_a_current_inside_subcircuits_outlast_a_playback(tmp_path):
    text = """Latch
.subckt cell a x
B1 0 x i=2m*tanh(3*v(x)) + 1m*v(a)
R1 x m 1k
L1 m 0 10m ic=0
C1 x 0 100n ic=0
.ends
R1 in 0 1k
X1 in out cell
"""
    circuit = circuit_of(tmp_path, text)
    for sign in (1, -1):
        pulse = np.append(np.full(50, sign), np.zeros(200)).astype(np.float32)[None]
        state = circuit.simulate(Stretch(pulse, 1e5, 50.0), None).state
        later = circuit.simulate(Stretch(0 * pulse, 1e5, 50.0), state)
        np.testing.assert_allclose(read(later, "out", 250, 1e5), 2 * sign, atol=2e-3)


@needs_ngspice
def test_the_op_amp_netlist_is_duffing_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(ngspice, "_LONGEST_PIECE", 777)
    text = (Path(__file__).parents[2] / "docs/circuits/duffing.cir").read_text("utf-8")
    generator = r"(?m)^(Vdrive|Vnoise|Rdrive|Rnoise|Ra|Rb) .*"
    netlist = circuit_of(tmp_path, re.sub(generator, "", text), "reference", "readout")
    parts = load_bench("sim-duffing-parts", {"circuit.beta": 0.25 * 1.963}).circuit
    source = held(20, 100, volts=0.1) * np.cos(np.pi / 10 * np.arange(2000), dtype=np.float32)
    stretch = Stretch(source, 2e5, 49.95)
    ours, truth = netlist.simulate(stretch, None), parts.simulate(stretch, None)
    assert gap(read(ours, "readout", 2000, 2e5), read(truth, "out", 2000, 2e5)) < 0.02


@needs_ngspice
def test_a_run_says_when_the_step_moves_the_capacities(tmp_path):
    short = {"symbols": 100, "trials": 2, "washout": 10, "controls": False, "digitiser.range": 9}
    innocap.run("diode-quick", "sim-diode", out=tmp_path / "fine", overrides=short)
    assert not innocap.open_run(tmp_path / "fine").header.notes
    fast = "Too fast\nR1 in a 10\nL1 a out 2m\nD1 out 0 d\n.model d d(cjo=1n)\n.options reltol=0.1"
    innocap.run(
        "diode-quick", "sim-diode", out=tmp_path / "coarse", overrides=short | keys(tmp_path, fast)
    )
    assert "halving the simulator's step" in innocap.open_run(tmp_path / "coarse").header.notes


@needs_ngspice
@pytest.mark.parametrize(
    ("line", "reason"), [("D1 out 0 absent", "absent"), ("V2 b 0 1\nV3 b 0 2", "singular")]
)
def test_a_netlist_that_does_not_solve_gets_ngspices_reason(line, reason, tmp_path):
    circuit = circuit_of(tmp_path, RLC.replace(".tran", f"{line}\n.tran"))
    with pytest.raises(InputError, match=f"ngspice could not solve.*{reason}"):
        circuit.simulate(Stretch(held(5), 1e5, 50.0), None)


def test_without_ngspice_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="apt install ngspice"):
        load_bench("sim-diode").circuit.simulate(Stretch(held(5), 1e5, 50.0), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RLC.replace(".tran", " .CONTROL\necho hello\n.endc\n.tran"), r"\.control block"),
        (RLC.replace(".tran", ".include 'my parts.lib'\n.tran"), r"\.control block"),
        (RLC.replace(".tran", ".include mine.cir\n.tran"), "includes itself"),
        (RLC.replace(".tran", ".include absent.lib\n.tran"), r"absent\.lib does not exist"),
        (RLC.replace(".tran", "V2 a 0 PULSE(0 1)\n.tran"), "v2 .* plays a waveform"),
        (RLC.replace("out", "b"), "no node out .* in, a, b"),
        ("R1 in out 1k\nC1 out 0 1n", "takes it as the title"),
    ],
)
def test_a_netlist_that_cannot_be_played_is_refused_as_it_loads(text, message, tmp_path):
    (tmp_path / "my parts.lib").write_text(".control\necho hello\n.endc\n")
    with pytest.raises(InputError, match=message):
        circuit_of(tmp_path, text)


def test_a_file_beside_the_bench_in_any_encoding_and_a_misspelt_knob(tmp_path):
    circuit = '[circuit]\nkind = "netlist"\nfile = "a.net"\ninputs = "IN"\noutputs = ["Out"]\n'
    rest = 'driver = "mine"\n[limits]\nvoltage = 1\ncurrent = 1\n'
    (tmp_path / "bench.toml").write_text(rest + circuit)
    for encoding in ("utf-16", "cp1252", "utf-8-sig"):
        text = RLC.replace("100nF", "0.1µF").replace("\n", "\r\n")
        (tmp_path / "a.net").write_bytes(text.encode(encoding))
        bench = load_bench(tmp_path / "bench.toml")
        assert np.linalg.det(bench.circuit.linear(50.0).a) == pytest.approx(1e9)
    with pytest.raises(InputError, match=r"did you mean circuit\.r\b"):
        bench.changed({"circuit.rr": 1})


def test_the_page_leads_from_a_netlist_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/own-circuit.md").read_text("utf-8")
    netlist, commands = re.findall(r"(?s)```(?:text|console)\n(.*?)```", page)[:2]
    Path("pair.cir").write_text(netlist)
    for line in commands.splitlines():
        words = shlex.split(line, comments=True)[1:]
        command(*words, *["--set", "symbols=200"] * (words[0] == "run"))
    assert "closed form" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "options", [["--duffing"], ["--ni", "--netlist", "a.cir", "--outputs", "a,out"]]
)
def test_init_starts_from_other_circuits(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.cir").write_text(RLC)
    command("init", "lab", *options)
    assert "peak readout" in command(
        "run", "lab/protocol.toml", "--bench", "lab/bench.toml", "--dry-run"
    )
    bench = load_bench("lab/bench.toml")
    assert bench.circuit.kind == ("duffing" if len(options) == 1 else "netlist")
    assert len(bench.digitiser.readout) == len(bench.circuit.output_nodes)
