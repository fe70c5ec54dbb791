"""Play held samples into a netlist with the ngspice program, going on from where it stopped."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from innocap.bench.circuit import Matrix, Samples, Stretch
from innocap.errors import InputError

_RISE = 1e-3  # of a sample: how long a source takes to step
_STEPS_PER_SAMPLE = 4
_LONGEST_PIECE = 100_000
"""Samples. ngspice holds every node's volts at every step in memory."""
_SILENCE = 64
_PROBLEM = re.compile(r"(?i)error|warning|too small|singular|fail|unknown|can't|cannot|could not")


@dataclass(frozen=True)
class Transient:
    times: Matrix
    volts: dict[str, Matrix]
    state: dict[str, float]
    """Every node's volts and every inductor's amperes at the end, by ngspice's names."""

    def sample(self, node: str, start: float, interval: float, out: Samples) -> None:
        out[:] = np.interp(start + interval * np.arange(len(out)), self.times, self.volts[node])


def transient(
    cards: list[str],
    inputs: Sequence[str],
    outputs: Sequence[str],
    stretch: Stretch,
    state: dict[str, float] | None,
) -> Transient:
    """From the operating point, or from the `state` of an earlier transient."""
    first, times, pieces = 0, [], []
    for end in _piece_ends(stretch.sources):
        part = replace(stretch, sources=stretch.sources[:, first:end])
        pieces.append(piece := _piece(cards, inputs, outputs, part, state))
        times.append(piece.times + first / stretch.rate)
        first, state = end, piece.state
    volts = {node: np.concatenate([each.volts[node] for each in pieces]) for node in piece.volts}
    return Transient(np.concatenate(times), volts, piece.state)


def _piece_ends(sources: Samples) -> list[int]:
    """Where to stop ngspice and start it again: after a silence, if there is one."""
    sounding = np.cumsum(sources.any(axis=0))
    silent = np.flatnonzero(sounding[_SILENCE:] == sounding[:-_SILENCE]) + _SILENCE
    ends = [0]
    while (latest := ends[-1] + _LONGEST_PIECE) < len(sounding):
        quiet = silent[(silent > latest - _LONGEST_PIECE // 2) & (silent <= latest)]
        ends.append(int(quiet[-1]) if quiet.size else latest)
    return [*ends[1:], len(sounding)]


def _piece(
    cards: list[str],
    inputs: Sequence[str],
    outputs: Sequence[str],
    stretch: Stretch,
    state: dict[str, float] | None,
) -> Transient:
    hold, samples = 1 / stretch.rate, stretch.sources.shape[1]
    step = hold / _STEPS_PER_SAMPLE / stretch.refine
    commands = []
    if state:
        cards = [re.sub(r" ic=\S+", "", card) for card in cards if not card.startswith(".ic ")]
        cards += [f".ic {name}={volts!r}" for name, volts in state.items() if name[0] == "v"]
        commands = [f"alter @{n[2:-1]}[ic]={i!r}" for n, i in state.items() if n[0] == "i"]
    deck = [
        "innocap",
        ".options reltol=1e-4",
        *cards,
        *_sources(inputs, stretch),
        ".control",
        "set filetype=binary",
        *commands,
        f"tran {step!r} {samples * hold!r} 0 {step!r} {'uic' if state else ''}",
        "write result.raw",
        "quit",
        ".endc",
        ".end",
    ]
    with tempfile.TemporaryDirectory(prefix="innocap-") as folder:
        _write_waveform(Path(folder, "sources.txt"), stretch)
        Path(folder, "deck.cir").write_text("\n".join(deck) + "\n", "utf-8")
        said = _run(folder)
        vectors = _read_raw(Path(folder, "result.raw"))
    if "time" not in vectors or vectors["time"][-1] < (samples - _RISE) * hold:
        raise InputError(f"ngspice could not solve the netlist: {_reason(said)}")
    nodes = [*inputs, *outputs]
    if missing := [node for node in nodes if f"v({node})" not in vectors]:
        raise InputError(f"the netlist has no node {missing[0]}; correct circuit.outputs")
    # The nodes inside a device cannot be set, and settle again by themselves.
    kept = (name for name in vectors if re.fullmatch(r"v\([^#]+\)|i\(l.*\)", name))
    return Transient(
        vectors["time"].copy(),
        {node: vectors[f"v({node})"].copy() for node in nodes},
        {name: float(vectors[name][-1]) for name in kept},
    )


def _sources(inputs: Sequence[str], stretch: Stretch) -> list[str]:
    """The cards that feed each input.

    A file source is quick however long the waveform, but ngspice does not stop at its corners.
    The clock has the same corners, and there it does stop.
    """
    hold, count = 1 / stretch.rate, len(inputs)
    names = [f"innocap_{n}" for n in range(count)]
    rise, flat = _RISE * hold, (1 - _RISE) * hold
    return [
        f"ainnocap %v([{' '.join(names)}]) innocap",
        f'.model innocap filesource(file="sources.txt" amploffset=[{"0 " * count}] '
        f"amplscale=[{'1 ' * count}])",
        f"vinnocap innocap_clock 0 pulse(0 1 0 {rise!r} {rise!r} {flat!r} {2 * hold!r})",
        *(
            f"r{name} {name} {node} {stretch.source_resistance!r}"
            for name, node in zip(names, inputs, strict=True)
        ),
    ]


def _write_waveform(path: Path, stretch: Stretch) -> None:
    """The corners of the staircase, leaving out those of steps with no height."""
    volts = np.pad(stretch.sources.T.astype(float), ((1, 0), (0, 0)))
    steps = np.flatnonzero(np.diff(volts, axis=0).any(axis=1))
    times = [-1, *(steps[:, None] + [0, _RISE]).ravel(), len(volts)]
    rows = [0, *(steps[:, None] + [0, 1]).ravel(), -1]
    np.savetxt(path, np.column_stack([np.divide(times, stretch.rate), volts[rows]]), "%.14g")


def _run(folder: str) -> str:
    # On Windows the program for a console has a name of its own.
    program = shutil.which("ngspice_con") or shutil.which("ngspice")
    if not program:
        raise InputError(
            "this netlist is not plainly linear, so it needs ngspice, which is not on the PATH. "
            "Install it with `sudo apt install ngspice`, `brew install ngspice` or `conda install "
            "-c conda-forge ngspice`; on Windows, add the bin folder of its download to the PATH"
        )
    ran = subprocess.run(
        [program, "-b", "-n", "deck.cir"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return ran.stdout.decode(errors="replace")


def _reason(said: str) -> str:
    """ngspice's first complaints, each with the lines that follow it."""
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    first = next(
        (n for n, line in enumerate(lines) if _PROBLEM.search(line)), max(0, len(lines) - 5)
    )
    stalled = [line for line in lines if "too small" in line]
    return " / ".join(dict.fromkeys(lines[first : first + 6] + stalled))


def _read_raw(path: Path) -> dict[str, Matrix]:
    """The vectors of a binary raw file by name; none if there is no transient in it."""
    with path.open("a+b") as file:
        file.seek(0)
        header = b"".join(iter(lambda: file.readline() or b"Binary:\n", b"Binary:\n"))
        names = re.findall(r"(?m)^\t\d+\t(\S+)", header.decode(errors="replace"))
        values = np.fromfile(file)
    if "time" not in names or not values.size:
        return {}
    return dict(zip(names, values.reshape(-1, len(names)).T, strict=True))
