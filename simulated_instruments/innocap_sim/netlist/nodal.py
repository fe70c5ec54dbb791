"""The exact state space of a linear netlist, by nodal analysis. Nothing here runs a program.

Only plain R, L, C, K, E, F, G and H parts, steady sources, subcircuits and arithmetic are read.
Any other netlist is left to ngspice.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from innocap.bench.circuit import Matrix
from innocap_sim.linear import Linear
from innocap_sim.netlist.cards import GROUND, assignments

_SUFFIXES = {"meg": 1e6, "mil": 25.4e-6, "t": 1e12, "g": 1e9, "k": 1e3, "m": 1e-3, "u": 1e-6}
_SUFFIXES |= {"n": 1e-9, "p": 1e-12, "f": 1e-15, "": 1.0}
_TERM = re.compile(rf"([a-z_]\w*)|((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)({'|'.join(_SUFFIXES)})[a-z]*")
_OPERATIONS: dict[object, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: lambda base, power: math.exp(power * math.log(base)),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    "_sqrt": math.sqrt,
    "_exp": math.exp,
    "_ln": math.log,
    "_log10": math.log10,
    "_abs": abs,
}
# How many nodes each kind of part has, and then how many other parts it names.
_SHAPES = dict.fromkeys("rlcvi", (2, 0)) | {"e": (4, 0), "g": (4, 0), "f": (2, 1), "h": (2, 1)}
_SHAPES["k"] = (0, 2)
_MOST_PARTS = 1000
_SHIFT = 1e5
_INSTANT = 1e11
"""Modes faster than this many radians a second are taken to follow their source at once."""


@dataclass(frozen=True)
class _Element:
    kind: str
    name: str
    nodes: list[str]
    others: list[str]
    value: float


def analyse(
    cards: list[str], inputs: Sequence[str], outputs: Sequence[str], source_resistance: float
) -> Linear | None:
    """None unless the netlist is plainly linear, and settles."""
    try:
        parts = _flattened(cards)
        return _reduced(*_stamped(parts, inputs, outputs, source_resistance), (*inputs, *outputs))
    except (ValueError, LookupError, ArithmeticError, SyntaxError, TypeError, RecursionError):
        return None


def _value(text: str, names: dict[str, float]) -> float:
    def term(match: re.Match[str]) -> str:
        return f"_{match[1]}" if match[1] else f"({float(match[2]) * _SUFFIXES[match[3]]!r})"

    def evaluate(node: ast.expr) -> float:
        match node:
            case (
                ast.UnaryOp(operand=ast.BinOp(op=ast.Pow()))
                | ast.BinOp(op=ast.Pow(), right=ast.BinOp(op=ast.Pow()))
            ):
                raise ValueError("SPICE groups these otherwise than Python")
            case ast.Constant(value=float(number)):
                return number
            case ast.Name(id=name):
                return names[name[1:]]
            case ast.UnaryOp(op=sign, operand=operand):
                return _OPERATIONS[type(sign)](evaluate(operand))
            case ast.BinOp(left=left, op=sign, right=right):
                return _OPERATIONS[type(sign)](evaluate(left), evaluate(right))
            case ast.Call(func=ast.Name(id=name), args=[argument]):
                return _OPERATIONS[name](evaluate(argument))
        raise ValueError("this is not plain arithmetic")

    source = _TERM.sub(term, text.strip("{}' ")).replace("^", "**")
    return evaluate(ast.parse(source, mode="eval").body)


def _flattened(cards: list[str]) -> list[_Element]:
    """Every part, with subcircuits expanded and values worked out."""
    bodies: dict[str, list[str]] = {"": []}
    within = ""
    for card in cards:
        if card.startswith(".subckt"):
            if within:
                raise ValueError("a subcircuit is defined inside another")
            within = card.split()[1]
            bodies[within] = []
        if re.match(r"\.(if|global|func|option.*shunt)", card):
            raise ValueError("this card changes the circuit")
        bodies[within].append(card)
        if card.startswith(".ends"):
            within = ""
    visits = iter(range(_MOST_PARTS))

    def expand(
        body: str,
        prefix: str,
        ports: dict[str, str],
        given: dict[str, float],
        outer: dict[str, float],
    ) -> Iterator[_Element]:
        names = outer | given
        for card in bodies[body]:
            if card.startswith((".param", ".subckt")):
                for name, text in _split(card)[1].items():
                    names[name] = given[name] if name in given else _value(text, names)
        for card in bodies[body]:
            if card.startswith("."):
                continue
            if next(visits, None) is None:
                raise ValueError("there are too many parts")
            (name, *words), settings = _split(card)
            wired = ["0" if word in GROUND else ports.get(word, prefix + word) for word in words]
            if name[0] == "x":
                inner = dict(zip(_split(bodies[words[-1]][0])[0][2:], wired[:-1], strict=True))
                values = {key: _value(text, names) for key, text in settings.items()}
                if "m" in values:
                    raise ValueError("m multiplies a subcircuit")
                yield from expand(words[-1], f"{prefix}{name}.", inner, values, names)
                continue
            nodes, others = _SHAPES[name[0]]
            rest = words[nodes + others :]
            if name[0] in "vi":
                rest = re.sub(r"\bdc\b|\bac\b( [\d.]+)*", "", " ".join(rest)).split() or ["0"]
            if settings.keys() - {"ic"} or len(rest) != 1 or not re.match(r"[-+.\d{']", rest[0]):
                raise ValueError("this part is not plain")
            named = [prefix + word for word in words[nodes : nodes + others]]
            yield _Element(name[0], prefix + name, wired[:nodes], named, _value(rest[0], names))

    parts = list(expand("", "", {}, {}, {}))
    if len({part.name for part in parts}) < len(parts):
        raise ValueError("two parts share a name")
    return parts


def _split(card: str) -> tuple[list[str], dict[str, str]]:
    """A card's words, and the name=value pairs that follow them."""
    head, tail = re.split(r"(?=\b\w+=)|$", card.replace("params:", ""), maxsplit=1)
    settings = assignments(tail)
    if tail and not settings:
        raise ValueError("these are not plain settings")
    return re.findall(r"\{.*?\}|'.*?'|\S+", head), settings


