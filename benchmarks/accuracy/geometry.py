"""How often the geometry makes each claim, on readouts for which it is known to be true or false.

python -m benchmarks.accuracy.geometry [SEEDS]
"""

import sys
from functools import partial

import numpy as np
from scipy import signal

from innocap.capacity.geometry import geometry

TRIALS = 4


def readout(rng, gamma=0.2, features=1, steps=2000, slow=0.0, time=1):
    """The share `slow` of the noise decays over `time` steps, and the rest is white."""
    pole = np.exp(-1 / time)
    fresh = rng.normal(size=(TRIALS, steps + 5 * time, features))
    noise = signal.lfilter([np.sqrt(slow * (1 - pole**2))], [1, -pole], fresh, axis=1)[:, -steps:]
    noise += np.sqrt(1 - slow) * rng.normal(size=noise.shape)
    return np.sqrt(gamma) * rng.normal(size=(steps, features)) + np.sqrt(1 - gamma) * noise


def counts(rng):
    return rng.poisson(30 + 3 * rng.uniform(-1, 1, (2000, 1)), (TRIALS, 2000, 1))


CLAIMS = {
    "the subspace has a direction": lambda shape: shape.subspace.dimension > 0,
    "a direction is predictable": lambda shape: shape.predictable.dimension > 0,
    "A.2 holds": lambda shape: shape.assumptions.verdict == "holds",
    "the entropy bound holds": lambda shape: shape.bounds().entropy.status == "holds",
}
SUBSPACE, PREDICTABLE, A2, BOUND = CLAIMS


def rows():
    """The readout's name, its maker, the claim, and whether that is true."""
    yield "20 gammas of 0.55", lambda rng: readout(rng, 0.55, 20), SUBSPACE, False
    yield "20 gammas of 0.4", lambda rng: readout(rng, 0.4, 20), SUBSPACE, True
    yield "20 gammas of 0", lambda rng: readout(rng, 0, 20), PREDICTABLE, False
    yield "White noise", readout, A2, True
    yield "White noise, 6,000 steps", partial(readout, steps=6000), A2, True
    for slow, time in (0.03, 20), (0.02, 50), (0.01, 200), (0.005, 50):
        name = f"{slow:.1%} of the noise lasts {time} steps"
        yield name, partial(readout, slow=slow, time=time), A2, False
    yield "The same, 6,000 steps", partial(readout, steps=6000, slow=0.005, time=50), A2, False
    yield "Poisson counts of mean 30", counts, BOUND, False


def main(seeds=100):
    print("| Readout | Claim | It is | Made in |\n" + "|---" * 4 + "|")
    for name, make, claim, true in rows():
        made = [CLAIMS[claim](geometry(make(np.random.default_rng(i)))) for i in range(seeds)]
        print(f"| {name} | {claim} | {str(true).lower()} | {np.mean(made):.0%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
