"""Keep the computer from sleeping, which would leave a looping generator playing."""

import ctypes
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_CONTINUOUS, _SYSTEM_REQUIRED = 0x80000000, 0x1
_MACOS = ["caffeinate", "-i", "-s"]
_LINUX = ["systemd-inhibit", "--what=sleep:idle", "--who=innocap", "--why=A run is being taken"]


@contextmanager
def awake() -> Iterator[None]:
    """Ask the system not to sleep until the block ends. One with no power manager never does."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            set_state = ctypes.windll.kernel32.SetThreadExecutionState
            set_state(ctypes.c_uint32(_CONTINUOUS | _SYSTEM_REQUIRED))
            stack.callback(set_state, ctypes.c_uint32(_CONTINUOUS))
        else:
            # The request lasts as long as `cat`, which ends when its pipe does, even on a kill.
            command = [*(_MACOS if sys.platform == "darwin" else _LINUX), "cat"]
            with suppress(FileNotFoundError):
                helper = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
                stack.enter_context(helper)
        yield
