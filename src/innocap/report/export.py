"""Results as JSON, CSV or xarray, and every file but the page."""

import csv
import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from innocap import disk
from innocap.analysis.best import best, measures
from innocap.analysis.result import BREAKDOWNS, FIELDS, PointResult
from innocap.analysis.sweep import run_paths, settings_apart
from innocap.capacity.tasks import TaskCapacities, spell_tasks
from innocap.errors import InputError, option
from innocap.report import markup
from innocap.report.tables import Summary
from innocap.store import without_paths

if TYPE_CHECKING:
    import xarray as xr

SUFFIXES = (".csv", ".json", ".nc", ".tex", ".md")


def to_dict(summary: Summary) -> dict[str, Any]:
    paths, apart = run_paths(summary.runs), settings_apart(summary.points)
    points = [{"run": paths[p.origin], **_point(p), "label": apart[p]} for p in summary.points]
    verdicts = {name: best(summary.points, name).to_dict() for name in measures(summary.points)}
    described = [
        {
            "path": run.path and paths[run],
            "planned": run.header.planned,
            "committed": run.committed,
            "selection": run.selection,
        }
        for run in summary.runs
    ]
    return dict(_plain({"points": points, "runs": described, "best": verdicts}))


def to_rows(points: Sequence[PointResult]) -> list[dict[str, Any]]:
    """A flat row for each point. Columns that no point fills are left out."""
    paths, apart = run_paths(point.origin for point in points), settings_apart(points)
    # Swept inputs and trials are given as they were asked for.
    rows = [{"run": paths[p.origin], **apart[p], **_row(p), **p.coords} for p in points]
    text = ["findings", "notes"]
    swept = [key for label in apart.values() for key in label]
    filled = [key for row in rows for key, value in row.items() if value is not None]
    columns = dict.fromkeys(["run", "point", *swept, *(key for key in filled if key not in text)])
    return [{key: row.get(key) for key in [*columns, *text]} for row in rows]


def to_xarray(points: Sequence[PointResult]) -> "xr.Dataset":
    import pandas as pd
    import xarray as xr

    if not points:
        return xr.Dataset(coords={"point": np.arange(0)})
    frame = pd.DataFrame(to_rows(points)).drop(columns="point")
    columns = {name: ("point", _array(frame[name].tolist())) for name in frame}
    dataset = xr.Dataset(columns, {"point": np.arange(len(points))})
    splits = [point.split for point in points]
    ends = [split.gamma_interval if split else np.empty((0, 2)) for split in splits]
    ragged = {
        ("gamma", "direction"): [dict(enumerate(s.gamma if s else ())) for s in splits],
        ("gamma_low", "direction"): [dict(enumerate(each[:, 0])) for each in ends],
        ("gamma_high", "direction"): [dict(enumerate(each[:, 1])) for each in ends],
        ("by_degree", "degree"): [p.by_degree for p in points],
        ("by_delay", "delay"): [p.by_delay for p in points],
    }
    for (name, axis), values in ragged.items():
        table = pd.DataFrame(values, dtype=float).sort_index(axis=1)
        if table.size:
            dataset[name] = xr.DataArray(table, dims=("point", axis))
    return dataset.set_coords(["run", *{key for point in points for key in point.coords}])


def _array(values: list[Any]) -> NDArray[Any]:
    """Text or truth that some points lack is text, and empty for them."""
    if any(isinstance(value, str | bool) for value in values) and len(set(map(type, values))) > 1:
        values = ["" if v is None or v != v else str(v) for v in values]
    return np.array(values)


def to_grid(points: Sequence[PointResult]) -> "xr.Dataset":
    """With a dimension for each swept key, and for the run if there are several."""
    dataset = to_xarray(points)
    if not points:
        return dataset
    keys = list(points[0].coords)
    if any(point.coords.keys() != set(keys) for point in points):
        raise InputError("these runs sweep different keys, so they make no grid; leave grid out")
    if len({point.origin for point in points}) > 1:
        keys.insert(0, "run")
    if len(set(zip(*(dataset[key].values for key in keys), strict=True))) < len(points) > 1:
        raise InputError("two points have the same swept values, so there is no grid; leave it out")
    if not keys:
        return dataset.squeeze("point", drop=True)
    if len(keys) == 1:
        return dataset.swap_dims(point=keys[0]).drop_vars("point")
    return dataset.drop_vars("point").set_index(point=keys).unstack("point").transpose(*keys, ...)


