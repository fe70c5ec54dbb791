"""Pairs of systems whose capacities are known, for the tests and for benchmarks/accuracy."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from innocap.analysis.best import best
from innocap.analysis.comparison import compared
from innocap.analysis.point import Wanted, analyze_point
from innocap.analysis.trials import Trials

TASKS = {1: 6, 2: 3}
LEAD = 1500


@dataclass(frozen=True)
class System:
    """Features that are each a signal of variance 1, plus noise.

    With no pole, the first is u[t] and the second has `square` of its variance in u[t-1]^2 and
    the rest in u[t-2]. With a pole, each is a low-pass of an input of its own.
    """

    noise: float = 0.5
    inputs: int = 1
    trials: int = 4
    steps: int = 2048
    features: int = 2
    pole: float = 0.0
    square: float = 0.5
    noise_pole: float = 0.0
    offsets: float = 0.0
    """Of whole trials, rms."""
    gains: float = 0.0
    """The scatter of whole trials' gain, rms."""
    drift: float = 0.0
    """A level that rises by so much from one input to the next."""
    floor: float = 0.0
    """Noise that no other record shares."""

    def truth(self):
        gamma = 1 / (1 + self.noise**2 + self.offsets**2 + self.gains**2 + self.floor**2)
        squared = gamma * self.square * (self.features > 1)
        whole = gamma * self.features
        # A score keeps the drift, which both features share, and cancels part of it.
        level = np.var(self.drift * np.arange(self.inputs))
        recalled = (1 - self.square) * (self.features > 1)
        recalled *= (1 / gamma + level) / ((1 / gamma + level) ** 2 - level**2)
        by_degree = {"degree_1": whole - squared, "degree_2": squared}
        return {"c_ip": whole, **by_degree, "delay2": 1 - recalled}

    def record(self, input_seeds, noise_seed, own_seed):
        """x and u. Records of different sizes that have the same seeds begin alike."""
        x, u = [], []
        own = np.random.default_rng([2, *own_seed])
        for place, seed in enumerate(input_seeds):
            played = self._white([0, *seed])
            noise = [self._white([1, *noise_seed, place, k]) for k in range(self.trials)]
            gains = 1 + self.gains * own.normal(size=(self.trials, 1, 1))
            values = gains * self._signal(played)
            values += self.noise * low_pass(np.array(noise), self.noise_pole)
            values = values[:, LEAD:] + self.drift * place
            values += self.offsets * own.normal(size=(self.trials, 1, self.features))
            x.append(values + self.floor * own.normal(size=values.shape) if self.floor else values)
            u.append(played[LEAD:, 0])
        return np.array(x), np.array(u)

    def _white(self, seed):
        rng, slow = np.random.default_rng(seed), self.pole or self.noise_pole
        lead = LEAD if slow else 2
        white = np.zeros((LEAD + self.steps, max(self.features, 2)))
        white[LEAD - lead :] = rng.standard_normal((lead + self.steps, white.shape[1]))
        return white[:, : self.features]

    def _signal(self, played):
        if self.pole:
            return low_pass(played, self.pole)
        u, signal = played[:, 0], played.copy()
        squared = (np.roll(u, 1) ** 2 - 1) / np.sqrt(2)
        mixed = np.sqrt(self.square) * squared + np.sqrt(1 - self.square) * np.roll(u, 2)
        signal[:, 1:2] = mixed[:, None]
        return signal


def low_pass(white, pole):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], white, axis=-2) if pole else white


@dataclass(frozen=True)
class Pair:
    name: str
    a: System
    b: System
    partners: Callable = lambda input: input
    """From an input of b to its number among the inputs of a, or to one that a lacks."""
    shared_noise: bool = True

    def records(self, seed):
        inputs_a = [(seed, i) for i in range(self.a.inputs)]
        inputs_b = [(seed, self.partners(i)) for i in range(self.b.inputs)]
        return (
            self.a.record(inputs_a, (seed, 0), (seed, 0)),
            self.b.record(inputs_b, (seed, int(not self.shared_noise)), (seed, 1)),
        )

    def study(self, seeds, tasks=True):
        """By measure: the coverage and the median half-width. And the share that were paired."""
        wanted = wanted_of(self.a, tasks)
        found = [
            compared(*(analyzed(*record, wanted) for record in self.records(seed)))
            for seed in range(seeds)
        ]
        figures = {}
        for name in self.a.truth().keys() & found[0].differences.keys():
            truth = self.b.truth()[name] - self.a.truth()[name]
            own = [each.differences[name] for each in found]
            low, high = np.array([each.interval for each in own]).T
            covered = np.mean((low <= truth) & (truth <= high))
            figures[name] = covered, np.median(high - low) / 2
        return figures, np.mean([each.paired for each in found])


@dataclass(frozen=True)
class Equal:
    """Points of one system, which share all but their floor, or their inputs, or nothing."""

    name: str
    system: System
    shared: str
    measure: str = "c_ip"

    def points(self, seed, count):
        wanted = wanted_of(self.system, self.measure != "c_ip")
        for point in range(count):
            played = seed, point * (self.shared == "nothing")
            inputs = [(*played, input) for input in range(self.system.inputs)]
            noise = seed, point * (self.shared != "all")
            yield analyzed(*self.system.record(inputs, noise, (seed, point)), wanted)

    def study(self, seeds, counts):
        """For each count of points, how often the verdict ruled any of them out."""
        wrong = []
        for seed in range(seeds):
            points = list(self.points(seed, max(counts)))
            wrong.append([len(best(points[:n], self.measure).tied) < n - 1 for n in counts])
        return np.mean(wrong, axis=0)


