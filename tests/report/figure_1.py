"""The paper's figure 1, from any seed."""

import innocap
from innocap.theory import fit_sweep
from tests.runs import measured


def figure_1(folder, seed, **overrides):
    """The points of figure 1, from another seed."""
    overrides |= {"seed": seed, "simulation.seed": seed}
    run = measured(folder, "paper-figure-1", "sim-rlc-direct", overrides)
    return innocap.analyze(run, tasks=False).points


def prediction_error(points):
    """The largest error of a fit to T = 0.01 and 1, against the closed form at the others."""
    used = [point for point in points if point.temperature in (0.01, 1)]
    fitted = fit_sweep([point.temperature for point in used], [point.split for point in used])
    return max(abs(fitted.c_ip(point.temperature) - point.theory_c_ip) for point in points)
