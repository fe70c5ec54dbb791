"""The paper's three figures, each from a shipped protocol through the normal chain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from innocap.api import run
from innocap.errors import InputError, option

# A dozen samples to a carrier cycle are plenty, and make the runs eight times smaller.
_SLOW_SCOPE = {"digitiser.rate": 125e3}


@dataclass(frozen=True)
class Recipe:
    bench: str
    overrides: dict[str, float]
    plot: str


FIGURES = {
    1: Recipe("sim-rlc-direct", {}, "sweep"),
    2: Recipe("sim-duffing-direct", _SLOW_SCOPE, "maps"),
    3: Recipe("sim-duffing-direct", _SLOW_SCOPE, "fit"),
}


def reproduce(numbers: Sequence[int], out: Path) -> Iterator[str]:
    """Write figure-N.zarr, .png, .pdf and .html for each figure, and say so as each is done."""
    for number in numbers:
        if number not in FIGURES:
            raise InputError(f"the paper has figures 1, 2 and 3, and no figure {number}")
        if used := next(out.glob(f"figure-{number}.*"), None):
            raise InputError(f"{used} already exists; choose another folder with {option('out')}")
    for number in dict.fromkeys(numbers):
        recipe, stem = FIGURES[number], out / f"figure-{number}"
        results = run(
            f"paper-figure-{number}",
            recipe.bench,
            out=stem.with_suffix(".zarr"),
            overrides=recipe.overrides,
        )
        figure = results.plot(recipe.plot)
        for suffix in ".png", ".pdf":
            figure.savefig(stem.with_suffix(suffix), dpi=120)
        results.write_report(stem.with_suffix(".html"))
        yield f"Figure {number} is {stem}.png and .pdf, and its report is {stem}.html"
