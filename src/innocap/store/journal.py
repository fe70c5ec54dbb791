"""The commit record: an append-only log, kept twice so that damage to one copy loses nothing.

A line is one commit: its CRC-32C in eight hex digits, a space, and a JSON list of entries.
"""

import json
import os
from pathlib import Path
from typing import Any

from google_crc32c import value as crc32c

from innocap import disk
from innocap.errors import StoreError

COPIES = ("commits", "commits.copy")
"""Not *.log, which people delete and tell their tools to skip."""
PREFIX = 9
"""Bytes of a line before its JSON."""

Entry = dict[str, Any]


def read(root: Path) -> list[bytes]:
    """The lines of the whole commits, each from a copy in which it is sound."""
    # The second copy is written last and read first, so a live writer cannot put it ahead.
    second, first = (disk.read(root / name) for name in reversed(COPIES))
    copies = [text.split(b"\n")[:-1] for text in (first, second)]
    lines = []
    for number in range(max(map(len, copies))):
        found = (copy[number] for copy in copies if number < len(copy))
        line = next(filter(_is_whole, found), None)
        if line is None:
            break
        lines.append(line + b"\n")
        # A damaged line end shifts every later line, so such a copy is of no further use.
        copies = [copy for copy in copies if number >= len(copy) or len(copy[number]) == len(line)]
    # A power cut can garble the last line of the first copy, before the second has it.
    unread = [len(copy) - len(lines) for copy in copies]
    if max(unread) > 0 and unread != [1, 0]:
        raise StoreError(
            f"line {len(lines) + 1} of the commit record is whole in neither "
            f"{root / COPIES[0]} nor {COPIES[1]}; restore either from a backup"
        )
    return lines


def damaged_copies(root: Path) -> list[str]:
    """The copies that differ from the whole commits. A kill can keep the last from reaching one."""
    lines = read(root)
    text = b"".join(lines)
    least = len(text) - len(lines[-1])
    heads = {name: disk.read(root / name, len(text)) for name in COPIES}
    return [name for name, head in heads.items() if len(head) < least or not text.startswith(head)]


def mend(root: Path) -> None:
    """Make both copies hold exactly the whole commits. In place: readers may have them open."""
    text = b"".join(read(root))
    for name in COPIES:
        if disk.read(root / name) != text:
            with disk.edit(root / name) as file:
                file.write(text)
                file.truncate()


def commit(root: Path, entries: list[Entry]) -> list[Entry]:
    """Append one commit, durably, and give its entries as a reader will see them."""
    text = json.dumps(entries, separators=(",", ":"), default=lambda value: value.tolist())
    line = b"%08x %s\n" % (crc32c(text.encode()), text.encode())
    for name in COPIES:
        with disk.edit(root / name) as file:
            file.seek(0, os.SEEK_END)
            file.write(line)
    return parse(line)


def parse(line: bytes) -> list[Entry]:
    entries: list[Entry] = json.loads(line[PREFIX:])
    return entries


def _is_whole(line: bytes) -> bool:
    return len(line) > PREFIX and line[:PREFIX] == b"%08x " % crc32c(line[PREFIX:])
