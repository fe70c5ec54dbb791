"""A SPICE file as cards: one lower-case statement each, with no comment, include or analysis."""

import re
from collections.abc import Iterator
from pathlib import Path

from innocap.errors import InputError
from innocap_sim.user_file import MOST_CHARACTERS, read_text

GROUND = ("0", "gnd")
_KEPT = r"\.(param|func|model|subckt|ends|global|options?|temp|ic|nodeset|if|elseif|else|endif)\b"
_ANALYSES = (
    r"\.(tran|ac|dc|op|noise|tf|pz|disto|sens|sp|pss|step|meas|measure|four|print|plot|save|probe"
    r"|width|title|backanno)\b"
)
_ASSIGNMENT = re.compile(r"(\w+)=(\{[^{}]*\}|'[^']*'|[^=]+?(?=\s+\w+=|$))\s*")
_DEEPEST_INCLUDE = 10


def read_cards(path: Path) -> list[str]:
    """The cards of a netlist, with those of the files that it includes."""
    title, _, body = read_text(path).partition("\n")
    if re.fullmatch(r"(?i)\s*[rlcv]\w*\s+\w+\s+\w+\s+[\d.{]\S*\s*", title):
        raise InputError(
            f"the first line of {path} looks like a part, but SPICE takes it as the title; "
            "put a title above it, or begin it with *"
        )
    cards, size = [], 0
    for card in _cards(f"{title}\n{body}" if title.startswith(".") else body, path, 0):
        cards.append(card)
        if (size := size + len(card)) > MOST_CHARACTERS:
            raise InputError(f"{path} and its includes are over 1 MB; keep only the models in use")
    return cards


def _cards(text: str, path: Path, depth: int) -> Iterator[str]:
    text = re.sub(r"(?m)^\s*\*.*|(;|\s\$\s|\s//).*", "", text)
    for line in filter(None, map(str.strip, re.sub(r"\n\s*\+", " ", text).splitlines())):
        card = re.sub(r"\s*=\s*", "=", " ".join(line.lower().split())).replace("µ", "u")
        if card == ".end" and not depth:
            return
        if re.match(r"\.(inc|include|lib) ", card):
            yield from _included(line, path, depth + 1)
        elif card.startswith(".param ") and (values := assignments(card.removeprefix(".param "))):
            yield from (f".param {name}={value}" for name, value in values.items())
        elif card != ".end" and not re.match(_ANALYSES, card):
            yield card


def _included(line: str, path: Path, depth: int) -> Iterator[str]:
    """The cards that `.include FILE` or `.lib FILE SECTION` brings."""
    if depth > _DEEPEST_INCLUDE:
        raise InputError(f"{path} includes itself, or more than {_DEEPEST_INCLUDE} files deep")
    _, name, *section = (word.strip("\"'") for word in re.findall(r"\".*?\"|'.*?'|\S+", line))
    text = read_text(path.parent / name)
    if section:
        found = re.search(rf"(?ims)^\s*\.lib\s+{re.escape(section[0])}\s*$(.*?)^\s*\.endl", text)
        if not found:
            raise InputError(f"{path.parent / name} has no section {section[0]}; correct {line!r}")
        text = found[1]
    yield from _cards(text, path.parent / name, depth)


def require_harmless(cards: list[str]) -> None:
    """Refuse any card that is not a part or a description of one."""
    for card in cards:
        if card.startswith(".control"):
            raise ValueError(
                "the netlist has a .control block, which can run any command and is never passed "
                "on; delete it up to .endc, as innocap supplies the analysis"
            )
        if not re.match(rf"[a-z]|{_KEPT}", card):
            raise ValueError(f"the netlist's line {card[:60]!r} is not supported; delete it")


def assignments(text: str) -> dict[str, str]:
    """`a=1 b={2 * a}` by name; empty if the text holds anything else."""
    return {} if _ASSIGNMENT.sub("", text) else dict(_ASSIGNMENT.findall(text))


def top_level(cards: list[str]) -> Iterator[tuple[int, str]]:
    """The cards outside any subcircuit, with their places."""
    depth = 0
    for place, card in enumerate(cards):
        depth += card.startswith(".subckt")
        if not depth:
            yield place, card
        depth -= card.startswith(".ends")
