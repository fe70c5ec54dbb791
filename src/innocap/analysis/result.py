"""The result of one point, and the one list of its fields that every output is made from."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from innocap.analysis.findings import Diagnosis, Finding
from innocap.analysis.scores.result import ESTIMATES, Score
from innocap.analysis.trials import Origin
from innocap.capacity.arrays import Array
from innocap.capacity.crossed import CrossedSplit
from innocap.capacity.geometry import Geometry
from innocap.capacity.intervals import Interval
from innocap.capacity.pairing import Fingerprint
from innocap.capacity.sectors import Sectors
from innocap.capacity.split import Split
from innocap.capacity.tasks import TaskCapacities
from innocap.store import Sampling

if TYPE_CHECKING:
    from innocap.theory import LinearModel

ALWAYS_SHOWN = 3
"""A higher degree is shown only if it holds capacity."""
HEADINGS = {
    "degree_1": "linear",
    "degree_2": "quadratic",
    "degree_3": "cubic",
    "sector_noise": "remembered",
    "sector_mixed": "remembered x input",
    "crossed_input": "input alone",
    "crossed_noise": "noise alone",
    "crossed_mixed": "input x noise",
}
"""Of shares, by their names in files. In a heading, noise is only ever the injected noise."""


@dataclass(frozen=True)
class Column:
    """How the terminal and the page show a field. Files hold every field, by its name."""

    heading: str = ""
    """With none, the field is in files only."""
    form: str | None = None
    """The format of a value that has no interval. By default it has the digits of C_ip."""
    when: Callable[["PointResult"], bool] = lambda point: True

    def field(self) -> Any:
        return field(default=None, metadata={"column": self})


def _floor_matters(point: "PointResult") -> bool:
    if point.split is None or point.c_ip_without_floor is None:
        return False
    gain = abs(point.c_ip_without_floor - point.split.c_ip)
    return point.resolved_rank != point.rank or gain > point.split.half_width / 2


def _floor_shows(point: "PointResult") -> bool:
    return point.split is not None and (point.floor_c_i or 0) > point.split.half_width / 10


def _carrier_is_swept(point: "PointResult") -> bool:
    return "drive.carrier" in point.coords


def _drifts(point: "PointResult") -> bool:
    return point.c_i_drift_free != point.c_i and any(f.code == "drift" for f in point.findings)


@dataclass(frozen=True)
class Cloud:
    """A few trials of one input, in the two liveliest features, or I and Q of the liveliest tap."""

    columns: list[int]
    iq: bool
    head: Array
    """(trials, steps, columns): the first steps."""
    residuals: Array
    """(values, columns): what differs from the trial mean, from all over the trials."""


@dataclass(eq=False, repr=False, kw_only=True)
class PointResult:
    """One point. A part that its data cannot give is None, and `notes` says why.

    A field with a `Column` reaches every output, along with NAME_interval if there is one.
    """

    origin: Origin
    index: int
    coords: dict[str, Any]
    sampling: Sampling
    features: tuple[str, ...]
    taps: int
    cutoff: float | None
    settings: dict[str, Any]
    """The instruments', as read back."""
    fingerprint: Fingerprint
    """By which a comparison finds the inputs that another point shares."""

    temperature: float | None = Column().field()
    """The protocol's T."""
    measured_temperature: float | None = Column("T measured", ".4g").field()
    """T as it reached the circuit, when `innocap tune` has measured the noise gain."""
    symbol_time: float | None = Column("symbol time (s)", ".6g", _carrier_is_swept).field()
    """As it was played."""
    inputs: int = Column().field()
    trials: int = Column().field()
    """Of each input; of the fullest, if they differ."""
    total_trials: int = Column().field()
    rank: int | None = Column("rank", "d").field()
    c_ip: float | None = Column("input capacity C_ip").field()
    c_ip_interval: Interval | None = None
    theory_c_ip: float | None = Column("closed form").field()
    """C_ip of `model`."""
    c_ip_without_floor: float | None = Column("C_ip without floor", when=_floor_matters).field()
    """What a noiseless digitiser would read, in the directions that rise above the floor."""
    c_ip_without_floor_interval: Interval | None = None
    resolved_rank: int | None = Column("resolved rank", "d", _floor_matters).field()
    """The number of those directions."""
    c_i: float | None = Column("innovation capacity C_i").field()
    c_i_interval: Interval | None = None
    floor_c_i: float | None = Column("C_i from floor", when=_floor_shows).field()
    """Tr(F Sigma^+): the part of C_i that the floor explains."""
    c_i_drift_free: float | None = Column("C_i less drift", when=_drifts).field()
    """C_i, had the repeats of each input not drifted."""
    c_i_drift_free_interval: Interval | None = None
    steps_needed: int | None = Column().field()
    """Over all inputs, if the readout is too slow for the steps that there are."""

    split: Split | None = None
    floor: Array | None = None
    """F, (features, features): the floor's covariance, under drive if lead-in records show it."""
    silent_floor: Array | None = None
    """That of the silent record."""
    model: "LinearModel | None" = None
    """The closed form with the measured floor, when the bench describes a linear circuit."""
    tasks: TaskCapacities | None = None
    scores: dict[str, Score] = field(default_factory=dict)
    """By the name of the task."""
    sectors: Sectors | None = None
    sector_steps: int | None = None
    """Steps of single trials that the sectors were fitted on."""
    crossed: CrossedSplit | None = None
    geometry: Geometry | None = None
    cloud: Cloud | None = None
    diagnosis: Diagnosis | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def knobs(self) -> dict[str, float]:
        """What each of the bench file's [knobs] read back, by a key such as "circuit.bias"."""
        tables = (self.origin.header.bench or {}).get("knobs", {})
        read = self.settings.get("knobs", {})
        return {key: value for key, value in read.items() if key.partition(".")[2] in tables}

    @property
    def gamma(self) -> Array | None:
        return self.split.gamma if self.split else None

    @property
    def gamma_interval(self) -> Array | None:
        return self.split.gamma_interval if self.split else None

    @property
    def by_degree(self) -> dict[int, float]:
        return self.tasks.by_degree if self.tasks else {}

    @property
    def by_delay(self) -> dict[int, float]:
        return self.tasks.by_delay if self.tasks else {}

    def __repr__(self) -> str:
        codes = [finding.code for finding in self.findings]
        return f"PointResult({self.index}, {self.coords}, {self.split}, findings {codes})"


