"""The bench: what is on the table, and the small interface that its instruments offer."""

from innocap.bench.connection import connect, served
from innocap.bench.file import Bench, load_bench
from innocap.bench.rig import Capture, Cost, Knob, Limits, Request, Rig, Settings

__all__ = [
    "Bench",
    "Capture",
    "Cost",
    "Knob",
    "Limits",
    "Request",
    "Rig",
    "Settings",
    "connect",
    "load_bench",
    "served",
]
