"""Awkward benches whose task capacities are known, for the tests and the accuracy study.

Each takes a random generator, and gives x, u, and the true total and nonlinear capacity.
"""

import numpy as np
from scipy import signal

import innocap

SETTLING = 1000


def uniform(rng, *shape):
    """Symbols of variance 1."""
    return rng.uniform(-1, 1, shape) * np.sqrt(3)


def low_pass(u, pole):
    """Along the last axis, keeping the variance of a white series."""
    return signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], u)


def delayed(u, *delays):
    return np.prod([np.roll(u, delay, axis=-1) for delay in delays], axis=0)


def single(rng, clean, u, nonlinear, trials=1):
    """A settled signal of variance 1 under noise of 0.5 rms, whose capacity is therefore 0.8."""
    clean, u = clean[SETTLING:], u[SETTLING:]
    x = clean + 0.5 * rng.normal(size=(trials, len(u)))
    return x[..., None], u, 0.8, 0.8 * nonlinear


def mixed(u):
    """A signal of variance 1, of which 0.36 is nonlinear."""
    return 0.8 * delayed(u, 1) + 0.6 * delayed(u, 0, 2)


def repeated(rng, inputs, trials, steps):
    """u, its `mixed` signal (inputs, 1, steps), and unit noise (inputs, trials, steps)."""
    u = uniform(rng, inputs, steps)
    return u, mixed(u)[:, None], rng.normal(size=(inputs, trials, steps))


def clock(inputs, trials, steps):
    """Time through the run, from -1/2 to 1/2."""
    return np.linspace(-0.5, 0.5, inputs * trials * steps).reshape(inputs, trials, steps)


def square_law(rng):
    """Square law after a pole at 0.98, 10,000 steps"""
    u = rng.normal(size=10_000 + SETTLING)
    return single(rng, (low_pass(u, 0.98) ** 2 - 1) / np.sqrt(2), u, 1)


def repeated_square_law(rng):
    """The same, 2 trials"""
    u = rng.normal(size=10_000 + SETTLING)
    return single(rng, (low_pass(u, 0.98) ** 2 - 1) / np.sqrt(2), u, 1, trials=2)


def faint_product(rng):
    """0.5 % of the signal in u[t] u[t-100], 4 trials"""
    u = uniform(rng, 4000 + SETTLING)
    return single(rng, np.sqrt(0.995) * u + np.sqrt(0.005) * delayed(u, 0, 100), u, 0.005, trials=4)


def cubic(rng):
    """Cubic after a pole at 0.9"""
    u = rng.normal(size=4000 + SETTLING)
    s = low_pass(u, 0.9)
    return single(rng, (s**3 - 3 * s) / np.sqrt(6), u, 1)


def far_product(rng):
    """u[t] u[t-80]"""
    u = uniform(rng, 4000 + SETTLING)
    return single(rng, delayed(u, 0, 80), u, 1)


def further_product(rng):
    """u[t] u[t-240], 2 trials"""
    u = uniform(rng, 4000 + SETTLING)
    return single(rng, delayed(u, 0, 240), u, 1, trials=2)


def long_memory(rng):
    """Linear, with a pole at 0.99"""
    u = uniform(rng, 4000 + SETTLING)
    return single(rng, low_pass(u, 0.99), u, 0)


def dead_time(rng):
    """A dead time of 300 steps before a linear and a square term"""
    u = uniform(rng, 6000 + SETTLING)
    square = (u**2 - 1) / np.sqrt(0.8)
    return single(rng, delayed(0.8 * u + 0.6 * square, 300), u, 0.36)


def parity(rng):
    """Parity of 6 bits"""
    u = rng.choice([-1.0, 1.0], 4000 + SETTLING)
    return single(rng, delayed(u, *range(6)), u, 1)


def two_drives(rng):
    """Two drives, u0[t] u1[t-120]"""
    u = uniform(rng, 6000 + SETTLING, 2)
    return single(rng, u[:, 0] * delayed(u[:, 1], 120), u, 1)


def heavy_input(rng):
    """An input with heavy tails, t(5)"""
    u = rng.standard_t(5, 4000 + SETTLING) * np.sqrt(0.6)
    return single(rng, low_pass(u, 0.5), u, 0)


def sparse_input(rng):
    """An input of spikes, one step in 50"""
    u = (rng.random(8000 + SETTLING) < 0.02) / 0.14
    return single(rng, low_pass(u, 0.7), u, 0)


def filtered_input(rng):
    """A filtered Gaussian input, squared 12 steps later"""
    u = low_pass(rng.normal(size=8000 + SETTLING), 0.7)
    return single(rng, delayed(0.8 * u + 0.6 * (u**2 - 1) / np.sqrt(2), 12), u, 0.36)


def short_record(rng):
    """300 steps"""
    u = uniform(rng, 300 + SETTLING)
    return single(rng, mixed(u), u, 0.36)


