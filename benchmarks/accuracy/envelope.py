"""The envelope model (eq. 24) against the simulator's full Duffing equation (eq. 21).

Run with `python -m benchmarks.accuracy.envelope`.
"""

import tempfile
from pathlib import Path

from tests.theory.test_envelope import compare


def main():
    print("| Q | beta (1/V^2) | Rms gap at T = 0 | C_ip at T = 1: full equation | envelope |")
    print("|---|---|---|---|---|")
    for quality, beta in [
        (100, 0),
        (100, 0.01),
        (100, 0.03),
        (10, 0),
        (10, 0.1),
        (10, 0.3),
        (10, 2),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            gap, *splits = compare(Path(folder), quality, beta, 5000)
        cells = " | ".join(f"{split.c_ip:.3f} ± {split.half_width:.3f}" for split in splits)
        print(f"| {quality} | {beta} | {100 * gap:.1f} % | {cells} |", flush=True)


if __name__ == "__main__":
    main()
