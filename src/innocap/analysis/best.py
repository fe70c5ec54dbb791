"""The best of several points by one measure, and those that cannot be told from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from innocap.analysis.measures import addresses, heading, quantities
from innocap.analysis.result import PointResult
from innocap.analysis.sweep import labels, place
from innocap.capacity.difference import Difference, beyond_chance, difference
from innocap.capacity.pairing import Pairing
from innocap.errors import InputError

RISK = 0.025
"""Of ruling out any of several equal points. It is half of the 5 % that is promised, since the
intervals are approximate, and least sure far out in their tails."""
NAMED = 4
"""Tied points that a sentence names before it counts the rest."""


@dataclass(frozen=True, eq=False, repr=False)
class Best:
    """The point with the highest capacity or the lowest NMSE, and how sure that is."""

    measure: str
    point: PointResult
    tied: list[PointResult]
    """The others that cannot be told from it, the best first."""
    behind: dict[PointResult, Difference]
    """Each other point that has the measure, less the best. An interval is for that pair alone."""
    _names: dict[PointResult, str]
    """Of all the points, with the measure or without."""

    @property
    def heading(self) -> str:
        return heading(self.measure)

    @property
    def paired(self) -> bool:
        """Whether every other point shared inputs or noise with the best."""
        return all(own.paired for own in self.behind.values())

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as for JSON."""
        address = addresses(self._names)
        tied = [address[point] for point in self.tied]
        return {"measure": self.measure, **address[self.point], "tied": tied, "paired": self.paired}

    def __repr__(self) -> str:
        subject = self.heading if self.measure == "c_ip" else f"The {self.heading}"
        end = "lowest" if self.measure in self.point.scores else "highest"
        names = [self._names[point] for point in self.tied[:NAMED]]
        names += [f"{len(self.tied) - NAMED:,} more"] if self.tied[NAMED:] else []
        if not self.tied:
            others = "That is beyond chance."
        elif len(self.tied) == len(self.behind):
            others = "But no other point can be told from it."
        else:
            others = f"It cannot be told from {'; '.join(names)}."
        sentences = [f"{subject} is {end} at {self._names[self.point]}.", others]
        if lacking := len(self._names) - len(self.behind) - 1:
            sentences.append(f"It is not known at {lacking:,} of the points.")
        return " ".join(sentences)


def measures(points: Sequence[PointResult]) -> dict[str, str]:
    """The headings of those that two or more points have, by name."""
    own = [quantities(point) for point in points]
    names = dict.fromkeys(name for each in own for name in each)
    return {name: heading(name) for name in names if sum(name in each for each in own) > 1}


def best(points: Sequence[PointResult], measure: str = "c_ip") -> Best:
    """Among equal points, any is ruled out in at most 5 % of measurements."""
    known = {p: own for p in points if (own := quantities(p).get(str(measure)))}
    if len(known) < 2:
        raise InputError(_why_not(points, measure))
    sign = 1 if measure in next(iter(known)).scores else -1
    top, *others = sorted(known, key=lambda point: sign * known[point].value)
    behind = {
        p: difference(known[top], known[p], Pairing.of(p.fingerprint, top.fingerprint))
        for p in others
    }
    # Any point might have come first, so the risk is shared among all pairs (Bonferroni).
    clear = beyond_chance(list(behind.values()), RISK / math.comb(len(known), 2))
    tied = [point for point, ruled_out in zip(others, clear, strict=True) if not ruled_out]
    names = {p: place(label) or f"point {p.index}" for p, label in labels(points).items()}
    return Best(measure, top, tied, behind, names)


def _why_not(points: Sequence[PointResult], measure: str) -> str:
    if not (offered := measures(points)):
        return "a best point takes two or more points with results; sweep a key, or give more runs"
    return (
        f"the points cannot be ranked by {measure!r}; choose from {', '.join(offered)}, or from "
        "the scores that the analysis was asked for"
    )
