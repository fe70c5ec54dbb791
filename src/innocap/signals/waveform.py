"""Random symbols and noise, and the held samples that play them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

GAUSSIAN_PEAK = 6.0
"""No Gaussian value is larger, in standard deviations: it bounds the outputs before they are on."""


def gaussian(rng: np.random.Generator, count: int) -> NDArray[np.float64]:
    """Unit normal values. The one in 500 million beyond `GAUSSIAN_PEAK` is drawn again."""
    values = rng.standard_normal(count)
    while (beyond := np.abs(values) > GAUSSIAN_PEAK).any():
        values[beyond] = rng.standard_normal(beyond.sum())
    return values


def random_symbols(rng: np.random.Generator, law: str, count: int) -> NDArray[np.float64]:
    """Independent symbols: "uniform" on +-1, "binary" +-1, or unit "gaussian"."""
    if law == "uniform":
        return rng.uniform(-1, 1, count)
    return rng.choice([-1.0, 1.0], count) if law == "binary" else gaussian(rng, count)


def noise_rms(density: float, temperature: float, hold: float) -> float:
    """The rms of values held `hold` seconds whose one-sided density is density sqrt(T)."""
    return float(density * np.sqrt(temperature / (2 * hold)))


def symbol_shape(
    samples_per_symbol: int, cycles: int, mask: Sequence[float] = (1.0,)
) -> NDArray[np.float64]:
    """A symbol of 1: the mask's nodes, each a whole number of samples, times `cycles` of a cosine.

    Each sample is taken at the middle of its hold, so that the staircase has phase 0.
    """
    carrier = np.cos(
        2 * np.pi * cycles * (np.arange(samples_per_symbol) + 0.5) / samples_per_symbol
    )
    return np.asarray(carrier * np.repeat(mask, samples_per_symbol // len(mask)))
