"""A run on disk: plain zarr v3, with a commit record that readers alone trust."""

from innocap.store.disk import require_space
from innocap.store.model import Header, Kind, ReadoutSet, Record, Resumption, Sampling
from innocap.store.reader import Point, Run, holds_run, open_run
from innocap.store.staging import Row
from innocap.store.verification import Damage, verify
from innocap.store.writer import RunWriter, require_empty

__all__ = [
    "Damage",
    "Header",
    "Kind",
    "Point",
    "ReadoutSet",
    "Record",
    "Resumption",
    "Row",
    "Run",
    "RunWriter",
    "Sampling",
    "holds_run",
    "open_run",
    "require_empty",
    "require_space",
    "verify",
]
