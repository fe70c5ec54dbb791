"""Results, which show themselves as text, figures, a page or data.

Matplotlib, Jinja, pandas and xarray load only when one of them is asked for.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from innocap import disk
from innocap.analysis.result import PointResult
from innocap.analysis.trials import Origin
from innocap.errors import InputError
from innocap.report import export, tables

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from innocap.report.canvas import Plot


@dataclass(eq=False, repr=False)
class Results:
    """What `innocap.run` and `innocap.analyze` give. They need their store no longer."""

    runs: list[Origin]
    points: list[PointResult]
    """Those that hold a trial, run by run, in the order of the sweep."""

    def __repr__(self) -> str:
        return tables.text(self.runs, self.points)

    def _repr_html_(self) -> str:
        from innocap.report.page import render

        return render("notebook.html", self.runs, self._numbers())

    def to_dict(self) -> dict[str, Any]:
        """What `innocap analyze --json` prints: plain values, with None for any that is missing."""
        return export.to_dict(self.runs, self.points)

    def to_dataframe(self) -> "pd.DataFrame":
        """A row per point, with the columns of `innocap analyze --out FILE.csv`."""
        import pandas as pd

        return pd.DataFrame(export.to_rows(self.points))

    def to_xarray(self, *, grid: bool = False) -> "xr.Dataset":
        """Results along the dimension `point`, with the swept values as its coordinates.

        With `grid`, each swept key is a dimension instead, and a point not yet taken is NaN.
        """
        return export.to_grid(self.points) if grid else export.to_xarray(self.points)

    def export(self, path: str | PathLike[str]) -> None:
        """Write a new .csv, .json or .nc file, as `innocap analyze --out` does."""
        export.write(self.runs, self.points, _path(path))

    def plots(self, point: int | None = None) -> list[str]:
        """The names that `plot` has data for, in the order of the report."""
        return [name for name, plot in self._plots(self._featured(point)) if plot]

    def plot(self, name: str | None = None, *, point: int | None = None) -> "Figure":
        """A figure of the report, by default the first. Save it with `.savefig("name.pdf")`.

        Figures of a single point show the one numbered `point`. By default that is the point
        with most findings, or else the one whose rank is split most evenly.
        """
        known: list[str | None] = [None]
        for key, plot in self._plots(self._featured(point)):
            if plot and name in (key, None):
                return plot.figure()
            known.append(key)
        cause = "this run has no data for" if name in known else "there is no"
        choices = ", ".join(self.plots(point)) or "none"
        raise InputError(f"{cause} figure {name!r}; the figures that it has are: {choices}")

    def write_report(
        self, path: str | PathLike[str], *, point: int | None = None, overwrite: bool = False
    ) -> Path:
        """Write one HTML page that needs no other file and no network."""
        from innocap.report import point_figures
        from innocap.report.page import render

        path = _path(path)
        require_new(path, overwrite)
        featured = self._featured(point)
        text = render(
            "page.html",
            self.runs,
            self._numbers(),
            point=featured,
            plots={name: plot for name, plot in self._plots(featured) if plot},
            of_points=point_figures.FIGURES,
        )
        with disk.draft(path, overwrite=overwrite) as draft:
            # File names in the provenance may hold bytes that are not text.
            draft.write_text(text, encoding="utf-8", errors="replace")
        return path

    def _plots(self, point: PointResult) -> Iterator[tuple[str, "Plot | None"]]:
        from innocap.report import point_figures, sweep_figures

        yield from ((name, make(self.points)) for name, make in sweep_figures.FIGURES.items())
        yield from ((name, make(point)) for name, make in point_figures.FIGURES.items())

    def _numbers(self) -> dict[PointResult, int]:
        """A point is numbered as in its run; among several runs, by its place in `points`."""
        return {p: place if self.runs[1:] else p.index for place, p in enumerate(self.points)}

    def _featured(self, number: int | None) -> PointResult:
        if not self.points:
            raise InputError(f"{self.runs[0]} holds no trials yet, so there is nothing to show")
        if number is None:
            return max(self.points, key=_interest)
        points = {number: point for point, number in self._numbers().items()}
        if number not in points:
            span = f"{min(points)} to {max(points)}"
            raise InputError(f"there is no point {number} with trials; choose from {span}")
        return points[number]


def require_new(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the page, such as {path / 'report.html'}")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; choose another name, or pass --overwrite")


def _path(path: str | PathLike[str]) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"the path is of type {type(path).__name__}; give the name of a file")
    return Path(path)


def _interest(point: PointResult) -> tuple[bool, int, float]:
    split = point.split
    return bool(split), len(point.findings), min(split.c_ip, split.c_i) if split else 0.0