def _stamped(
    parts: list[_Element], inputs: Sequence[str], outputs: Sequence[str], source_resistance: float
) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """E, G, B and C of E x' + G x = B (s, 1), where C x is the volts of the inputs and outputs.

    x holds the nodes' volts, and the currents of inductors and voltage sources.
    """
    nodes = dict.fromkeys(node for part in parts for node in part.nodes if node != "0")
    branches = [f"i({part.name})" for part in parts if part.kind in "lveh"]
    unknowns = [*nodes, *branches]
    unit = dict(zip(unknowns, np.eye(len(unknowns)), strict=True)) | {"0": np.zeros(len(unknowns))}
    e, g = np.zeros((2, len(unknowns), len(unknowns)))
    steady = np.zeros(len(unknowns))
    henries = {part.name: part.value for part in parts if part.kind == "l"}
    for part in parts:
        kind, value = part.kind, part.value
        ends = [unit[node] for node in part.nodes]
        sensed = [unit[f"i({name})"] for name in part.others] or [ends[-2] - ends[-1]]
        if kind == "k":
            mutual = value * math.sqrt(math.prod(henries[name] for name in part.others))
            e -= mutual * (np.outer(*sensed) + np.outer(*sensed[::-1]))
            continue
        # A part with a current of its own has a row for its volts; any other adds to its nodes'.
        row = ends[0] - ends[1]
        if kind in "lveh":
            current = unit[f"i({part.name})"]
            g += np.outer(row, current) + np.outer(current, row)
            row = -current
        if kind in "vi":
            steady -= value * row
        elif kind in "lc":
            e += value * np.outer(row, -row if kind == "l" else row)
        else:
            g += (1 / value if kind == "r" else value) * np.outer(row, sensed[0])
    fed = np.column_stack([unit[node] for node in inputs])
    b = np.column_stack([fed / source_resistance, steady])
    read = np.array([unit[node] for node in (*inputs, *outputs)])
    return e, g + fed @ fed.T / source_resistance, b, read


def _reduced(e: Matrix, g: Matrix, b: Matrix, c: Matrix, nodes: Sequence[str]) -> Linear | None:
    """Keep the modes that take time, which holds for capacitor loops and inductor cut sets too.

    With M = (G + shift E)^-1 E, a mode's rate is shift - 1 / mu for each eigenvalue mu of M.
    """
    offsets = c @ np.linalg.solve(g, b[:, -1])
    shifted = g + _SHIFT * e
    m, (scale, _) = linalg.matrix_balance(np.linalg.solve(shifted, e), permute=False, separate=True)
    t, basis, slow = linalg.schur(m, sort=lambda x, y: math.hypot(x, y) > 1 / _INSTANT)
    b = basis.T @ (np.linalg.solve(shifted, b[:, :-1]) / scale[:, None])
    c = c * scale @ basis
    coupling: Any = np.zeros((slow, len(t) - slow))
    if coupling.size:
        coupling = linalg.solve_sylvester(t[:slow, :slow], -t[slow:, slow:], -t[:slow, slow:])
    inverse = np.linalg.inv(t[:slow, :slow])
    a = _SHIFT * np.eye(slow) - inverse
    if (np.linalg.eigvals(a).real > -1e-6).any():
        return None
    d = (c[:, :slow] @ coupling + c[:, slow:]) @ b[slow:]
    d[np.abs(d) < 1e-7] = 0
    return Linear(
        tuple(nodes), a, inverse @ (b[:slow] - coupling @ b[slow:]), c[:, :slow], d, offsets
    )
