"""Channel equalisation (Jaeger and Haas 2004): a message, and what a bad line makes of it."""

import numpy as np
from numpy.typing import NDArray

from innocap.signals.waveform import gaussian

ECHOES = (0.08, -0.12, 1, 0.18, -0.1, 0.091, -0.05, 0.04, 0.03, 0.01)
"""The weights of the message from two steps ahead to seven behind."""
RMS = 2.08
"""Of the line's output about its mean, without noise."""


def message(seed: int, input: int, count: int) -> NDArray[np.float64]:
    """Symbols of -3, -1, 1 or 3.

    A store does not hold them, so they come from raw bits, which NumPy keeps the same for a seed.
    """
    bits = np.random.PCG64([seed, input, len(ECHOES)]).random_raw(count)
    return np.asarray(2.0 * (bits >> 62) - 3)


def received(
    sent: NDArray[np.float64], snr: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """The message with echoes, distortion and noise `snr` dB down, scaled to an rms of about 1.

    Its end leads into its start, as a wash-out does. From 6 dB up it is within `GAUSSIAN_PEAK`.
    """
    q = np.convolve(np.take(sent, np.arange(-7, len(sent) + 2), mode="wrap"), ECHOES, "valid")
    clean = (q + 0.036 * q**2 - 0.011 * q**3) / RMS
    return np.asarray(clean + 10 ** (-snr / 20) * gaussian(rng, len(sent)))
