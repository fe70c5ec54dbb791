"""The HTML page, with its provenance and methods, and the summary that a notebook shows."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup, escape

from innocap import config
from innocap.analysis.findings import Finding
from innocap.analysis.result import PointResult
from innocap.analysis.sweep import heading, place, swept
from innocap.analysis.trials import Origin
from innocap.bench import Bench
from innocap.capacity.intervals import quote
from innocap.capacity.tasks import TaskCapacities
from innocap.config import units
from innocap.protocol import Protocol
from innocap.report import tables
from innocap.store import Resumption

if TYPE_CHECKING:
    from innocap.report.canvas import Sheet

LISTED = 12
"""Files, channels or swept values that are named before the rest are counted."""
_LAWS = {
    "uniform": "drawn uniformly between \N{PLUS-MINUS SIGN}{}",
    "gaussian": "drawn from a Gaussian law of {} rms",
    "binary": "of \N{PLUS-MINUS SIGN}{} with equal chance",
}


def render(
    template: str, runs: Sequence[Origin], numbers: Mapping[PointResult, int], **values: object
) -> str:
    """A template filled with the points, which `numbers` gives along with the number of each."""
    points, names = list(numbers), tables.run_names(runs)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("innocap.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        embedded=_embedded,
        place=lambda point: ", ".join(filter(None, [names[point.origin], place(point.coords)])),
        sentence=_sentence,
        quote=quote,
        typeset=_typeset,
    )
    keys = swept(points)[::-1]
    rows = {p: {"point": str(numbers[p])} | _row(p, names[p.origin], keys) for p in points}
    return environment.get_template(template).render(
        title=", ".join(run.name for run in runs),
        points=points,
        numbers=numbers,
        rows=rows,
        headings=tables.headings(list(rows.values())),
        unfinished=tables.unfinished(runs),
        findings=_findings(points),
        notes=dict.fromkeys(note for point in points for note in point.notes),
        provenance=provenance,
        settings=settings,
        methods=methods,
        **values,
    )


def _row(point: PointResult, run: str, keys: list[str]) -> tables.Cells:
    cells = {"run": run} if run else {}
    cells |= {heading(key): units.brief(point.coords[key]) for key in keys if key in point.coords}
    cells |= tables.split_cells(point)
    if point.tasks:
        cells["all tasks"] = quote(point.tasks.total, point.tasks.total_interval).split()[0]
    return cells


def _findings(points: Sequence[PointResult]) -> dict[str, list[tuple[PointResult, Finding]]]:
    """By code, the largest first."""
    found = defaultdict(list)
    for point in points:
        for finding in point.findings:
            found[finding.code].append((point, finding))
    return {code: sorted(each, key=lambda pair: -pair[1].size) for code, each in found.items()}


def _sentence(message: str) -> str:
    """A message as a sentence. A first word that is a name, such as ch2, keeps its case."""
    return re.sub(r"^[a-z]+ ", lambda word: word[0].capitalize(), message).rstrip(".") + "."


def _typeset(text: str) -> Markup:
    """The text, escaped, with the capacities' names set as symbols."""
    return Markup(re.sub(r"\bC_(ip?)\b", r"<i>C</i><sub>\1</sub>", str(escape(text))))


def _embedded(figure: "Sheet") -> str:
    """As an image, an SVG can run no script, and its ids cannot collide with another's."""
    return "data:image/svg+xml;base64," + base64.b64encode(figure.svg().encode()).decode()


def provenance(run: Origin, point: PointResult) -> dict[str, str]:
    header = run.header
    rows = {
        "Run": str(run),
        "Recorded": " to ".join(dict.fromkeys(map(_clock, run.recorded))),
        "Trials": f"{run.committed:,} of {header.planned:,} planned",
        **{name.capitalize(): _text(value) for name, value in header.instruments.items()},
        "Resumed": "; ".join(map(_sitting, run.resumptions)),
        "Imported from": _listed(header.source.get("files", ())),
        "Import options": _text(header.source.get("options", {})),
        "Reference channel": header.reference or "",
        "Features": _listed(point.features),
        "Selected for analysis": _text(run.selection),
        "Stored with": _text(run.software),
        "Analysed with": f"innocap {version('innocap')}",
    }
    return {name: value for name, value in rows.items() if value}


