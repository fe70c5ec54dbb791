"""Taking absolute paths out of what is handed on, since they name its author's machine."""

import os
import re
from collections.abc import Mapping
from typing import Any

_BEGINNING = r"""(?<![^\s"'`(\[{<>=,;:|])"""
_EXTENSION = r"\.[A-Za-z]\w{0,7}\b"
_WORD = r"""[^\\/\s"<>|]{1,255}(?<!['(=,;:])"""
# A folder's name may hold spaces, but it does not run on past a file's name or up to another path.
_WORDS = rf"""(?:(?!{_EXTENSION}['):,;]*\s)[^\\/\n"<>|]){{1,255}}(?<![\s'(=,;:])"""
_WINDOWS_ROOT = r"(?:\\{2,4}[?.]\\+)?[A-Za-z]:[\\/]+|\\{2,4}(?=[\w.?-]+\\+\w)"
_POSIX_ROOT = r"file:/+|(?:(?<!:)//|/)(?!\s)"
_HOMES = "home|Users|root|tmp|mnt|media|Volumes|var|opt|srv|scratch|work|data|usr"
_FOLDERS = [
    rf"(?:{_WINDOWS_ROOT}|{_POSIX_ROOT})(?:{_WORDS}[\\/]+)*(?={_WORDS}{_EXTENSION}(?!\())",
    rf"(?:{_WINDOWS_ROOT})(?:{_WORDS}\\+|{_WORD}/)*(?={_WORD})",
    # With no extension, two names may as well be a terminal (/Dev1/PFI0) or a quotient.
    rf"(?:{_POSIX_ROOT})(?:{_HOMES}|{_WORD}/{_WORD})/(?:{_WORD}/)*(?={_WORD})",
]
_ABSOLUTE = re.compile(rf"{_BEGINNING}(?:{'|'.join(_FOLDERS)})")


def without_paths(value: Any) -> Any:
    """Text, or plain data that holds text, with each absolute path cut down to its last name.

    Those of POSIX and of Windows are found on either, alone or within a sentence.
    """
    if isinstance(value, str | os.PathLike):
        return _ABSOLUTE.sub("", os.fspath(value))
    if isinstance(value, Mapping):
        return {key: without_paths(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(without_paths, value))
    return value