FIELDS: dict[str, Column] = {
    each.name: each.metadata["column"] for each in fields(PointResult) if each.metadata
}


@dataclass(frozen=True)
class Share:
    """One part of a capacity: a degree, a sector or a part of the crossed design."""

    name: str
    """Its column in a file."""
    heading: str
    value: float
    interval: Interval
    shown: bool = True
    """False if it is for files only."""


def task_shares(point: PointResult) -> list[Share]:
    if not (tasks := point.tasks):
        return []
    shares = [Share("task_total", "task total", tasks.total, tasks.total_interval)]
    for g, interval in tasks.by_degree_interval.items():
        shown = g <= ALWAYS_SHOWN or interval[0] > 0
        heading = HEADINGS.get(f"degree_{g}", f"degree {g}")
        shares.append(Share(f"degree_{g}", heading, tasks.by_degree[g], interval, shown))
    if max(tasks.tasks) > 1:
        nonlinear = Share("nonlinear", "nonlinear", tasks.nonlinear, tasks.nonlinear_interval)
        shares.insert(2 if 1 in tasks.tasks else 1, nonlinear)
    if tasks.unexplained is not None and tasks.unexplained_interval:
        shares.append(
            Share("unexplained", "unexplained", tasks.unexplained, tasks.unexplained_interval)
        )
    return shares


def score_shares(point: PointResult) -> list[Share]:
    """For files. The NMSE has the name of its task, as in narma10 and narma10_baseline."""
    return [
        Share(f"{task}_{name}".removesuffix("_nmse"), heading, value, interval, shown=False)
        for task, score in point.scores.items()
        for name, heading in ESTIMATES.items()
        for value, interval in [(getattr(score, name), getattr(score, f"{name}_interval"))]
        if value is not None
    ]


def sector_shares(point: PointResult) -> list[Share]:
    return _shares("sector", point.sectors)


def crossed_shares(point: PointResult) -> list[Share]:
    return _shares("crossed", point.crossed)


def _shares(prefix: str, parts: Sectors | CrossedSplit | None) -> list[Share]:
    intervals = parts.intervals.items() if parts else ()
    named = [(f"{prefix}_{part}", part, ends) for part, ends in intervals]
    return [Share(name, HEADINGS.get(name, p), getattr(parts, p), ends) for name, p, ends in named]


BREAKDOWNS = {
    "C_ip by the degree of the task": task_shares,
    "Scores": score_shares,
    "C_i by what past innovation explains": sector_shares,
    "The rank by the crossed design": crossed_shares,
}
"""The shares that a point may have, by the title of their table."""
