"""The errors a user is meant to read: each names its cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

on_command_line = False
"""Whether a command is running, so that `option` spells flags. It holds for every thread."""
_FLAGS = {"overrides": "set", "scores": "score"}
"""Those that are not spelt as their keywords are."""


class InnocapError(Exception):
    """Base of every error that the command line prints without a traceback."""


class InputError(InnocapError, ValueError):
    """An array, a file or a setting cannot be used as given."""


class StoreError(InnocapError):
    """A run cannot be created, opened, written or trusted."""


class InstrumentError(InnocapError):
    """An instrument is unreachable, or cannot do what was asked. Trying again will not help."""


class InstrumentFault(InstrumentError):
    """An instrument spoiled one playback (a missed trigger, a short block). It may be retaken."""


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    """A block in which a missing module means that one of the optional installs is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'{what} needs {error.name}, which comes with an extra; pip install "innocap[{extra}]"'
            f', or in the innocap folder pip install ".[{extra}]"'
        ) from None


def option(keyword: str, value: object = None) -> str:
    """An option for a message, as its reader would type it: a Python keyword, or a command's flag.

    "skip_periods"             skip_periods=           --skip-periods
    "axes", "sample"           axes='sample'           --axes sample
    "trim", True               trim=True               --trim
    "tasks", False             tasks=False             --no-tasks
    "overrides", {"seed": 1}   overrides={'seed': 1}   --set seed=1
    """
    if not on_command_line:
        return f"{keyword}={'' if value is None else repr(value)}"
    flag = _FLAGS.get(keyword, keyword.replace("_", "-"))
    if value is None or value is True:
        return f"--{flag}"
    if value is False:
        return f"--no-{flag}"
    if isinstance(value, dict):
        return " ".join(f"--{flag} {key}={setting}" for key, setting in value.items())
    return f"--{flag} {value}"
