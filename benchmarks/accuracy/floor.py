"""C_ip with the floor taken out, through emulated scopes, against the circuit's closed form."""

import sys
import tempfile

import numpy as np

import innocap
from innocap.bench import load_bench
from innocap.protocol import load_protocol
from innocap.theory import bench_model

CASES = [("DHO804", 4, 0), ("DS1054Z", 2, 0.001), ("DS1054Z", 4, 0)]
"""The scope, the taps and the temperature."""


def measure(settings, scope, seed):
    changes = {**settings, "simulation.digitiser": scope, "seed": seed, "simulation.seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        results = innocap.run("rlc-quick", "sim-rlc", out=f"{folder}/run.zarr", overrides=changes)
    p = results.points[0]
    return p.c_ip, p.c_ip_without_floor, *p.c_ip_without_floor_interval, p.resolved_rank


def main(seeds=10):
    print("| Scope, taps, T | The circuit's | C_ip | Without the floor | Resolved rank | Covered |")
    print("|---|---|---|---|---|---|")
    for scope, taps, temperature in CASES:
        settings = {"taps": taps, "noise.temperature": temperature}
        model = bench_model(load_protocol("rlc-quick", settings), load_bench("sim-rlc"))
        truth = model.c_ip(temperature)
        plain, own, low, high, rank = np.array(
            [measure(settings, scope, s) for s in range(seeds)]
        ).T
        print(
            f"| {scope}, {taps}, {temperature:g} | {truth:.4f} | {plain.mean():.4f} | "
            f"{own.mean():.4f} ± {np.mean(high - low) / 2:.4f} | {rank.mean():g} | "
            f"{np.sum((low <= truth) & (truth <= high))} of {seeds} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