def require_format(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot tell a format from {path}; end it in {', '.join(SUFFIXES)}")


def require_page(path: Path) -> None:
    if path.suffix[1:].isalpha() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"a report is a web page, so end {path.name} in .html; a browser can print it to PDF"
        )


def require_new(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file in it, or another")
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} already exists; choose another name, or pass {option('overwrite', True)}"
        )


def write(summary: Summary, path: Path, overwrite: bool) -> None:
    """A file in the format that its suffix names."""
    require_format(path)
    require_new(path, overwrite)
    with disk.draft(path, overwrite=overwrite) as draft:
        match path.suffix.lower():
            case ".json":
                draft.write_text(json.dumps(to_dict(summary)) + "\n", encoding="utf-8")
            case ".nc":
                draft.write_bytes(to_xarray(summary.points).to_netcdf(engine="scipy"))
            case ".tex":
                draft.write_text(markup.latex(summary), encoding="utf-8")
            case ".md":
                draft.write_text(markup.markdown(summary), encoding="utf-8")
            case _:
                _write_csv(_plain(to_rows(summary.points)), draft)


def _write_csv(rows: list[dict[str, Any]], path: Path) -> None:
    lines = [rows[0], *(row.values() for row in rows)] if rows else []
    # The byte order mark is what makes Excel read UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        csv.writer(file).writerows([_inert(cell) for cell in line] for line in lines)


def _point(point: PointResult) -> dict[str, Any]:
    values = [*FIELDS, "gamma"]
    names = [*values, *(f"{name}_interval" for name in values), "by_degree", "by_delay"]
    return {
        "point": point.index,
        "coords": point.coords,
        "knobs": point.knobs,
        "steps": point.sampling.steps,
        "features": point.features,
        **{name: getattr(point, name) for name in names if hasattr(point, name)},
        "tasks": point.tasks and _tasks(point.tasks),
        "scores": {task: without_paths(score.to_dict()) for task, score in point.scores.items()},
        "sectors": point.sectors and asdict(point.sectors) | {"steps": point.sector_steps},
        "crossed": point.crossed and asdict(point.crossed),
        "geometry": point.geometry and point.geometry.summary(),
        "findings": without_paths([asdict(finding) for finding in point.findings]),
        "notes": without_paths(point.notes),
    }


def _tasks(tasks: TaskCapacities) -> dict[str, Any]:
    names = (
        "steps", "independent", "total", "total_interval", "unexplained", "unexplained_interval",
        "nonlinear", "nonlinear_interval", "lower_bound", "by_degree_interval", "by_delay_interval",
    )  # fmt: skip
    return {
        "tasks": spell_tasks(tasks.tasks),
        **{name: getattr(tasks, name) for name in names},
        "linear_memory": tasks.memory() if 1 in tasks.tasks else None,
    }


def _row(point: PointResult) -> dict[str, Any]:
    row: dict[str, Any] = {"point": point.index}
    row |= {f"{key}_read": value for key, value in point.knobs.items()}

    def put(name: str, value: float | None, interval: tuple[float, float] | None) -> None:
        low, high = interval or (None, None)
        row.update({name: value, f"{name}_low": low, f"{name}_high": high})

    for name in FIELDS:
        put(name, getattr(point, name), getattr(point, f"{name}_interval", None))
    for shares in BREAKDOWNS.values():
        for share in shares(point):
            put(share.name, share.value, share.interval)
    row["findings"] = " ".join(finding.code for finding in point.findings)
    row["notes"] = "; ".join(without_paths(point.notes))
    return row


def _plain(value: Any) -> Any:
    """As strict JSON holds it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    runs = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs else cell
