"""The HTML page with its provenance, and the summary that a notebook shows."""

import base64
import re
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import jinja2
from markupsafe import Markup, escape

from innocap import config
from innocap.analysis.result import PointResult
from innocap.analysis.trials import Origin
from innocap.capacity.intervals import quote
from innocap.report.markup import CAPACITY
from innocap.report.methods import methods, spelt
from innocap.report.svg import svg
from innocap.report.tables import Summary, listed
from innocap.store import Resumption, without_paths


def templates(*packages: str) -> jinja2.Environment:
    """Those of these packages and of the report, with the filters that all pages share."""
    loaders = [jinja2.PackageLoader(package) for package in (*packages, "innocap.report")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        dotted=_dotted,
        embedded=_embedded,
        sentence=_sentence,
        quote=quote,
        svg=svg,
        typeset=_typeset,
        without_paths=without_paths,
    )
    return environment


def render(template: str, summary: Summary, **values: object) -> str:
    environment = templates()
    environment.filters["place"] = summary.place
    by_run = defaultdict(list)
    for point in summary.points:
        by_run[point.origin].append(point)
    return environment.get_template(template).render(
        summary=summary,
        title=listed(summary.names.values()),
        points=summary.points,
        by_run=by_run,
        provenance=provenance,
        methods=methods,
        **values,
    )


def _sentence(message: str) -> str:
    """A message as a sentence. A first word that is a name, such as ch2, keeps its case."""
    return re.sub(r"^[a-z]+ ", lambda word: word[0].capitalize(), message).rstrip(".") + "."


def _typeset(text: str) -> Markup:
    """The text, escaped, with the capacities' names set as symbols."""
    return Markup(CAPACITY.sub(r"<i>C</i><sub>\1</sub>", str(escape(text))))


def _embedded(drawing: str) -> str:
    """As an image, an SVG can run no script, and a reader can save it."""
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.encode()).decode()


def provenance(run: Origin, point: PointResult) -> dict[str, str]:
    header = run.header
    instruments, source = without_paths([header.instruments, header.source])
    rows = {
        "Recorded": " to ".join(dict.fromkeys(map(_clock, run.recorded))),
        "Trials": f"{run.committed:,} of {header.planned:,} planned",
        **{name.capitalize(): spelt(value) for name, value in instruments.items()},
        "Resumed": "; ".join(map(_sitting, run.resumptions)),
        "Imported from": listed(source.get("files", ())),
        "Import options": spelt(source.get("options", {})),
        "Reference channel": header.reference or "",
        "Features": listed(point.features),
        "Selected for analysis": spelt(run.selection),
        "Stored with": spelt(run.software),
        "Analysed with": f"innocap {version('innocap')}",
    }
    return {name: value for name, value in rows.items() if value}


def _dotted(table: dict[str, Any]) -> dict[str, str]:
    """Settings as text, by dotted key."""
    flat = config.flatten(without_paths(table))
    return {key: spelt(value) for key, value in flat.items() if value not in (None, "", {})}


def _sitting(resumed: Resumption) -> str:
    changes = spelt(without_paths(resumed.instruments | resumed.changes))
    return f"{_clock(resumed.time)}, after {resumed.committed:,} trials ({changes})"


def _clock(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")
