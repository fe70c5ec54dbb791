"""What a stored run must share with the one that goes on with it."""

import re
import zlib
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate
from typing import Any

from innocap import config
from innocap.acquisition.plan import Plan
from innocap.acquisition.schedule import begun
from innocap.acquisition.stimulus import draw_checksums
from innocap.bench import Bench
from innocap.errors import StoreError
from innocap.protocol import Protocol
from innocap.signals.fir import Array
from innocap.store import Header, Run

_MAY_CHANGE = {
    "protocol's notes",
    "bench's notes",
    "bench's timeout",
    "bench's generator.address",
    "bench's digitiser.address",
    "bench's digitiser.trigger",
    "bench's limits.voltage",
    "bench's limits.current",
    "bench's network.load_resistance",
    "bench's network.buffered",
    "bench's simulation.real_time",
}
"""Settings on which no stored number depends."""
_ALSO_MAY_CHANGE = re.compile(
    r"bench's knobs\..+\.(address|bounds|rate|tolerance)|protocol's (inputs|stop\..+)"
)
"""The same of knobs, and those that only say how many inputs there are."""
_FILE = "protocol's drive.file"
_FIRST_RELEASE_DRAWS = {"symbol_draws": 4027547187, "noise_draws": 3254487224}
"""Release 0.1.0 stored no `draw_checksums`. These are those of every NumPy that it ran on."""


def allowed_changes(run: Run, header: Header, from_file: Array | None) -> dict[str, Any]:
    """The settings that differ from the run's. Any that would land in C_i is refused.

    `drive.file` may have grown by more inputs.
    """
    if not run.header.protocol or not run.header.bench:
        raise StoreError(f"{run.path} holds imported data, so there is no run to resume")
    then, now = _settings(run.header), _settings(header)
    changed = [key for key in then | now if then.get(key) != now.get(key)]
    inputs: Iterable[Array] = () if from_file is None else from_file
    checksums = accumulate(inputs, lambda crc, u: zlib.crc32(u.tobytes(), crc), initial=0)
    allowed = _MAY_CHANGE | ({_FILE} if then[_FILE] in checksums else set())
    refused = [
        f"the {key} was {then.get(key)!r} and is {now.get(key)!r}"
        for key in changed
        if key not in allowed and not _ALSO_MAY_CHANGE.fullmatch(key)
    ]
    if refused:
        raise StoreError(
            f"cannot resume {run.path}: {'; '.join(refused[:4])}. Put it back, or choose another "
            "folder for a new run"
        )
    return {key: now.get(key) for key in changed}


def amendment(run: Run, header: Header) -> dict[str, Any]:
    """The fields of the run's header, with the inputs, the stop rule and the file now in force."""
    then, now = run.header.protocol or {}, header.protocol or {}
    held = min([then["inputs"], *map(begun, run.points)])
    protocol = then | {"inputs": max(now["inputs"], held), "stop": now["stop"]}
    if (checksum := header.source.get("symbols_crc32")) == run.header.source.get("symbols_crc32"):
        return {"protocol": protocol}
    protocol["drive"] = then["drive"] | {"file": now["drive"]["file"]}
    return {"protocol": protocol, "source": run.header.source | {"symbols_crc32": checksum}}


def _settings(header: Header) -> dict[str, Any]:
    protocol = Protocol.model_validate(header.protocol).model_dump(mode="json")
    bench = Bench.model_validate(header.bench).model_dump(mode="json")
    return {
        **config.flatten(protocol, "protocol's "),
        **config.flatten(bench, "bench's "),
        # The file is known by its contents, so that it may be named from another folder.
        _FILE: header.source.get("symbols_crc32"),
        "protocol's sweep order": list(protocol["sweep"]),
    }


def require_same_draws(run: Run, protocol: Protocol) -> None:
    """Refuse to draw again, with a NumPy that draws otherwise, what was played and is not held."""
    then, now = _FIRST_RELEASE_DRAWS | run.header.source, draw_checksums()
    symbols_lost = not protocol.drive.file and any(
        not point.has("symbols", point.records[row].input)
        for point in run.points
        for row in point.rows("trial")
    )
    crossed = protocol.noise.records or "noise.records" in protocol.sweep
    for key, needed, what in [
        ("noise_draws", crossed and run.committed, "its noise records"),
        ("symbol_draws", symbols_lost, "its damaged symbols"),
    ]:
        if needed and then[key] != now[key]:
            raise StoreError(
                f"cannot resume {run.path}: this NumPy draws other random numbers, so {what} "
                f"cannot be drawn again; install numpy=={run.software['numpy']} to finish it"
            )


def replaying(plans: list[Plan], run: Run) -> list[Plan]:
    """The plans, playing the symbols that the run holds wherever it holds them."""
    drawn_washout = "symbol_draws" not in run.header.source
    stimuli = [replace(plan.stimulus, drawn_washout=drawn_washout) for plan in plans]
    for point in run.points:
        stimuli[point.index] = replace(stimuli[point.index], stored=point.symbols)
    return [replace(plan, stimulus=own) for plan, own in zip(plans, stimuli, strict=True)]