def wide(rng):
    """40 features, of which 2 see the input"""
    u = uniform(rng, 4000)
    x = rng.normal(size=(2, 4000, 40))
    x[..., :2] += 2 * np.column_stack([delayed(u, 1), delayed(u, 0, 2)])
    return x, u, 1.6, 0.8


def transient(rng):
    """A second feature that only settles, in the first 5 % of the record"""
    u = uniform(rng, 4000)
    settling = 20 * np.exp(-np.arange(-150, 3850).clip(0) / 60) + rng.normal(size=4000)
    return np.column_stack([mixed(u) + 0.5 * rng.normal(size=4000), settling]), u, 0.8, 0.288


def impulses(rng):
    """Half of the noise in impulses, one step in 500"""
    u, clean, noise = repeated(rng, 2, 4, 2000)
    noise += (rng.random(noise.shape) < 0.002) * rng.normal(size=noise.shape) * np.sqrt(500)
    return (clean + noise / np.sqrt(8))[..., None], u, 0.8, 0.288


def slow_noise(rng):
    """Noise with a pole at 0.98"""
    u, clean, _ = repeated(rng, 2, 4, 2000)
    noise = low_pass(rng.normal(size=(2, 4, 2000 + SETTLING)), 0.98)[..., SETTLING:]
    return (clean + 0.5 * noise)[..., None], u, 0.8, 0.288


def short_inputs(rng):
    """100 inputs of 60 steps"""
    u, clean, noise = repeated(rng, 100, 2, 60)
    return (clean + 0.5 * noise)[..., None], u, 0.8, 0.288


def trial_offsets(rng):
    """Trial offsets of 0.3 rms, 2 x 4"""
    u, clean, noise = repeated(rng, 2, 4, 2000)
    return (clean + 0.4 * noise + 0.3 * rng.normal(size=(2, 4, 1)))[..., None], u, 0.8, 0.288


def gain_scatter(rng):
    """Trial gains that scatter by 10 %, 2 x 4"""
    u, clean, noise = repeated(rng, 2, 4, 2000)
    x = clean * (1 + 0.1 * rng.normal(size=(2, 4, 1))) + np.sqrt(0.24) * noise
    return x[..., None], u, 0.8, 0.288


def warm_up(rng):
    """Warm-up on a second feature that never sees the input, 20 x 2"""
    u, clean, noise = repeated(rng, 20, 2, 500)
    blind = rng.normal(size=noise.shape) + np.sqrt(12) * clock(*noise.shape)
    return np.stack([clean + 0.5 * noise, blind], axis=-1), u, 0.8, 0.288


def wandering_level(rng):
    """A level that jumps by 2 rms between inputs, with a ringing signal, 20 x 2"""
    u = uniform(rng, 20, 300 + SETTLING)
    clean = low_pass(u, 0.9)[:, None, SETTLING:] + 2 * rng.normal(size=(20, 1, 1))
    return (clean + 0.5 * rng.normal(size=(20, 2, 300)))[..., None], u[:, SETTLING:], 0.8, 0.0


def creeping_phase(rng):
    """An I/Q phase that creeps 10 degrees, 24 x 2"""
    u, clean, _ = repeated(rng, 24, 2, 150)
    noise = rng.normal(size=(24, 2, 150, 2)).view(complex)
    x = (clean * np.exp(1j * np.radians(10) * clock(24, 2, 150)))[..., None] + 0.03 * noise
    return x, u, 1 / 1.0009, 0.36 / 1.0009


def creeping_gain(rng):
    """A gain that creeps by 40 %, on signal and noise alike, 24 x 2"""
    u, clean, noise = repeated(rng, 24, 2, 400)
    return (
        ((clean + 0.2 * noise) * (1 + 0.4 * clock(24, 2, 400)))[..., None],
        u,
        1 / 1.04,
        0.36 / 1.04,
    )


SITUATIONS = [
    square_law, repeated_square_law, cubic, far_product, further_product, faint_product,
    long_memory, dead_time, parity, two_drives, heavy_input, sparse_input, filtered_input,
    short_record, wide, transient, impulses, slow_noise, short_inputs, trial_offsets, gain_scatter,
    warm_up, wandering_level, creeping_phase, creeping_gain,
]  # fmt: skip


def study(situation, seeds):
    """By quantity: the truth, and each record's estimate, low end and high end."""
    found = {"total": [], "nonlinear": [], "unexplained": []}
    for seed in range(seeds):
        x, u, total, nonlinear = situation(np.random.default_rng(seed))
        result = innocap.task_capacities(x, u)
        for name, rows in found.items():
            if (value := getattr(result, name)) is not None:
                rows.append((value, *getattr(result, f"{name}_interval")))
    truths = {"total": total, "nonlinear": nonlinear, "unexplained": 0.0}
    return {name: (truths[name], *np.transpose(rows)) for name, rows in found.items() if rows}
