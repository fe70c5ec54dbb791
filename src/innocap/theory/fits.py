"""Models fitted to a measured temperature sweep: the linear one (eq. 13) and Duffing's (eq. 27)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from innocap.capacity.arrays import Array
from innocap.capacity.split import Split
from innocap.errors import InputError
from innocap.theory.linear import LinearModel, floor_matrix


def fit_sweep(temperatures: ArrayLike, splits: Sequence[Split]) -> LinearModel:
    """S + F + T N0 fitted to the estimates at two or more temperatures, to predict others.

    The fit is made in the basis in which the coldest and the hottest noise are both diagonal.
    There the error of each entry is known to follow the variances of its row and column, so the
    cold points set F, the hot points set N0, and units do not matter.
    """
    t = _checked_temperatures(temperatures, splits)
    cold, hot = splits[int(t.argmin())], splits[int(t.argmax())]
    basis = _common_basis(cold.noise, hot)
    signals = basis.T @ np.array([split.signal for split in splits]) @ basis
    noises = basis.T @ np.array([split.noise for split in splits]) @ basis

    signal = np.average(signals, axis=0, weights=_weights(signals + noises))
    weights = _weights(noises)
    centre = np.average(np.broadcast_to(t[:, None, None], noises.shape), axis=0, weights=weights)
    offsets = t[:, None, None] - centre
    slope = (weights * offsets * noises).sum(axis=0) / (weights * offsets**2).sum(axis=0)
    floor = np.average(noises, axis=0, weights=weights) - slope * centre

    back = (hot.signal + hot.noise) @ basis
    yardstick = np.sqrt(_variances(signals + noises)[t.argmin()])
    return LinearModel(
        back @ _semidefinite(signal, yardstick) @ back.T,
        back @ _semidefinite(slope, np.ones(len(slope))) @ back.T,
        back @ _semidefinite(floor, yardstick) @ back.T,
    )


@dataclass(frozen=True, eq=False)
class InflatedModel(LinearModel):
    """S + F + T N1 + |beta|^3 g(T) Nbar I (eq. 27), where `noise` is N1 and Nbar its mean variance.

    The last term is isotropic, so the features must share a unit, as I and Q do.
    """

    beta: float
    coefficients: Array
    """a_1, a_2, ... of g(T) = sum a_k T^k (eq. 28); none is negative."""

    def covariance(self, temperature: float) -> Array:
        g = temperature * np.polynomial.polynomial.polyval(temperature, self.coefficients)
        inflation = abs(self.beta) ** 3 * float(g) * float(np.diag(self.noise).mean())
        return super().covariance(temperature) + inflation * np.eye(len(self.noise))


def fit_inflation(
    temperatures: ArrayLike,
    splits: Sequence[Split],
    *,
    beta: float,
    degree: int = 3,
    floor: ArrayLike | None = None,
) -> InflatedModel:
    """Eq. 27 fitted to the estimates of one beta at two or more temperatures above 0.

    S and N1 are those of the coldest point, less the digitiser's `floor`. The coefficients make
    the model's C_ip match the estimates, weighed by their intervals. They are not fitted to the
    covariance itself, since in a hardening circuit that grows more slowly than S + T N1, not
    faster: noise lowers C_ip by shrinking S, which the inflation has to stand in for.
    """
    from scipy.optimize import least_squares

    t = _checked_temperatures(temperatures, splits)
    if t.min() == 0 or degree < 1 or not np.isfinite(beta):
        raise InputError(
            "the fit needs temperatures above 0, a finite beta and a degree of 1 or more"
        )
    cold = splits[int(t.argmin())]
    fixed = floor_matrix(floor, len(cold.noise))
    base = InflatedModel(cold.signal, (cold.noise - fixed) / t.min(), fixed, beta, np.zeros(degree))
    if beta == 0:
        return base
    measured, widths = np.array([(split.c_ip, split.half_width) for split in splits]).T
    # In these units a coefficient of 1 doubles the noise at the hottest point.
    units = 1 / (abs(beta) ** 3 * t.max() ** np.arange(degree))

    def misfit(scaled: Array) -> Array:
        model = replace(base, coefficients=scaled * units)
        return np.asarray((model.c_ip(t) - measured) / widths)

    best = least_squares(misfit, np.full(degree, 0.1), bounds=(0, np.inf), method="dogbox")
    return replace(base, coefficients=best.x * units)


def _checked_temperatures(temperatures: ArrayLike, splits: Sequence[Split]) -> Array:
    t = np.asarray(temperatures, float)
    if t.shape != (len(splits),) or not ((t >= 0) & np.isfinite(t)).all():
        raise InputError(
            f"give one finite temperature, 0 or more, for each of {len(splits)} splits"
        )
    if len(set(t)) < 2:
        raise InputError(f"the fit needs 2 or more different temperatures, not {len(set(t))}")
    if len({split.signal.shape for split in splits}) > 1:
        raise InputError("the splits have different numbers of features; fit one readout at a time")
    return t


def _common_basis(cold_noise: Array, hot: Split) -> Array:
    """(features, rank): whitens the hot covariance, and makes the cold noise diagonal."""
    rotation = np.linalg.eigh(hot.whitener.T @ cold_noise @ hot.whitener).eigenvectors
    return np.asarray(hot.whitener @ rotation)


def _variances(covariances: Array) -> Array:
    """The diagonals, kept off 0 so that a noiseless point has a large weight and a finite one."""
    return np.asarray(np.diagonal(covariances, axis1=1, axis2=2).clip(1e-14))


def _weights(covariances: Array) -> Array:
    variances = _variances(covariances)
    return 1 / (variances[:, :, None] * variances[:, None, :])


def _semidefinite(matrix: Array, yardstick: Array) -> Array:
    """Zero the eigenvalues that are only error, so that far temperatures stay in bounds.

    Error scatters about 0, so the most negative eigenvalue shows its size. Dropping the negative
    ones alone would bias the capacity upward.
    """
    scale = np.outer(yardstick, yardstick)
    values, vectors = np.linalg.eigh(matrix / scale)
    values[values <= -values.min(initial=0)] = 0
    return np.asarray((vectors * values) @ vectors.T * scale)
