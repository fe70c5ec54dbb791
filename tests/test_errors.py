"""Messages name keywords to Python, and flags to the command line."""

import ast
import re
import sys
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import innocap
from innocap import errors
from innocap.bench import load_bench, served
from innocap.cli import app
from innocap.errors import InputError, option

ROOT = Path(__file__).parents[1]
SOURCES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes())
    for folder in ("src", "drivers", "simulated_instruments")
    for path in (ROOT / folder).rglob("*.py")
    if path.parent.name != "cli" and re.search(rb"--[a-z]|option\(", path.read_bytes())
}


def option_calls(tree):
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {call for call in calls if getattr(call.func, "id", "") == "option"}


@pytest.mark.parametrize(
    ("arguments", "keyword", "flag"),
    [
        (["skip_periods"], "skip_periods=", "--skip-periods"),
        (["axes", "sample,trial"], "axes='sample,trial'", "--axes sample,trial"),
        (["period", 1], "period=1", "--period 1"),
        (["trim", True], "trim=True", "--trim"),
        (["tasks", False], "tasks=False", "--no-tasks"),
        (["overrides", {"seed": 0}], "overrides={'seed': 0}", "--set seed=0"),
    ],
)
def test_spellings(monkeypatch, arguments, keyword, flag):
    assert option(*arguments) == keyword
    monkeypatch.setattr(errors, "on_command_line", True)
    assert option(*arguments) == flag


def test_one_fault_is_told_in_each_way_and_a_files_name_is_left_alone(tmp_path):
    path = tmp_path / "a --start start=.csv"
    path.write_text("y\n0.5\n0.25\n0.75\n")
    line = ["import", str(path), "--out", str(tmp_path / "run"), "--readout", "y", "--stop", "9"]
    said = str(CliRunner().invoke(app, line).exception)
    assert str(path) in said and "check --start, --stop," in said
    with pytest.raises(InputError, match="check start=, stop=,") as raised:
        innocap.import_recordings(path, tmp_path / "run", readout="y", stop=9)
    assert str(path) in str(raised.value)


def test_only_the_command_line_writes_flags():
    found = []
    for name, tree in SOURCES.items():
        # Docstrings are no messages, and neither are the arguments of another program.
        spared = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        spared |= {e for node in ast.walk(tree) if isinstance(node, ast.List) for e in node.elts}
        for node in set(ast.walk(tree)) - spared:
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and re.search(r"(^|[ `(])--[a-z]", text):
                found.append(f"{name}:{node.lineno}")
    assert [place for place in found if not place.startswith("src/innocap/errors.py")] == []


def test_every_option_exists_and_is_spelt_when_its_message_is_made(monkeypatch):
    monkeypatch.setattr(errors, "on_command_line", True)
    commands = get_command(app).commands.values()
    options = [each for command in commands for each in command.params]
    flags = {flag for each in options for flag in each.opts + each.secondary_opts}
    for name, tree in SOURCES.items():
        functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        assert option_calls(tree) == set().union(*map(option_calls, functions)), name
        for keyword in (getattr(call.args[0], "value", "set") for call in option_calls(tree)):
            assert {option(keyword), option(keyword, False)} & flags, (name, keyword)


def test_a_bench_that_needs_an_extra_says_how_to_install_it(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("innocap_sim.ni_daqmx")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(InputError, match=r'pip install "innocap\[ni\]"'):
        served(load_bench("sim-rlc-ni")).__enter__()
