"""A run on disk: plain zarr v3, with a commit record that readers alone trust."""

from innocap.store.following import Follower
from innocap.store.packing import pack
from innocap.store.paths import without_paths
from innocap.store.reader import (
    Header,
    Kind,
    Point,
    ReadoutSet,
    Record,
    Resumption,
    Run,
    Sampling,
    holds_run,
    open_run,
)
from innocap.store.verification import Damage, verify
from innocap.store.writer import Row, RunWriter, require_empty, require_space

__all__ = [
    "Damage",
    "Follower",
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
    "pack",
    "require_empty",
    "require_space",
    "verify",
    "without_paths",
]
