"""The geometry of the split, and the bounds that follow from it (section V)."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from innocap.capacity.arrays import Array, Samples, as_trials, require_finite
from innocap.capacity.geometry.assumptions import Assumptions, assumptions_of
from innocap.capacity.split import Split, estimate
from innocap.capacity.tasks.blocks import longest_stretch
from innocap.errors import InputError

GAUSSIAN_ISOTROPIC = 1 / math.sqrt(2 * math.pi)
# The universal constants, as the proof of theorem V.4 gives them.
C0, C2, C3 = 1 / 8, 4.0, 1 / 8

Status = Literal["holds", "vacuous", "unsupported"]
ROUNDING = 1e-14
"""An innovation fraction that rounding alone could give."""
MOST_VALUES = 2**20
"""The assumptions are tested on about this many values, however long the measurement."""


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """A covariance ellipsoid in whitened coordinates, where the whole readout is the unit ball."""

    semiaxes: Array
    """(rank,), in the order of the gammas. An axis that the data cannot tell from 0 is 0."""
    undecided: int
    """How many axes are 0 only because the data cannot tell."""

    @property
    def dimension(self) -> int:
        return int(np.count_nonzero(self.semiaxes))

    @property
    def log_volume(self) -> float:
        """The natural logarithm of the volume in its own dimension (eq. 49)."""
        half = self.dimension / 2
        ball = half * math.log(math.pi) - math.lgamma(half + 1)
        return ball + float(np.log(self.semiaxes[self.semiaxes > 0]).sum())

    @property
    def volume(self) -> float:
        return math.exp(self.log_volume)


@dataclass(frozen=True, eq=False)
class Subspace:
    """The directions of which innovation is shown to take at least the fraction tau (eq. 52)."""

    tau: float
    weights: Array
    """(features, dimension): the residual times these is Y of eq. 57."""
    undecided: int
    """How many more directions may belong to it, for all that the data show."""
    variance_floor: float | None
    """The least variance in the subspace, at least tau by eq. 53; None when it is empty."""
    lower: float
    upper: float
    """With `lower`, what C_i alone says of the dimension (eq. 54)."""
    lower_vacuous: bool
    upper_vacuous: bool

    @property
    def dimension(self) -> int:
        """L_tau."""
        return int(self.weights.shape[1])


@dataclass(frozen=True)
class Bound:
    """A lower bound. It is "unsupported" when the data do not bear out an assumption behind it."""

    name: str
    value: float | None
    """None when the bound is unsupported."""
    status: Status
    note: str


@dataclass(frozen=True)
class Bounds:
    """For blocks of `block` readouts, `stride` steps apart, of `dimension` m values in all."""

    block: int
    stride: int | None
    dimension: int
    resolution: float
    alpha: float
    epsilon: float
    entropy: Bound
    """Eq. 60, in nats."""
    log_histories: Bound
    """The leading terms of eq. 61. Its O(m) term is unknown, so this is an order of size."""
    samples: Bound
    """Eq. 65: up to this many blocks, any learner picks the wrong law at least half the time."""
    total_variation: Bound
    """Eq. 66: the least mean error of any learnt law, from that many blocks."""

    def __iter__(self) -> Iterator[Bound]:
        return iter((self.entropy, self.log_histories, self.samples, self.total_variation))


def _regular(assumptions: Assumptions | None, isotropic: float | None) -> bool:
    """Whether assumption A.1 may hold, with a known constant."""
    return bool(assumptions and assumptions.continuous and (assumptions.gaussian or isotropic))


def _objection(assumptions: Assumptions | None, isotropic: float | None) -> str:
    if assumptions is None:
        return "the data cannot tell whether any direction has an innovation fraction of tau"
    if not assumptions.continuous:
        return "the readout takes discrete values, so it lacks the density of assumption A.1"
    if assumptions.stride is None and assumptions.verdict == "fails":
        return "assumption A.2 fails, and the data show no stride at which it holds"
    if assumptions.stride is None:
        return "there are too few data to tell whether assumption A.2 holds at any stride"
    if not assumptions.gaussian and isotropic is None:
        return "the innovations are not Gaussian, so the constant of assumption A.1 is unknown"
    return ""


@dataclass(frozen=True, eq=False)
class Geometry:
    """What `geometry` gives."""

    gamma: Array
    """(rank,): the eigenvalues of Gamma, largest first, as estimated: they may lie below 0."""
    weights: Array
    """(features, rank): x @ weights[:, k] has variance 1, of which the input explains gamma[k]."""
    operator: Array
    """(features, features): Gamma of eq. 47."""
    predictable: Ellipsoid
    innovation: Ellipsoid
    subspace: Subspace
    assumptions: Assumptions | None
    """None when the subspace is empty."""

    def bounds(
        self,
        block: int = 100,
        *,
        resolution: float = 0.1,
        alpha: float = 0.5,
        epsilon: float = 0.05,
        isotropic: float | None = None,
    ) -> Bounds:
        """Theorems V.3 and V.4 for `block` readouts, taken at the stride at which A.2 holds.

        `resolution` is the paper's rho, and `isotropic` its L*: by default that of a Gaussian.
        """
        ranges = {
            "block must be a whole number, 1 or more": block >= 1 and block % 1 == 0,
            "resolution must lie between 0 and 1": 0 < resolution < 1,
            "alpha must be above 0 and at most 0.5": 0 < alpha <= 0.5,
            "epsilon must lie between 0 and 1": 0 < epsilon < 1,
            "isotropic must be above 0": isotropic is None or isotropic > 0,
        }
        for rule, kept in ranges.items():
            if not kept:
                raise InputError(rule)
        subspace, assumptions = self.subspace, self.assumptions
        m = subspace.dimension * block
        stride = assumptions.stride if assumptions else None
        objection = _objection(assumptions, isotropic)
        taken = "at every step" if stride == 1 else f"on readouts {stride} steps apart"

        def bound(name: str, value: float, informative: bool, otherwise: str) -> Bound:
            if not m and not subspace.undecided:
                return Bound(name, 0.0, "vacuous", "no direction has an innovation fraction of tau")
            # What would say nothing even under A.2 is vacuous, whether or not that holds.
            if objection and (informative or not _regular(assumptions, isotropic)):
                return Bound(name, None, "unsupported", objection)
            if not informative:
                return Bound(name, value, "vacuous", otherwise)
            return Bound(name, value, "holds", f"assumption A.2 holds {taken}")

        entropy = m / 2 * math.log(subspace.tau / (2 * (isotropic or GAUSSIAN_ISOTROPIC) ** 2))
        histories = entropy - m * math.log(resolution)
        divergence = C2 * (1 - epsilon) * alpha**2
        samples = max(0, math.floor((C0 * m / 2 - math.log(2)) / divergence))
        wrong = max(0.0, 1 - (samples * divergence + math.log(2)) / (C0 * m)) if m else 0.0
        error = C3 * (1 - epsilon) * alpha * wrong
        leading = "log of distinguishable histories, leading terms only (eq. 61)"
        flat = "it shows no growth; raise tau"
        coarse = "it is below one history; use a finer resolution"
        short = "the block is too short to rule out even one sample"
        found = (
            bound("block entropy, nats (eq. 60)", entropy, entropy > 0, flat),
            bound(leading, histories, histories > 0, coarse),
            bound("blocks needed to learn the law (eq. 65)", samples, samples > 0, short),
            bound(
                "total-variation error from that many blocks (eq. 66)", error, samples > 0, short
            ),
        )
        return Bounds(block, stride, m, resolution, alpha, epsilon, *found)

    def summary(self) -> dict[str, Any]:
        """The figures, with the default bounds, as plain values for JSON."""
        return {
            "weights": self.weights.tolist(),
            "predictable": _plain(
                self.predictable, "semiaxes dimension undecided volume log_volume"
            ),
            "innovation": _plain(self.innovation, "semiaxes dimension undecided volume log_volume"),
            "subspace": _plain(
                self.subspace,
                "tau dimension undecided variance_floor lower upper lower_vacuous upper_vacuous",
            ),
            "assumptions": self.assumptions
            and _plain(self.assumptions, "verdict total limit stride horizon gaussian continuous"),
            "bounds": asdict(self.bounds()),
        }


def _plain(source: object, names: str) -> dict[str, Any]:
    return {name: np.asarray(getattr(source, name)).tolist() for name in names.split()}


def geometry(
    x: ArrayLike, *, tau: float = 0.5, trim: bool = False, split: Split | None = None
) -> Geometry:
    """Gamma, both ellipsoids, the tau-subspace and the tests of its assumptions.

    x is (trials, steps, features) or (inputs, trials, steps, features). Given the `split` of a
    whole measurement, x may be a part of it: a few trials of a few inputs. No two of them may
    share their noise, so from a crossed design give one input, with each noise record once.
    With `trim`, steps that any trial lacks are left out.
    """
    if not 0 < tau < 1:
        raise InputError(f"tau must lie between 0 and 1, not {tau}")
    x = as_trials(x, ragged=trim)
    split = split or estimate(x, trim=trim)
    if trim:
        x = x[:, :, longest_stretch(x)]
    if x.shape[1] < 2 or x.shape[2] < 8 or x.shape[3] != len(split.mean):
        raise InputError(
            f"x has (inputs, trials, steps, features) = {x.shape}; the geometry needs 2 or more "
            f"trials, 8 or more steps and the split's {len(split.mean)} features"
        )
    gamma, weights = split.gamma, split.whitener
    # 1 - gamma is taken from the side of the noise, where a small one keeps its digits.
    fractions = np.vecdot(weights.T, weights.T @ split.noise).clip(0, 1)
    low, high = split.gamma_interval.T
    subspace = _subspace(fractions, weights, low, high, tau)
    assumptions = None
    if subspace.dimension:
        assumptions = assumptions_of(_sample(x, subspace.dimension), subspace.weights, tau)

    # Sigma^(+1/2) turns the directions into the orthonormal columns nearest to Sigma @ weights.
    left, _, right = np.linalg.svd((split.signal + split.noise) @ weights, full_matrices=False)
    axes = left @ right
    predictable = _in_a_row(low > 0)
    return Geometry(
        gamma,
        weights,
        (axes * gamma) @ axes.T,
        Ellipsoid(np.sqrt(gamma.clip(0, 1)) * predictable, int(np.sum(~predictable & (high > 0)))),
        Ellipsoid(np.sqrt(fractions) * (fractions > ROUNDING), 0),
        subspace,
        assumptions,
    )


def _subspace(fractions: Array, weights: Array, low: Array, high: Array, tau: float) -> Subspace:
    """From each direction's 1 - gamma, its readout weights, and the ends of gamma's interval."""
    inside = _in_a_row(high[::-1] <= 1 - tau)[::-1]
    outside = _in_a_row(low > 1 - tau)
    c_i, rank = float(fractions.sum()), len(fractions)
    lower, upper = max(0.0, (c_i - tau * rank) / (1 - tau)), c_i / tau
    return Subspace(
        tau=tau,
        weights=weights[:, inside],
        undecided=int(np.sum(~inside & ~outside)),
        variance_floor=float(fractions[inside].min()) if inside.any() else None,
        lower=lower,
        upper=upper,
        lower_vacuous=lower == 0,
        upper_vacuous=upper >= rank,
    )


def _in_a_row(passed: Samples) -> Samples:
    """Those before the first to fail. Tests made in such an order err no more often than one."""
    kept: Samples = np.logical_and.accumulate(passed)
    return kept


def _sample(x: Samples, dimension: int) -> Samples:
    """A bounded part of x, long trials first."""
    rows = max(64, MOST_VALUES // dimension)
    steps = min(x.shape[2], rows // 2)
    trials = min(x.shape[1], rows // steps)
    part = x[: rows // (steps * trials), :trials, :steps]
    require_finite(part)
    return part
