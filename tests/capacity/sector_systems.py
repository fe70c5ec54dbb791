"""Readouts whose sectors of innovation are known exactly, and the envelope of eq. 24."""

import numpy as np
from scipy import signal

import innocap
from innocap.capacity.sectors import NAMES


def linear(rng, trials, steps):
    """x = u + an autoregression with pole 0.8: 64 % of C_i = 1/2 follows from past dX."""
    u = rng.uniform(-1, 1, steps) * np.sqrt(3)
    noise = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(trials, steps + 50)))[:, 50:]
    return (u + noise)[..., None], u, (0.32, 0.0, 0.18)


def echoing(rng, trials, steps, delay=20):
    """The same, but the noise comes back after a delay, as in a loop."""
    u = rng.uniform(-1, 1, steps) * np.sqrt(3)
    loop = np.r_[1, np.zeros(delay - 1), -0.8]
    noise = signal.lfilter([0.6], loop, rng.normal(size=(trials, steps + 20 * delay)))
    return (u + noise[:, -steps:])[..., None], u, (0.32, 0.0, 0.18)


def reflecting(rng, trials, steps):
    """The noise comes back once, 20 steps later, as from the far end of a cable."""
    u = rng.uniform(-1, 1, steps) * np.sqrt(3)
    fresh = rng.normal(size=(trials, steps + 20))
    return (u + 0.8 * fresh[:, 20:] + 0.6 * fresh[:, :-20])[..., None], u, (0.18, 0.0, 0.32)


def wandering(rng, trials, steps):
    """A fifth of the noise has a pole at 0.99. Kolmogorov's formula gives what is fresh."""
    u = rng.uniform(-1, 1, steps) * np.sqrt(3)
    slow = [np.sqrt(0.2 * (1 - 0.99**2))], [1, -0.99]
    noise = signal.lfilter(*slow, rng.normal(size=(trials, steps + 1000)))[:, 1000:]
    noise += np.sqrt(0.8) * rng.normal(size=noise.shape)
    fresh = np.exp(np.mean(np.log(0.8 + abs(signal.freqz(*slow, 2**14)[1]) ** 2))) / 2
    return (u + noise)[..., None], u, (0.5 - fresh, 0.0, fresh)


def offset(rng, trials, steps):
    """Each trial has an offset of 0.6 rms, which its own past predicts."""
    u = rng.uniform(-1, 1, steps) * np.sqrt(3)
    noise = 0.8 * rng.normal(size=(trials, steps)) + 0.6 * rng.normal(size=(trials, 1))
    return (u + noise)[..., None], u, (0.18, 0.0, 0.32)


def multiplying(rng, trials, steps):
    """dX[t] = (0.5 + 0.4 u[t] u[t-1]) dX[t-1] + fresh noise, with u = +-1 and var dX = 1."""
    u = rng.choice([-1.0, 1.0], steps)
    gain = 0.5 + 0.4 * u * np.roll(u, 1)
    dx = rng.normal(size=(steps, trials)) * np.sqrt(0.59)
    for t in range(1, steps):
        dx[t] += gain[t] * dx[t - 1]
    return (u + dx.T)[..., None], u, (0.125, 0.08, 0.295)


def squaring(rng, trials, steps):
    """A second feature is 0.5 u[t] (e[t-1]^2 - 1) + noise, where the first is the noise e."""
    u = rng.choice([-1.0, 1.0], steps)
    e, w = rng.normal(size=(2, trials, steps))
    second = 0.5 * u * (np.roll(e, 1, axis=1) ** 2 - 1) + w
    return np.stack([e, second], axis=-1), u, (0.0, 1 / 3, 5 / 3)


def envelope(rng, trials, steps, mu, substeps=8):
    """I and Q of dA/dt = (-1/2 + i mu |A|^2) A + u + noise at T = 0.1, a symbol per unit time."""
    u = rng.uniform(-1, 1, steps)
    dt = 1 / substeps
    kicks = rng.normal(size=(steps, substeps, trials, 2)).view(complex)[..., 0] * np.sqrt(0.05 * dt)
    x = np.empty((trials, steps, 1), complex)
    a = np.zeros(trials, complex)
    for t in range(steps):
        for kick in kicks[t] + u[t] * dt:
            a = a * np.exp((1j * mu * abs(a) ** 2 - 0.5) * dt) + kick
        x[:, t, 0] = a
    return x, u


def study(make, trials, steps, seeds):
    """The truth, the mean error, and how often each interval held the truth."""
    errors, held = [], []
    for seed in range(seeds):
        x, u, truth = make(np.random.default_rng(seed), trials, steps)
        sectors = innocap.innovation_sectors(x, u)
        errors.append([getattr(sectors, name) for name in NAMES] - np.array(truth))
        low, high = np.transpose([sectors.intervals[name] for name in NAMES])
        held.append((low <= truth) & (truth <= high))
    return truth, np.mean(errors, axis=0), np.mean(held, axis=0)
