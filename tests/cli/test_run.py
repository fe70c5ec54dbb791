"""`innocap run`, `demo`, `init` and `simulate`, as whole processes where that matters."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import tomllib

import pytest
import pyvisa
from typer.testing import CliRunner

import innocap
from innocap import InnocapError, open_run
from innocap.bench import load_bench, served
from innocap.cli import app
from innocap.store import holds_run

COMMAND = [sys.executable, "-m", "innocap"]
SMALL = ["--set", "symbols=200"]


def invoke(*arguments, **options):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == 0
    return result.stdout


def addresses(bench):
    names = ("generator", "digitiser")
    return [f"--set={name}.address={getattr(bench, name).address}" for name in names]


@pytest.fixture
def ask():
    """Query an emulator as another program would."""

    def ask(address, query):
        ends = {"read_termination": "\n", "write_termination": "\n"}
        with pyvisa.ResourceManager("@py").open_resource(address, **ends) as instrument:
            return instrument.query(query)

    return ask


def test_the_demo_prints_and_draws_the_sweep_beside_theory(tmp_path):
    printed = invoke("demo", "--out", tmp_path)
    points = json.loads(invoke("analyze", tmp_path / "run.zarr", "--json"))["points"]
    assert [point["findings"] for point in points] == [[]] * 6
    assert f"{points[3]['c_ip']:.3f}" in printed
    assert "1.101" in printed  # The closed form at T = 1, with held noise and the floor.
    assert "image/svg" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(InnocapError, match="already holds a run"):
        invoke("demo", "--out", tmp_path)


@pytest.mark.parametrize("kind", [[], ["--ni"]])
def test_init_writes_files_that_run_and_never_overwrites(tmp_path, kind):
    invoke("init", tmp_path, *kind)
    files = [tmp_path / "protocol.toml", "--bench", tmp_path / "bench.toml"]
    printed = invoke("run", *files, "--dry-run", "--out", tmp_path / "run.zarr")
    # 0.1 V, and 6 sigma of 0.4 mV/sqrt(Hz) over 100 kHz.
    assert "858.9" in printed
    assert not (tmp_path / "run.zarr").exists()
    with pytest.raises(InnocapError, match="exists"):
        invoke("init", tmp_path)


def test_a_path_that_the_console_cannot_spell_is_escaped(tmp_path):
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*COMMAND, "init", tmp_path / "50 Ω"], capture_output=True, env=windows)
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"50 \u03a9" in done.stdout


def test_a_run_outlasts_the_reader_of_its_notes(tmp_path):
    line = ["run", "rlc-quick", "--bench", "sim-rlc-direct", "--out", tmp_path, *SMALL]
    line += ["--set", "digitiser.range=0.2"]  # It clips, which gives a note.
    with subprocess.Popen(COMMAND + line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as job:
        job.stderr.close()
    run = open_run(tmp_path)
    assert (run.points[0].take > 0, run.committed) == (True, 8)


def test_an_unreachable_instrument_gives_one_message_and_no_folder(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"TCPIP0::127.0.0.1::{closed.getsockname()[1]}::SOCKET"
        where = [f"--set={name}.address={address}" for name in ("generator", "digitiser")]
        line = ["run", "rlc-quick", "--bench", "sim-rlc", "--out", tmp_path / "run", *where]
        done = subprocess.run(COMMAND + line, capture_output=True, text=True)
    assert done.returncode == 1
    assert address in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_real_bench_asks_the_operator_for_each_knob(tmp_path):
    with served(load_bench("sim-duffing")) as simulator:
        line = ["run", "duffing-sweep", "--bench", "sim-duffing", "--out", tmp_path, *SMALL]
        line += addresses(simulator.bench)
        with pytest.raises(InnocapError, match=r"set circuit\.beta to 0\.5.*--resume"):
            invoke(*line, input="\n")
        assert open_run(tmp_path).committed == 12
        assert "Set circuit.beta to 0.5" in invoke(*line, "--resume", input="\n")
    assert open_run(tmp_path).committed == 24


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_outputs_go_off_when_a_run_is_stopped(tmp_path, ask, ending):
    with served(load_bench("sim-rlc", {"simulation.real_time": True})) as simulator:
        generator = simulator.bench.generator.address
        line = ["run", "rlc-quick", "--bench", "sim-rlc", "--out", tmp_path, "--set", "inputs=200"]
        with subprocess.Popen(
            COMMAND + line + addresses(simulator.bench),
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while not (holds_run(tmp_path) and ask(generator, "OUTP1?") == "1"):
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(ending)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == 128 + ending
        assert [ask(generator, f"OUTP{n}?") for n in (1, 2)] == ["0", "0"]


@pytest.mark.parametrize("limit", ["9 V", "1 mV"], ids=["success", "error"])
def test_outputs_that_were_on_are_off_afterwards(tmp_path, ask, limit):
    with served(load_bench("sim-rlc")) as simulator:
        generator = simulator.bench.generator.address
        assert ask(generator, "OUTP1 1;:OUTP2 1;:OUTP1?") == "1"
        line = ["run", "rlc-quick", "--bench", "sim-rlc", "--out", str(tmp_path), *SMALL]
        line += [*addresses(simulator.bench), f"--set=limits.voltage={limit}"]
        assert bool(CliRunner().invoke(app, line).exit_code) == (limit == "1 mV")
        assert [ask(generator, f"OUTP{n}?") for n in (1, 2)] == ["0", "0"]


def test_simulate_serves_any_client(ask):
    line = [*COMMAND, "simulate", "sim-rlc"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            bench = tomllib.loads(process.stdout.readline() + process.stdout.readline())
            assert "33522B" in ask(bench["generator"]["address"], "*IDN?")
            assert "DHO804" in ask(bench["digitiser"]["address"], "*IDN?")
        finally:
            process.kill()


def test_the_version_is_the_packages():
    assert invoke("--version") == f"innocap {innocap.__version__}\n"


def test_help_imports_nothing_heavy():
    code = "import sys, innocap.cli; print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
