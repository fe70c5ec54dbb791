"""The public functions that join several layers, or that show their progress."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from innocap import config
from innocap.bench import Bench, load_bench
from innocap.config.files import keys, suggest
from innocap.errors import InputError
from innocap.progress import progress as shown
from innocap.protocol import Protocol, load_protocol

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from innocap.acquisition.operator import Operator
    from innocap.analysis.comparison import Comparison
    from innocap.analysis.result import PointResult
    from innocap.capacity.tasks import TaskCapacities
    from innocap.report import Results
    from innocap.store import Point, Run

Source: TypeAlias = str | PathLike[str]


def load(
    protocol: Protocol | Source, bench: Bench | Source, overrides: Mapping[str, Any] | None = None
) -> tuple[Protocol, Bench]:
    """Both settings, with each override applied to the one that has its key."""
    _require_type("protocol", protocol, Protocol | str | PathLike, "a file, a name or a Protocol")
    _require_type("bench", bench, Bench | str | PathLike, "a file, a name or a Bench")
    _require_type("overrides", overrides, Mapping | None, "a dict of keys and their values")
    changes = config.flatten(overrides or {})
    own = {key: v for key, v in changes.items() if key.split(".")[0] in Protocol.model_fields}
    rest = {key: value for key, value in changes.items() if key not in own}
    for key in rest:
        if key.split(".")[0] not in Bench.model_fields:
            raise InputError(suggest(key, keys(Protocol) + keys(Bench)))
    # Setting a knob ends its sweep, as setting any swept key does.
    unswept = {f"sweep.{key}": None for key in rest if key.startswith("circuit.")}
    if isinstance(protocol, Protocol):
        protocol = protocol.changed(unswept | own)
    else:
        protocol = load_protocol(protocol, unswept | own)
    return protocol, bench.changed(rest) if isinstance(bench, Bench) else load_bench(bench, rest)


def run(
    protocol: Protocol | Source,
    bench: Bench | Source,
    *,
    out: Source,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    operator: "Operator | None" = None,
) -> "Results":
    """Measure a protocol on a bench, store the trials at `out`, and analyse them.

    `protocol` and `bench` are TOML paths, shipped names or loaded settings, and `overrides`
    replaces their keys, as in {"noise.temperature": 0.1}. Progress goes to the terminal, or to an
    `operator`.
    """
    from innocap.acquisition.measurement import measure

    _require_type("out", out, str | PathLike, "the path of a new folder")
    files = load(protocol, bench, overrides)
    return analyze(measure(*files, Path(out), resume, operator))


def analyze(
    run: "Run | Point | Source | Sequence[Run | Point | Source] | ArrayLike",
    u: "ArrayLike | None" = None,
    *,
    tasks: Mapping[int, int] | str | bool | None = None,
    scores: Sequence[str] | str | None = None,
    cutoff: float | str | None = None,
    taps: int | None = None,
    channels: Sequence[str] | str | None = None,
    inputs: Iterable[int] | str | None = None,
    trials: Iterable[int] | str | None = None,
    symbol_time: float | str | None = None,
    trim: bool = False,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> "Results":
    """The split, task capacities and findings of each point of stored runs, or of arrays.

    `run` is a stored run, a list of them, or readouts as `estimate` takes them. Arrays may come
    with their input `u`, as for `task_capacities`, and with the `symbol_time` of a step in seconds,
    which lets mains hum be found. A run is read as far as it has come, in bounded memory.

    `tasks` maps each degree to its largest delay. By default they are picked from the data, and
    False leaves them out. `scores` names benchmark tasks, such as ["narma10"], as `score` does.
    Another `cutoff` (Hz) or `taps` derives the readout again from the raw codes.
    `channels` are names; `inputs` and `trials` are numbers from 0, or text such as
    "0,2,5-7". `trim` leaves out the steps that any trial lacks. `scheduler` is the address of a
    Dask cluster whose workers can read the run. A long job shows its progress on standard error,
    or gives the fraction done to `progress`.
    """
    from innocap.analysis import selection
    from innocap.analysis.runs import analyze_runs, wanted_of
    from innocap.report import Results

    _require_type("scheduler", scheduler, str | None, "an address such as tcp://127.0.0.1:8786")
    _require_type("progress", progress, Callable | None, "a function of the fraction done")
    asked = {
        "cutoff": cutoff,
        "taps": taps,
        "channels": channels,
        "inputs": inputs,
        "trials": trials,
        "symbol_time": symbol_time,
        "trim": trim,
    }
    runs = selection.open_trials(run, u, config.validate(selection.Selection, asked, "analyze"))
    with nullcontext(progress) if progress else shown("analysing") as report:
        return Results(list(runs), analyze_runs(runs, wanted_of(tasks, scores), scheduler, report))


def compare(
    a: "PointResult | Results | Point | Run | Source | ArrayLike",
    b: "PointResult | Results | Point | Run | Source | ArrayLike",
    u: "ArrayLike | None" = None,
    *,
    u_b: "ArrayLike | None" = None,
    tasks: Mapping[int, int] | str | bool | None = None,
    scores: Sequence[str] | str | None = None,
    progress: Callable[[float], None] | None = None,
) -> "Comparison":
    """b less a: in C_ip, by degree and in scores, with 95 % intervals.

    Each is a point of some results or of an opened run, a run of one point, or readouts as
    `estimate` takes them. Arrays may come with their input `u`, and with `u_b` if b had another.
    Inputs and noise that the two share are found from the data, and narrow the intervals.
    `tasks`, `scores` and `progress` are as for `analyze`. Both are counted on one list of tasks.
    """
    from innocap.analysis.operands import compare_sources
    from innocap.analysis.runs import wanted_of
    from innocap.report import Results

    _require_type("progress", progress, Callable | None, "a function of the fraction done")
    first, second = (each.points if isinstance(each, Results) else each for each in (a, b))
    with nullcontext(progress) if progress else shown("comparing") as report:
        return compare_sources(first, second, u, u_b, wanted_of(tasks, scores), report)


def task_capacities(
    x: "ArrayLike",
    u: "ArrayLike",
    tasks: Mapping[int, int] | str | None = None,
    *,
    trim: bool = False,
    progress: Callable[[float], None] | None = None,
) -> "TaskCapacities":
    """The capacity of the readout for polynomials of the delayed input (eq. 7).

    x is (steps, features), (trials, steps, features) or (inputs, trials, steps, features).
    u is (steps,) or (steps, channels), with a leading inputs axis when x has one. `tasks` maps
    each degree to its largest delay, as in {1: 100, 2: 30}; left out, it is picked from the data.
    `trim` leaves out the steps that any trial lacks. A long job shows its progress on standard
    error, or gives the fraction done to `progress`.
    """
    from innocap.capacity.tasks import task_capacities

    with shown("scoring tasks") as report:
        return task_capacities(x, u, tasks, trim=trim, progress=progress or report)


def _require_type(name: str, value: object, types: Any, meaning: str) -> None:
    if not isinstance(value, types):
        raise InputError(f"{name} is of type {type(value).__name__}, and it must be {meaning}")
