"""`innocap tune`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer

from innocap.cli.options import BenchName, Json, Overrides

if TYPE_CHECKING:
    from innocap.acquisition.tune import Tuning


def tune(bench: BenchName, overrides: Overrides = None, as_json: Json = False) -> None:
    """Measure how the circuit responds, and propose settings."""
    from innocap import config
    from innocap.acquisition.tune import tune as tune_bench
    from innocap.bench import load_bench

    tuning = tune_bench(load_bench(bench, config.parse_overrides(overrides or [])))
    typer.echo(json.dumps(asdict(tuning)) if as_json else "\n".join(_lines(tuning)))


def _lines(tuning: "Tuning") -> list[str]:
    noise = "not measured: the noise is summed into the drive"
    if tuning.noise_gain:
        noise = f"{tuning.noise_gain:.4g}"
    lines = [*_circuit(tuning), f"noise gain  {noise}"]
    if tuning.levels:
        lines += ["", "drive, V peak   readout, V rms   resonance, Hz"]
    for at in tuning.levels:
        lines += [f"{at.drive:13.3g}{at.response:17.3g}{at.resonance:16.6g}"]
    for name, settings in [("protocol", tuning.protocol), ("bench", tuning.bench)]:
        lines += ["", f"# For the {name} file: put each key under its table, in place of any there"]
        lines += _toml(settings)
    return lines


def _circuit(tuning: "Tuning") -> list[str]:
    if tuning.resonance is None:
        return [
            "One resonance does not fit this circuit, so it has no Q or beta, and the settings",
            "follow from its measured response.",
            f"passes      {tuning.band[0]:.0f} to {tuning.band[1]:.0f} Hz, within 10 dB",
            f"gain        {tuning.gain:.3g} at most",
            f"ring-down   {tuning.ring_down:.2g} s",
        ]
    shift = "none seen"
    if tuning.beta:
        shift = f"{tuning.shift:+.4g} Hz per V^2 of a tone's peak (beta = {tuning.beta:.3g} /V^2)"
    return [
        f"resonance   {tuning.resonance:.6g} Hz",
        f"Q           {tuning.quality:.4g}",
        f"gain        {tuning.gain:.4g} at the resonance",
        f"shift       {shift}",
    ]


def _toml(settings: dict[str, Any]) -> list[str]:
    lines, current = [], ""
    for key, value in settings.items():
        table, _, name = key.rpartition(".")
        if table != current:
            lines.append(f"[{table}]")
        current = table
        absent = f"# no {name}: delete any that is there"
        lines.append(absent if value is None else f"{name} = {json.dumps(value)}")
    return lines
