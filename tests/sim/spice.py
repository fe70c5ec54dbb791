"""Play held samples into a netlist of docs/circuits with ngspice."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

NETLISTS = Path(__file__).parents[2] / "docs" / "circuits"
EDGE = 1e-3  # of a sample: how long the generator takes to step

# A file source is quick however long the waveform, but ngspice does not stop at its corners.
# The clock has the same corners, and there it does stop.
PLAYER = """
Aplay %v([drive noise]) player
.model player filesource(file="waveform.txt" amploffset=[0 0] amplscale=[1 1])
Vclock clock 0 PULSE(0 1 0 {edge} {edge} {flat} {period})
.options reltol=1e-5
.control
tran {interval} {length} 0 {interval} uic
wrdata result.txt v(reference) v(readout)
quit
.endc
.end
"""


def ngspice(name: str, volts: np.ndarray, rate: float, times: np.ndarray, **params: float):
    """(2, times) reference and readout for (2, samples) open-circuit drive and noise volts.

    The netlist runs as shipped, but for its two sources, its analysis and any `.param` given.
    """
    netlist = (NETLISTS / f"{name}.cir").read_text(encoding="utf-8")
    netlist = re.sub(r"(?m)^(Vdrive|Vnoise|\.tran|\.meas|\.end$).*", "", netlist)
    for key, value in params.items():
        netlist = re.sub(rf"\b{key}=\S+", f"{key}={value}", netlist)
    hold, samples = 1 / rate, volts.shape[1]
    netlist += PLAYER.format(
        edge=EDGE * hold,
        flat=(1 - EDGE) * hold,
        period=2 * hold,
        interval=times[1] - times[0],
        length=samples * hold,
    )
    corners = (np.arange(samples)[:, None] + [EDGE, 1]).ravel() * hold
    waveform = np.vstack([np.zeros(3), np.column_stack([corners, volts.T.repeat(2, axis=0)])])
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "waveform.txt"), waveform, "%.12g")
        Path(folder, "bench.cir").write_text(netlist, encoding="utf-8")
        subprocess.run(["ngspice", "-b", "bench.cir"], cwd=folder, check=True, capture_output=True)
        time, reference, _, readout = np.loadtxt(Path(folder, "result.txt"), unpack=True)
    return np.array([np.interp(times, time, reference), np.interp(times, time, readout)])
