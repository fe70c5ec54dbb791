"""Results, which show themselves as text, figures, a page or data.

Matplotlib, Jinja, pandas and xarray load only when one of them is asked for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from innocap import disk
from innocap.analysis.best import Best, best
from innocap.analysis.findings.sample import spread
from innocap.analysis.result import PointResult
from innocap.analysis.trials import Origin
from innocap.errors import InputError
from innocap.report import export, markup, point_figures, sweep_figures, terminal
from innocap.report.panel import Plot
from innocap.report.tables import Summary

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

DETAILED = 40
"""The most points of which a page gives the detail."""


@dataclass(eq=False, repr=False)
class Results:
    """What `innocap.run` and `innocap.analyze` give. They need their store no longer."""

    runs: list[Origin]
    points: list[PointResult]
    """Those that hold a trial, run by run, in the order of the sweep."""
    ranked_by: Sequence[str] = ()
    """Measures by which the tables and the page name the best point, besides C_ip and scores."""

    def __repr__(self) -> str:
        summary = self._summary()
        return terminal.text(summary.tables(), summary.remarks())

    def _repr_html_(self) -> str:
        from innocap.report.page import render

        return render("notebook.html", self._summary())

    def best(self, measure: str = "c_ip") -> Best:
        """The point with the highest capacity or the lowest NMSE, and those that tie with it.

        `measure` is "c_ip", "task_total", "nonlinear", a degree such as "degree_3", or a score.
        """
        return best(self.points, measure)

    def to_dict(self) -> dict[str, Any]:
        """What `innocap analyze --json` prints: plain values, with None for any that is missing."""
        return export.to_dict(self._summary())

    def to_dataframe(self) -> "pd.DataFrame":
        """A row per point, with the columns of `innocap analyze --out FILE.csv`."""
        import pandas as pd

        return pd.DataFrame(export.to_rows(self.points))

    def to_xarray(self, *, grid: bool = False) -> "xr.Dataset":
        """Results along the dimension `point`, with the swept values as its coordinates.

        With `grid`, each swept key is a dimension instead, and a point not yet taken is NaN.
        """
        return export.to_grid(self.points) if grid else export.to_xarray(self.points)

    def to_latex(self) -> str:
        """The tables, as floats that need no package."""
        return markup.latex(self._summary())

    def to_markdown(self) -> str:
        """The tables, and then the findings."""
        return markup.markdown(self._summary())

    def export(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a .csv, .json, .nc, .tex or .md file, as `innocap analyze --out` does."""
        export.write(self._summary(), _path(path), overwrite)

    def plots(self, point: int | None = None) -> list[str]:
        """The names that `plot` has data for, in the order of the report."""
        return [*_sweep_plots(self._summary()), *_point_plots(self._featured(point))]

    def plot(self, name: str | None = None, *, point: int | None = None) -> "Figure":
        """A figure of the report, by default the first. Save it with `.savefig("name.pdf")`.

        Figures of a single point show the one numbered `point`. By default that is the point
        with most findings, or else the one whose rank is split most evenly.
        """
        from innocap.report.sheet import figure

        summary, featured = self._summary(), self._featured(point)
        for key, of_sweep in sweep_figures.FIGURES.items():
            if name in (key, None) and (plot := of_sweep(summary)):
                return figure(plot)
        for key, of_point in point_figures.FIGURES.items():
            if name in (key, None) and (plot := of_point(featured)):
                return figure(plot, summary.place(featured) if self.points[1:] else "")
        known = name in (None, *sweep_figures.FIGURES, *point_figures.FIGURES)
        cause = "this run has no data for" if known else "there is no"
        choices = ", ".join(self.plots(point)) or "none"
        raise InputError(f"{cause} figure {name!r}; the figures that it has are: {choices}")

    def write_report(
        self, path: str | PathLike[str], *, point: int | None = None, overwrite: bool = False
    ) -> Path:
        """Write one HTML page that needs no other file and no network.

        It has the detail of up to 40 points. That of `point` is among them, and is unfolded.
        """
        from innocap.report.page import render

        path = _path(path)
        export.require_page(path)
        export.require_new(path, overwrite)
        summary, featured = self._summary(), self._featured(point)
        text = render(
            "page.html",
            summary,
            plots=_sweep_plots(summary),
            details={each: _point_plots(each) for each in self._detailed(featured)},
            unfolded=None if point is None else featured,
        )
        with disk.draft(path, overwrite=overwrite) as draft:
            # File names in the provenance may hold bytes that are not text.
            draft.write_text(text, encoding="utf-8", errors="replace")
        return path

    def _summary(self) -> Summary:
        return Summary(self.runs, self.points, self.ranked_by)

    def _featured(self, number: int | None) -> PointResult:
        if not self.points:
            raise InputError(f"{self.runs[0]} holds no trials yet, so there is nothing to show")
        if number is None:
            return max(self.points, key=_interest)
        points = {number: point for point, number in self._summary().numbers.items()}
        if number not in points:
            span = f"{min(points)} to {max(points)}"
            raise InputError(f"there is no point {number} with trials; choose from {span}")
        return points[number]

    def _detailed(self, featured: PointResult) -> list[PointResult]:
        """The featured point and the worst of each finding, then others evenly spread."""
        worst = [found[0][0] for found in self._summary().findings().values()]
        chosen = list(dict.fromkeys([featured, *worst]))[:DETAILED]
        others = [point for point in self.points if point not in chosen]
        chosen += spread(others, DETAILED - len(chosen))
        return [point for point in self.points if point in chosen]


def _sweep_plots(summary: Summary) -> dict[str, Plot]:
    return {name: plot for name, make in sweep_figures.FIGURES.items() if (plot := make(summary))}


def _point_plots(point: PointResult) -> dict[str, Plot]:
    return {name: plot for name, make in point_figures.FIGURES.items() if (plot := make(point))}


def _path(path: str | PathLike[str]) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"the path is of type {type(path).__name__}; give the name of a file")
    return Path(path)


def _interest(point: PointResult) -> tuple[bool, int, float]:
    split = point.split
    return bool(split), len(point.findings), min(split.c_ip, split.c_i) if split else 0.0
