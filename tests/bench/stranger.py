"""A third party's driver, which leaves its output on and has no clean-up of its own.

As a script, `stranger.py FOLDER` takes a long run with it and logs what the output does.
"""

import sys
import time
from contextlib import contextmanager
from pathlib import Path

from innocap.bench import connection
from innocap_sim import direct


class Stranger(direct.DirectRig):
    def __init__(self, rig, log):
        vars(self).update(vars(rig), log=log)

    def play(self, volts):
        self.log("on")
        time.sleep(0.05)
        return super().play(volts)

    def make_safe(self):
        self.log("turning off")
        time.sleep(0.2)
        self.log("off")


def plug_in(log, found=connection._plug_in):
    """What to put in the place of `connection._plug_in`."""

    @contextmanager
    def connect(bench):
        with direct.connect(bench) as rig:
            yield Stranger(rig, log)

    return lambda group, name: connect if group == "drivers" else found(group, name)


if __name__ == "__main__":
    from innocap.acquisition import plan
    from innocap.acquisition.measurement import measure
    from innocap.api import load

    folder, plan._UPLOAD = Path(sys.argv[1]), 1
    with (folder / "log").open("w") as file:
        connection._plug_in = plug_in(lambda line: print(line, file=file, flush=True))
        overrides = {"symbols": 20, "inputs": int(sys.argv[2]), "controls": False}
        measure(*load("rlc-quick", "sim-rlc-direct", overrides), folder / "run", False)
