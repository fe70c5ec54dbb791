"""The methods paragraph, written from a run's own settings."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import PureWindowsPath
from typing import Any

from innocap.analysis import sweep
from innocap.analysis.result import PointResult
from innocap.analysis.trials import Origin
from innocap.bench import Bench
from innocap.capacity.tasks import TaskCapacities
from innocap.config import units
from innocap.protocol import KNOB, MOST_TRIALS, Protocol
from innocap.report.tables import listed

_KINDS = {"rlc": "series RLC circuit", "duffing": "Duffing circuit"}
_LAWS = {
    "uniform": "drawn uniformly between \N{PLUS-MINUS SIGN}{}",
    "gaussian": "drawn from a Gaussian law of {} rms",
    "binary": "of \N{PLUS-MINUS SIGN}{} with equal chance",
    "channel": "of {} rms, taken from a distorted line that carried a four-level message",
}


def methods(run: Origin, points: list[PointResult]) -> str:
    sentences: list[str] = []
    if run.kind == "measured":
        protocol = Protocol.model_validate(run.header.protocol)
        sentences += _acquisition(points, protocol, Bench.model_validate(run.header.bench))
        sentences += _order(run, points, protocol)
    elif run.kind == "imported":
        reference = run.header.reference
        aligned = f"were aligned on the channel {reference}" if reference else "were not aligned"
        sentences.append(f"The trials were recorded by another program, and {aligned}.")
    if run.committed < run.header.planned:
        planned = f"{run.header.planned:,} planned trials"
        sentences.append(f"The run was not finished, and holds {run.committed:,} of {planned}.")
    sentences += _estimation(points)
    if run.selection:
        sentences.append(f"The analysis was restricted or re-read with {spelt(run.selection)}.")
    return " ".join([*sentences, f"The analysis used innocap {version('innocap')}."])


def _acquisition(points: list[PointResult], protocol: Protocol, bench: Bench) -> Iterable[str]:
    samplings = [point.sampling for point in points]
    own = [protocol.at(point.coords) for point in points]
    amplitude = _span([each.drive.amplitude for each in own], "V")
    laws = " or ".join(dict.fromkeys(_LAWS[each.drive.law] for each in own))
    law = "read from a file and scaled by {}" if protocol.drive.file else laws
    carriers = [each.carrier for each in samplings if each.carrier]
    carrier = f" on a {_span(carriers, 'Hz')} carrier" if carriers else ""
    held = _span([each.symbol_time or 0 for each in samplings], "s")
    washout = _span(each.washout for each in own)
    yield (
        f"{_circuit(bench, protocol)} was driven through "
        f"{_spell(bench.network.source_resistance, sweep.OHM)} with symbols "
        f"{law.replace('{}', amplitude)}, each held for {held}"
        f"{carrier}; the first {washout} of every trial were discarded."
    )
    each_symbol = "At some points, each symbol" if "drive.mask" in protocol.sweep else "Each symbol"
    for mask in dict.fromkeys(each.mask for each in own if each.drive.mask is not None):
        yield (
            f"{each_symbol} was divided into {len(mask)} equal parts, multiplied in turn by the "
            f"mask ({spelt(mask)})."
        )
    biased = noisy = "the drive"
    if (drives := len(bench.drives)) > 1:
        biased, noisy = "each drive", "the first drive"
        own_symbols = "a column of the file" if protocol.drive.file else "independent symbols"
        yield f"Each of its {drives} inputs had a drive of its own, which played {own_symbols}."
    if any(offsets := [each.drive.offset for each in own]):
        yield f"A bias of {_span(offsets, 'V')} was added to {biased} throughout each trial."
    if any(each.noise.density * each.noise.temperature for each in own):
        rates = [
            each.noise_values(played.samples_per_symbol)
            / (played.symbol_time or each.drive.symbol_time)
            for each, played in zip(own, samplings, strict=True)
        ]
        density = _span([each.noise.density for each in own], "V/\N{SQUARE ROOT}Hz")
        yield (
            f"Gaussian noise, renewed at {_span(rates, 'S/s')}, was added to {noisy} with a "
            f"one-sided density of {density} times \N{SQUARE ROOT}T, at a temperature T of "
            f"{_span([each.noise.temperature for each in own])}."
        )
    if measured := [point.measured_temperature for point in points if point.measured_temperature]:
        ends = _span(float(f"{value:.3g}") for value in measured)
        yield f"By the measured gain of the noise path, T at the circuit was {ends}."
    labels = sweep.labels(points).values()
    for key in sweep.varied(labels):
        values = dict.fromkeys(units.brief(label[key]) for label in labels)
        yield f"The values of {sweep.heading(key)} were, in order, {listed(values)}."
    counts = [point.taps for point in points]
    taps = "once" if max(counts) == 1 else f"at {_span(counts)} instants"
    cutoffs = [point.cutoff for point in points if point.cutoff]
    low_pass = cutoffs and _span(cutoffs, "Hz")
    sampled = _span([each.rate or 0 for each in samplings], "S/s")
    demodulated = f", demodulated to I and Q through a causal {low_pass} low-pass filter"
    yield (
        f"The response was sampled at {sampled}, aligned to "
        f"synchronisation marks on a reference channel{demodulated if low_pass else ''} and read "
        f"{taps} in each symbol."
    )


def _circuit(bench: Bench, protocol: Protocol) -> str:
    """With the value of each part that is not swept."""
    circuit = "A simulated" if bench.simulation else "The"
    if not bench.circuit:
        return f"{circuit} circuit"
    keys = bench.circuit.model_dump()
    circuit += f" {_KINDS.get(keys['kind'].removesuffix('-parts'), 'circuit')}"
    if file := keys.get("file"):
        form = "netlist" if keys["kind"] == "netlist" else "equations of"
        circuit += f", given by the {form} {PureWindowsPath(file).name}"
    parts = [
        f"{name.replace('_', ' ')} = {_spell(value, unit)}"
        for key, value in keys.items()
        if isinstance(value, float) and KNOB + key not in protocol.sweep
        for name, unit in [sweep.name_and_unit(KNOB + key)]
    ]
    return circuit + (f" ({listed(parts)})" if parts else "") + ("," if file else "")


def _order(run: Origin, points: list[PointResult], protocol: Protocol) -> Iterable[str]:
    """In which order the trials were taken, and when the run stopped."""
    several, stop = len(protocol.grid()) > 1, protocol.stop
    if not several:
        points_too = ""
    elif protocol.interleave:
        points_too = ", and the points were interleaved, one input of each in turn"
    else:
        points_too = f", and so were {'the first inputs of ' if stop.adds_inputs else ''}the points"
    yield f"The trials of each input were taken one after another{points_too}."
    if several and protocol.paired:
        yield "The points were paired: all played the same symbols and injected noise."
    elif several and not protocol.drive.file:
        yield "The points were not paired: each had its own symbols and injected noise."
    widths = [width for point in points if (width := protocol.at(point.coords).stop.half_width)]
    changed = [key for sitting in run.resumptions for key in sitting.changes]
    if any(key.startswith(("protocol's inputs", "protocol's stop.")) for key in changed):
        yield "The run was resumed with more inputs or another stopping rule, and kept its trials."
    elif not (widths or stop.time):
        yield "The number of inputs was fixed beforehand."
    if not (widths or stop.time):
        return
    ends = [
        widths and f"the 95 % interval of {stop.aim} was within \N{PLUS-MINUS SIGN}{_span(widths)}",
        stop.time and f"{stop.time:,.10g} s of bench time were spent",
        stop.max_inputs < MOST_TRIALS and f"there were {stop.max_inputs:,} of them",
    ]
    uneven = several and stop.time and not protocol.paired
    where = f" where the interval of {stop.aim} was widest," if uneven else ""
    yield f"Inputs were added{where} until {', or until '.join(end for end in ends if end)}."


def _estimation(points: list[PointResult]) -> Iterable[str]:
    repeated = any(point.split for point in points)
    yield (
        f"{'Each point' if len(points) > 1 else 'The measurement'} comprises "
        f"{_counted([p.inputs for p in points], 'input sequence')} of "
        f"{_counted([p.sampling.steps for p in points], 'step')}, with "
        f"{_counted([p.trials for p in points], 'trial')} of each and "
        f"{_counted([len(p.features) for p in points], 'readout feature')}."
    )
    if any(point.crossed for point in points):
        yield (
            "Every input was played with every noise record and each pair was repeated; a two-way "
            "random-effects analysis of the covariance gave the input, noise, mixed and unrecorded "
            "parts. The input capacity is the trace of the input's part times the pseudo-inverse "
            "of their sum."
        )
    elif repeated:
        yield (
            "The innovation covariance N was estimated from the residuals about the trial mean, "
            "and the signal covariance S from that mean, less the share N/K that K trials "
            "leave in it. The input capacity is Tr(S (S + N)\N{SUPERSCRIPT PLUS SIGN})."
        )
    if repeated:
        yield (
            "The innovation capacity is the rest of the readout's rank. Intervals are at 95 %, "
            "from the scatter between blocks of time"
            f"{'' if points[0].crossed else ' and between trials'}."
        )
    if any(point.c_ip_without_floor is not None for point in points):
        yield (
            "The input capacity without the floor is Tr(S (S + N - F)\N{SUPERSCRIPT PLUS SIGN}) "
            "over the directions that rise clearly above the floor F, which was recorded with no "
            "injected noise."
        )
    if any(point.split and point.split.drift for point in points):
        yield "Changes of the bench between inputs were not counted as signal."
    if tasks := [point.tasks for point in points if point.tasks]:
        yield _tasks(tasks)
    if scores := [score for point in points for score in point.scores.values()]:
        yield (
            f"Scores on {listed(dict.fromkeys(score.task for score in scores))} are those of ridge "
            "regression on single trials, judged on held-out blocks of time, with no repeat of a "
            "judged step in training; the baseline is a linear fit to the last "
            f"{scores[0].history} symbols."
        )


def _tasks(tasks: list[TaskCapacities]) -> str:
    degree = max(max(each.tasks) for each in tasks)
    delay = max(max(each.tasks.values()) for each in tasks)
    whitened = "" if all(each.independent for each in tasks) else " by projection and whitening"
    return (
        f"Task capacities are those of polynomials in past inputs, made orthonormal{whitened}, of "
        f"degree up to {degree} and delay up to {delay:,} steps, corrected for chance correlation."
    )


def _spell(value: float, unit: str) -> str:
    if not unit.isalpha() and "/" not in unit:  # A prefix suits neither a ratio nor a power.
        return f"{value:,.10g} {unit}".rstrip()
    return units.spell(value, unit).replace(" u", " \N{MICRO SIGN}")


def _span(values: Iterable[float], unit: str = "") -> str:
    """Such as "2 mV", or "2 mV to 1 V"."""
    ends = sorted({min(values := list(values)), max(values)})
    return " to ".join(dict.fromkeys(_spell(end, unit) for end in ends))


def _counted(counts: list[int], noun: str) -> str:
    return f"{_span(counts)} {noun}{'s' if max(counts) > 1 else ''}"


def spelt(value: Any) -> str:
    """Plain data as text."""
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {spelt(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(spelt, value))
    return f"{value:.8g}" if isinstance(value, float) else str(value)
