"""The public functions that join several layers, or that show their progress."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from innocap import config
from innocap.bench import Bench, load_bench
from innocap.config.files import keys, suggest
from innocap.errors import InputError
from innocap.progress import progress as shown
from innocap.protocol import Protocol, load_protocol

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from innocap.acquisition.operator import Operator
    from innocap.capacity.tasks import TaskCapacities
    from innocap.report import Results
    from innocap.store import Run

Source = str | PathLike[str]


def load(
    protocol: Source, bench: Source, overrides: Mapping[str, Any] | None = None
) -> tuple[Protocol, Bench]:
    """Both files, with each override applied to the one that has its key."""
    changes = config.flatten(overrides or {})
    own = {key: v for key, v in changes.items() if key.split(".")[0] in Protocol.model_fields}
    rest = {key: value for key, value in changes.items() if key not in own}
    for key in rest:
        if key.split(".")[0] not in Bench.model_fields:
            raise InputError(suggest(key, keys(Protocol) + keys(Bench)))
    # Setting a knob ends its sweep, as setting any swept key does.
    unswept = {f"sweep.{key}": None for key in rest if key.startswith("circuit.")}
    return load_protocol(protocol, unswept | own), load_bench(bench, rest)


def run(
    protocol: Source,
    bench: Source,
    *,
    out: Source,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    operator: "Operator | None" = None,
) -> "Results":
    """Measure a protocol on a bench, store the trials at `out`, and analyse them.

    `protocol` and `bench` are TOML paths or shipped names, and `overrides` replaces their keys,
    as in {"noise.temperature": 0.1}. Progress goes to the terminal, or to an `operator`.
    """
    from innocap.acquisition.measurement import measure

    files = load(protocol, bench, overrides)
    return analyze(measure(*files, Path(out), resume, operator))


def analyze(run: "Run | Source", **options: Any) -> "Results":
    """The split, task capacities and findings of each point of a stored run.

    The options are those of `innocap.analysis.analyze`: tasks, cutoff, taps, channels, inputs,
    trials and scheduler. A long job shows its progress on standard error.
    """
    from innocap import analysis
    from innocap.report import Results

    with shown("analysing") as report:
        options.setdefault("progress", report)
        return Results.of(analysis.analyze(run, **options))


def task_capacities(
    x: "ArrayLike",
    u: "ArrayLike",
    tasks: Mapping[int, int] | str | None = None,
    *,
    progress: Callable[[float], None] | None = None,
) -> "TaskCapacities":
    """The capacity of the readout for polynomials of the delayed input (eq. 7).

    x is (steps, features), (trials, steps, features) or (inputs, trials, steps, features).
    u is (steps,) or (steps, channels), with a leading inputs axis when x has one. `tasks` maps
    each degree to its largest delay, as in {1: 100, 2: 30}; left out, it is picked from the data.
    A long job shows its progress on standard error, or gives the fraction done to `progress`.
    """
    from innocap.capacity.tasks import task_capacities

    with shown("scoring tasks") as report:
        return task_capacities(x, u, tasks, progress=progress or report)
