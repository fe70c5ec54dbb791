"""Closed forms and fitted models, as functions on arrays. No I/O.

The envelope model needs the compiler, so it is imported on its own: `innocap.theory.envelope`.
"""

from innocap.theory.fits import InflatedModel, fit_inflation, fit_sweep
from innocap.theory.linear import LinearModel, bench_model, linear_model

__all__ = [
    "InflatedModel",
    "LinearModel",
    "bench_model",
    "fit_inflation",
    "fit_sweep",
    "linear_model",
]
