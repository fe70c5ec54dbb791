"""Assumptions A.1 and A.2, tested on the innovations of the tau-subspace."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from innocap.capacity.arrays import Array, Samples

Verdict = Literal["holds", "fails", "undecided"]

MOST_LAGS, MOST_ENTRIES = 2048, 2**20
ONE_SIDED = 1.645
"""Standard errors in a 95 % upper limit."""
FALSE_ALARM = 0.01
"""About how often white noise is taken to have a faint memory."""
HINT, HINT_VARIANCE = 2.0, 0.1
"""Standard errors that hint at slow noise, in a sum whose relative variance is below this."""
VISIBLE = 32
DECAYS = 3
"""The decay times for which a memory is followed after it last stands out."""
NEARLY_GAUSSIAN = 0.25
"""Cumulants below this move the isotropic constant by a few per cent only."""
REPEATED = 0.005
"""The share of values that may recur again and again in a law that has a density."""


@dataclass(frozen=True, eq=False)
class Assumptions:
    """What the data say of weak dependence (A.2, eq. 76) and of regularity (A.1)."""

    verdict: Verdict
    """Of eq. 76 for consecutive steps; "undecided" when the data show neither."""
    total: float
    """The sum in eq. 76, over the lags that stand out from sampling error."""
    limit: float
    """tau / 4."""
    stride: int | None
    """The least k for which the data show eq. 76 on every k-th step; None if there is none."""
    horizon: int
    """The lags that the sum's upper limit covers. Beyond them, nothing may stand out."""
    norms: Array
    """The operator norm of Cov(Y_0, Y_k), for k = 1, 2, ... as far as they stand out."""
    gaussian: bool
    """Whether Y passes for Gaussian, in which case A.1 holds with a known constant."""
    continuous: bool
    """Whether the noise may have a density, as A.1 asks. Counts and coarse codes have none."""


