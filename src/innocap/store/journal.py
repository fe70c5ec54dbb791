"""The commit record: an append-only log, kept twice so that damage to one copy loses nothing.

A line is one commit: its CRC-32C in eight hex digits, a space, and a JSON list of entries.
"""

import json
import os
from typing import Any

from google_crc32c import value as crc32c

from innocap import disk
from innocap.errors import StoreError
from innocap.store.files import COPIES, Files

PREFIX = 9
"""Bytes of a line before its JSON."""

Entry = dict[str, Any]


def read(files: Files, start: int = 0) -> list[bytes]:
    """The lines of the whole commits from byte `start` on, each from a copy that has it sound."""
    # The second copy is written last and read first, so a live writer cannot put it ahead.
    second, first = (files.read(files.root / name, start) for name in reversed(COPIES))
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
            f"the commit at byte {start + sum(map(len, lines)):,} is whole in neither "
            f"{files.root / COPIES[0]} nor {COPIES[1]}; restore either from a backup"
        )
    return lines


def damaged_copies(files: Files) -> list[str]:
    """The copies that differ from the whole commits. A kill can keep the last from reaching one."""
    lines = read(files)
    text = b"".join(lines)
    least = len(text) - len(lines[-1])
    heads = {name: files.read(files.root / name, size=len(text)) for name in COPIES}
    return [name for name, head in heads.items() if len(head) < least or not text.startswith(head)]


def mend(files: Files) -> None:
    """Make both copies hold exactly the whole commits. In place: readers may have them open."""
    text = b"".join(read(files))
    for name in COPIES:
        if files.read(files.root / name) != text:
            with disk.edit(files.root / name) as file:
                file.write(text)
                file.truncate()


def commit(files: Files, entries: list[Entry]) -> list[Entry]:
    """Append one commit, durably, and give its entries as a reader will see them."""
    text = line(entries)
    for name in COPIES:
        with disk.edit(files.root / name) as file:
            file.seek(0, os.SEEK_END)
            file.write(text)
    return parse(text)


def line(entries: list[Entry]) -> bytes:
    text = json.dumps(entries, separators=(",", ":"), default=lambda value: value.tolist()).encode()
    return b"%08x %s\n" % (crc32c(text), text)


def parse(line: bytes) -> list[Entry]:
    entries: list[Entry] = json.loads(line[PREFIX:])
    return entries


def _is_whole(line: bytes) -> bool:
    return len(line) > PREFIX and line[:PREFIX] == b"%08x " % crc32c(line[PREFIX:])
