"""Measure how a circuit's readout splits into input capacity and innovation capacity."""

import importlib
from typing import TYPE_CHECKING, Any

from innocap.errors import InnocapError

if TYPE_CHECKING:
    from innocap.analysis.scores import score
    from innocap.api import analyze, compare, run, task_capacities
    from innocap.capacity.crossed import crossed_split
    from innocap.capacity.sectors import innovation_sectors
    from innocap.capacity.split import estimate
    from innocap.importers import import_recordings, read_recording
    from innocap.signals.demodulation import demodulate
    from innocap.store import open_run, pack

__all__ = [
    "InnocapError",
    "analyze",
    "compare",
    "crossed_split",
    "demodulate",
    "estimate",
    "import_recordings",
    "innovation_sectors",
    "open_run",
    "pack",
    "read_recording",
    "run",
    "score",
    "task_capacities",
]

# Names load on first use, so that the command line starts without NumPy.
_HOMES = {
    "analyze": "api",
    "compare": "api",
    "crossed_split": "capacity.crossed",
    "demodulate": "signals.demodulation",
    "estimate": "capacity.split",
    "import_recordings": "importers",
    "innovation_sectors": "capacity.sectors",
    "open_run": "store",
    "pack": "store",
    "read_recording": "importers",
    "run": "api",
    "score": "analysis.scores",
    "task_capacities": "api",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("innocap")
    if name not in _HOMES:
        raise AttributeError(f"module 'innocap' has no attribute {name!r}")
    return getattr(importlib.import_module(f"innocap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