def assumptions_of(x: Samples, weights: Array, tau: float) -> Assumptions:
    """For the subspace that `weights` take x, (inputs, trials, steps, features), into."""
    y = np.asarray((x - x.mean(axis=1, keepdims=True, dtype=float)) @ weights)
    inputs, trials, steps, dimension = y.shape
    count = inputs * (trials - 1) * steps
    lagged, overlap = _autocovariance(y.reshape(-1, steps, dimension))
    lagged *= trials / (trials - 1)
    norms = np.linalg.norm(lagged[1:], 2, axis=(1, 2))

    # Bartlett's error of one entry at each lag, were nothing left from that lag on.
    own = np.diagonal(lagged, axis1=1, axis2=2)
    spread = 2 * (own**2).cumsum(axis=0) - own[0] ** 2
    error = np.sqrt(spread[:-1].max(axis=1) / (count * overlap[1:]))
    # The norm of a matrix of such errors; the last factor matters when the data are few.
    chance = 2 * math.sqrt(dimension) * error * (1 + math.sqrt(dimension / count))
    clearness = norms / (chance + 3 * error + 1e-300)
    memory = int(np.flatnonzero(clearness > 1).max(initial=-1)) + 1
    limit = tau / 4
    faint, surely_faint = _faint_memory(own, memory, count * overlap, limit)
    # A memory goes on after it has sunk into the errors: for long, if it was never far above them.
    decay = memory / 2 / math.log(clearness[memory // 2 : memory].max(initial=1.2))
    # The error of a sum grows with its terms, so more data can vouch for more lags.
    horizon = max(memory + math.ceil(DECAYS * decay), min(math.isqrt(count) // 16, len(norms)), 8)
    # A slow decay puts many strides near the limit, and one of them could pass by luck.
    errors = math.sqrt(ONE_SIDED**2 + 3 * math.log(max(decay / 5, 1)))

    def upper_limit(stride: int) -> float:
        lags = np.arange(stride, max(horizon, memory + 2 * stride) + 1, stride)
        near, far = np.split(lags, [memory // stride + 1])
        # Errors can only add to a sum of norms, on average. Far lags are summed first, to add less.
        total = norms[near - 1].sum() + np.linalg.norm(lagged[far].sum(axis=0), 2)
        return float(total + errors * error[memory] * math.sqrt(len(lags)))

    # A memory that fills the lags tried, or fades into the errors, may go on for ever.
    ends = max(2 * memory + 1, horizon) <= len(norms) and not faint
    # Noise passes as white only if a sum at the limit, spread over VISIBLE lags, would have shown.
    if not memory and 3 * error[0] * math.sqrt(VISIBLE) > limit:
        ends = False
    strides = range(1, (len(norms) - memory) // 2 + 1) if ends else ()
    stride = next((k for k in strides if upper_limit(k) <= limit), None)
    lower_limit = (norms - chance - error)[:memory].clip(0).sum() + surely_faint
    verdict: Verdict = "undecided"
    if stride == 1:
        verdict = "holds"
    elif lower_limit > limit:
        verdict = "fails"
    slowness = max(float((spread[memory] / (own[0] ** 2).clip(1e-300)).max()), 1)
    return Assumptions(
        verdict=verdict,
        total=float(norms[: memory + 1].sum()) + faint,
        limit=limit,
        stride=stride,
        horizon=horizon,
        norms=norms[: memory + 1],
        gaussian=_gaussian(y.reshape(-1, dimension), trials, count / slowness),
        continuous=_continuous(x),
    )


def _autocovariance(y: Array) -> tuple[Array, Array]:
    """(lags + 1, dimension, dimension) from y, (series, steps, dimension), about 0.

    With it comes the share of the steps that have a partner at each lag.
    """
    _, steps, dimension = y.shape
    lags = max(2, min(steps // 4, MOST_LAGS, MOST_ENTRIES // dimension**2))
    pieces = max(1, steps // (2 * lags))
    length = steps // pieces
    cut = y[:, : pieces * length].reshape(-1, length, dimension)
    size = 1 << (length + lags).bit_length()
    spectra = np.fft.rfft(cut, size, axis=1).transpose(1, 2, 0)
    products = np.fft.irfft(spectra.conj() @ spectra.swapaxes(1, 2), size, axis=0)[: lags + 1]
    overlap = 1 - np.arange(lags + 1) / length
    return products / (len(cut) * length * overlap)[:, None, None], overlap


def _faint_memory(own: Array, memory: int, counts: Array, limit: float) -> tuple[float, float]:
    """What lags past twice the memory add to eq. 76 together, and its lower limit; 0 if chance.

    Weak slow noise and weak hum hide in each lag's error, and show in a Fourier sum over many.
    `own` is (lags + 1, dimension), each direction's autocovariance from `counts` products.
    """
    dimension = own.shape[1]
    peak = own[0] + 2 * abs(own[1 : memory + 1]).sum(axis=0)  # Of the spectrum, at most.
    tail, counts = own[2 * memory + 1 :], counts[2 * memory + 1 :]
    # Noise that all directions share shows best in their mean.
    tail = np.column_stack([tail, tail.mean(axis=1)])
    peak = np.append(peak, np.linalg.norm(peak) / dimension)
    spans = [2**power for power in range(1, len(tail).bit_length() + 1)]
    found = surely = 0.0
    for span in spans:
        sums = abs(np.fft.rfft(tail[:span], 2 * span, axis=0))
        rarity = np.full(span + 1, math.log(2 * span * len(spans) * dimension / FALSE_ALARM))
        rarity[[0, -1]] *= 2  # These sums are real, and so have one degree of freedom.
        # A long sum is a spectrum with few degrees of freedom, whose law has a long tail.
        variance = np.sum(1 / counts[:span])
        square = rarity * variance
        chance = (np.sqrt(square) + square)[:, None] * peak
        found = max(found, float(sums.max(initial=0, where=sums > chance)))
        surely = max(surely, float((sums - chance).max()))
        # Slow noise is so common that a mere hint of it keeps other noise from passing as white.
        slow = float(tail[:span, -1].sum())
        hinted = slow > max(HINT * math.sqrt(variance) * peak[-1], limit)
        if hinted and not memory and variance < HINT_VARIANCE:
            found = max(found, slow)
    return found, surely


def _continuous(x: Samples) -> bool:
    """Whether the differences between two trials, in each feature that has any, seldom recur."""
    first, second = (x[:, k].reshape(-1, x.shape[3])[:4096].astype(float) for k in (0, 1))
    for differences in (first - second).T:
        if not differences.any():
            continue
        counts = np.unique(differences.astype(np.float32), return_counts=True)[1]
        whole = (differences % 1 == 0).all()
        if whole or counts[counts >= 4].sum() > REPEATED * len(differences):
            return False
    return True


def _gaussian(y: Array, trials: int, independent: float) -> bool:
    """Whether no column of the residuals, (values, dimension), shows skewness or kurtosis."""
    square = y * y
    variance = square.mean(axis=0).clip(1e-100)
    skewness = (square * y).mean(axis=0) / variance**1.5
    kurtosis = (square * square).mean(axis=0) / variance**2 - 3
    # Taking off the mean of K trials mixes them, which shrinks the kurtosis by this factor.
    kept = (trials**2 - 3 * trials + 3) / (trials * (trials - 1))
    allowed = NEARLY_GAUSSIAN * kept + 4 * math.sqrt(24 / independent)
    return bool(np.abs([skewness, kurtosis]).max() <= allowed)