def wanted_of(system, tasks):
    """Tasks and a score too, where their truth is known."""
    known = tasks and not system.pole and system.features <= 2
    return Wanted(known and TASKS, ("delay2",) * known, findings=False, noise=False)


def analyzed(x, u, wanted):
    return analyze_point(Trials.from_arrays(x, u if wanted.tasks else None), wanted)


def quieter(name, a, changes=None, **sharing):
    """The pair in which b has 4 % less noise than a, and any other changes."""
    return Pair(name, a, replace(a, noise=0.96 * a.noise, **changes or {}), **sharing)


def unrelated(input):
    return 1000 + input


PLAIN, SLOW, SEVERAL = System(), System(pole=0.9), System(inputs=4, steps=600)
INPUT_ONLY = {"shared_noise": False}
NOTHING = {"shared_noise": False, "partners": unrelated}
PAIRS = [
    quieter("inputs and noise shared", PLAIN),
    quieter("inputs shared", PLAIN, **INPUT_ONLY),
    quieter("nothing shared", PLAIN, **NOTHING),
    quieter("noise shared", PLAIN, partners=unrelated),
    quieter("all shared but a floor", System(floor=0.1)),
    quieter("another circuit, all shared", PLAIN, {"square": 0.4}),
    quieter("two linear circuits, all shared", System(square=0)),
    quieter("two linear circuits, nothing shared", System(square=0), **NOTHING),
    quieter("noisy (3 rms), all shared", System(noise=3)),
    quieter("noisy, inputs shared", System(noise=3), **INPUT_ONLY),
    quieter("quiet (0.01 rms), all shared", System(noise=0.01)),
    quieter("slow (pole 0.9), all shared", SLOW),
    quieter("slow, inputs shared", SLOW, **INPUT_ONLY),
    quieter("slow, nothing shared", SLOW, **NOTHING),
    quieter("very slow (pole 0.99), all shared", System(pole=0.99)),
    quieter("very slow, inputs shared", System(pole=0.99), **INPUT_ONLY),
    quieter("very slow, nothing shared", System(pole=0.99), **NOTHING),
    quieter("very slow and noisy, inputs shared", System(pole=0.99, noise=3), **INPUT_ONLY),
    quieter("slow noise (pole 0.95), all shared", System(noise_pole=0.95)),
    quieter("slow noise (pole 0.95), inputs shared", System(noise_pole=0.95), **INPUT_ONLY),
    quieter("20 slow features, inputs shared", System(pole=0.9, features=20), **INPUT_ONLY),
    quieter("20 slow features, all shared", System(pole=0.9, features=20)),
    quieter("2 trials of 200 steps, all shared", System(trials=2, steps=200)),
    quieter("40 inputs of 32 steps, all shared", System(pole=0.1, inputs=40, steps=32)),
    quieter("2 of 4 inputs shared", SEVERAL, partners=lambda i: i if i < 2 else unrelated(i)),
    quieter("inputs in another order", SEVERAL, partners=lambda i: 3 - i, **INPUT_ONLY),
    quieter("4 inputs against 2", SEVERAL, {"inputs": 2}),
    quieter("4 inputs against 3", SEVERAL, {"inputs": 3}),
    quieter("2,048 steps against 1,500", PLAIN, {"steps": 1500}),
    quieter("2,048 steps against 200", PLAIN, {"steps": 200}),
    quieter("slow, 2,048 steps against 1,500", SLOW, {"steps": 1500}),
    quieter("4 trials against 2", PLAIN, {"trials": 2}),
    quieter("2 features against 1", PLAIN, {"features": 1}),
    quieter("drift between inputs in both", replace(SEVERAL, drift=0.5)),
    quieter("drift between inputs in one", SEVERAL, {"drift": 0.5}),
    quieter("trial offsets in both", replace(SEVERAL, offsets=0.2)),
    quieter("trial offsets in one", SEVERAL, {"offsets": 0.2}),
    quieter("trial offsets, one input", System(offsets=0.2)),
    quieter("trial offsets, 2 trials of one input", System(trials=2, offsets=0.2)),
    quieter("gain scatter of 1 %, all shared", replace(SEVERAL, gains=0.01)),
    quieter("gain scatter of 1 %, one input", System(gains=0.01)),
    quieter("faint trial offsets", replace(SEVERAL, offsets=0.04)),
]
SHORT = System(steps=512, floor=0.1)
EQUAL = [
    Equal("nothing shared", SHORT, "nothing"),
    Equal("inputs shared", SHORT, "inputs"),
    Equal("inputs and noise shared", SHORT, "all"),
    Equal("noisy, nothing shared", replace(SHORT, noise=3), "nothing"),
    Equal("slow (pole 0.95), nothing shared", replace(SHORT, pole=0.95), "nothing"),
    Equal("trial offsets, inputs and noise shared", replace(SHORT, offsets=0.1), "all"),
    Equal("gain scatter of 2 %, inputs and noise shared", replace(SHORT, gains=0.02), "all"),
    Equal("degree 2, nothing shared", SHORT, "nothing", "degree_2"),
    Equal("degree 2 of a linear circuit, all shared", replace(SHORT, square=0), "all", "degree_2"),
    Equal("a score, inputs and noise shared", SHORT, "all", "delay2"),
]
