"""Framed trials, and what a digitiser records of them through paths that share no code with it."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from innocap.signals.reference import compare
from innocap.signals.staircase import Timing
from innocap.signals.sync import Frame, align

RATE, PER_SYMBOL, FINE = 200e3, 20, 16


def rlc(source, since):
    """The volts left by 10 mH, 100 nF and 50 ohm behind 50 ohm: exact at any instant."""
    poles = np.roots([10e-3, 100, 1e7])
    pole, residue = poles[0], poles[0] / 10e-3 / (poles[0] - poles[1])
    turn = np.exp(pole / RATE)
    state = signal.lfilter([0, (turn - 1) / pole], [1, -turn], source)
    held = np.floor(since).astype(int)
    part = np.exp(pole * (since - held) / RATE)
    current = 2 * (residue * (state[held] * part + source[held] * (part - 1) / pole)).real
    return source[held] - 50 * current


def sharp(source, since):
    return source[np.floor(since).astype(int)]


def ramp(seconds):
    def path(source, since):
        area, half = np.append(0, source.cumsum()), seconds * RATE / 2
        ends = [np.interp(since + side, np.arange(area.size), area) for side in (-half, half)]
        return (ends[1] - ends[0]) / (2 * half)

    return path


def filtered(*stages):
    def path(source, since):
        fine = signal.sosfilt(np.vstack(stages), source.repeat(FINE))
        return np.interp(since * FINE, np.arange(fine.size) + 0.5, fine)

    return path


def clamped(path, low, high):
    return lambda source, since: path(source, since).clip(low, high)


def butter(order, hertz, kind="low"):
    return signal.butter(order, hertz, kind, fs=RATE * FINE, output="sos")


CARD = filtered(
    signal.ellip(10, 0.01, 90, 20e3, fs=RATE * FINE, output="sos"), butter(2, 5, "high")
)
PATHS = {
    "sharp": sharp,
    "rlc": rlc,
    "fast edges": ramp(20e-9),
    "slow edges": ramp(300e-9),
    "averaged": ramp(1e-6),
    "capacitor": filtered(butter(1, 30e3)),
    "diode": clamped(rlc, -0.06, 10),
    "rare clamp": clamped(sharp, -0.45, 0.45),
    "rectifier": clamped(sharp, 0, 10),
}


def spoil(samples, fault, at):
    if fault == "lost":
        return np.append(np.delete(samples, at), 0)
    if fault == "doubled":
        return np.insert(samples, at, samples[at])[:-1]
    index = np.arange(samples.size)
    length, gain = {"gap": (16, 0), "dip": (samples.size // 10, 0.8)}[fault]
    return np.where((index >= at) & (index < at + length), gain * samples, samples)


@dataclass
class Trial:
    path: object = rlc
    rate: float = 1e6
    ppm: float = 97
    noise: float = 0.126
    symbols: int = 2000
    cycles: int = 0
    bits: int = 12
    noise_gain: float = 1.0

    def take(self, seed, fault=None, side="digitiser", where=None):
        """The comparison, and the worst error of its timing and of the marks', in seconds."""
        rng, pace = np.random.default_rng(seed), self.rate / RATE
        frame = Frame(600, (self.symbols + 30) * PER_SYMBOL, max(1, 1 / pace))
        played, height = np.zeros((2, frame.samples + 600), np.float32), max(0.1, 3.4 * self.noise)
        shape = np.cos(2 * np.pi * self.cycles * (np.arange(PER_SYMBOL) + 0.5) / PER_SYMBOL)
        body = played[:, frame.body_start :][:, : frame.body]
        body[0] = np.outer(rng.uniform(-0.1, 0.1, self.symbols + 30), shape).ravel()
        body[1] = self.noise * rng.standard_normal(frame.body)
        frame.stamp(played[0], 1, height)
        source = played[0] + self.noise_gain * played[1].astype(float)
        place = frame.body_start + (where or rng.uniform(0.02, 0.98)) * frame.body
        if fault and side == "generator":
            source = spoil(source, fault, int(place))
        true = Timing(-rng.uniform(), pace * (1 + 1e-6 * self.ppm))
        since = (np.arange(int((frame.samples + 300) * pace)) - true.origin) / true.pace
        volts = self.path(source, since)
        if fault and side == "digitiser":
            volts = spoil(volts, fault, int(place * pace))
        code = 5 * height / 2**self.bits
        volts = (np.rint(volts / code + 0.7 * rng.standard_normal(volts.size)) + 3) * code
        (found,) = align(volts.astype(np.float32), frame, pace)
        mark, really = frame.body_start - frame.silence, pace * found.ratio
        first = round(found.start - mark * really)
        record = volts[first : first + int((frame.spacing + mark) * pace)] * height / found.height
        rough = Timing(found.start - mark * really - first, really)
        part = played[:, frame.silence : frame.body_start + frame.spacing]
        result = compare(record.astype(np.float32), part, rough, mark)
        ends = np.array([mark, mark + frame.body])
        truth = true.origin + (frame.silence + ends) * true.pace - first
        errors = [(t.origin + ends * t.pace - truth) / self.rate for t in (result.timing, rough)]
        return result, *errors