def settings(point: PointResult) -> dict[str, dict[str, str]]:
    """The protocol, the bench and what the instruments read back, each by dotted key."""
    tables = {
        "Protocol": point.origin.header.protocol,
        "Bench": point.origin.header.bench,
        "Settings as read back": point.settings,
    }
    return {
        title: {k: _text(v) for k, v in config.flatten(table).items() if v not in (None, "")}
        for title, table in tables.items()
        if table
    }


def methods(run: Origin, points: list[PointResult]) -> str:
    sentences: list[str] = []
    if run.kind == "measured":
        protocol = Protocol.model_validate(run.header.protocol)
        sentences += _acquisition(points, protocol, Bench.model_validate(run.header.bench))
    sentences += _estimation(points)
    if run.selection:
        sentences.append(f"The analysis was restricted or re-read with {_text(run.selection)}.")
    return " ".join([*sentences, f"The analysis used innocap {version('innocap')}."])


def _acquisition(points: list[PointResult], protocol: Protocol, bench: Bench) -> Iterable[str]:
    samplings = [point.sampling for point in points]
    own = [protocol.at(point.coords) for point in points]
    kinds = {"rlc": "series RLC circuit", "duffing": "Duffing circuit"}
    circuit = kinds.get(
        bench.circuit.kind.removesuffix("-parts") if bench.circuit else "", "circuit"
    )
    amplitude = _span([each.drive.amplitude for each in own], "V")
    laws = " or ".join(dict.fromkeys(_LAWS[each.drive.law] for each in own))
    law = "read from a file and scaled by {}" if protocol.drive.file else laws
    carriers = [each.carrier for each in samplings if each.carrier]
    carrier = f" on a {_span(carriers, 'Hz')} carrier" if carriers else ""
    held = _span([each.symbol_time or 0 for each in samplings], "s")
    washout = _span(each.washout for each in own)
    yield (
        f"{'A simulated' if bench.simulation else 'The'} {circuit} was driven with symbols "
        f"{law.replace('{}', amplitude)}, each held for {held}"
        f"{carrier}; the first {washout} of every trial were discarded."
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
    for key in swept(points):
        values = sorted({point.coords[key] for point in points})
        yield f"The values of {heading(key)} were {_listed(map(units.brief, values))}."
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
            "The noise covariance N was estimated from the residuals about the trial mean, and the "
            "signal covariance S from that mean, less the share N/K of the noise that K trials "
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


def _tasks(tasks: list[TaskCapacities]) -> str:
    degree = max(max(each.tasks) for each in tasks)
    delay = max(max(each.tasks.values()) for each in tasks)
    whitened = "" if all(each.independent for each in tasks) else " by projection and whitening"
    return (
        f"Task capacities are those of polynomials in past inputs, made orthonormal{whitened}, of "
        f"degree up to {degree} and delay up to {delay:,} steps, corrected for chance correlation."
    )


def _spell(value: float, unit: str) -> str:
    return units.spell(value, unit).replace(" u", " \N{MICRO SIGN}")


def _span(values: Iterable[float], unit: str = "") -> str:
    """Such as "2 mV", or "2 mV to 1 V"."""
    ends = sorted({min(values := list(values)), max(values)})
    spelt = (_spell(end, unit) if unit else f"{end:,.10g}" for end in ends)
    return " to ".join(dict.fromkeys(spelt))


def _counted(counts: list[int], noun: str) -> str:
    return f"{_span(counts)} {noun}{'s' if max(counts) > 1 else ''}"


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - LISTED - 1:,} more up to {names[-1]}" if names[LISTED + 2 :] else ""
    return ", ".join(names[:LISTED] if more else names) + more


def _sitting(resumed: Resumption) -> str:
    changes = _text(resumed.instruments | resumed.changes)
    return f"{_clock(resumed.time)}, after {resumed.committed:,} trials ({changes})"


def _clock(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_text(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return f"{value:.8g}" if isinstance(value, float) else str(value)
