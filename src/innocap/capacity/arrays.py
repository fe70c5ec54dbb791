"""Checking and shaping the arrays that users pass in, and whitening them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from innocap.errors import InputError

Array: TypeAlias = NDArray[np.float64]
Samples: TypeAlias = NDArray[Any]
"""Real numbers of any type, as they were recorded."""

AXES = ("input", "trial", "step", "feature")
CROSSED_AXES = ("input", "noise record", "repeat", "step", "feature")
SYMBOL_AXES = ("input", "step", "channel")
SPELLINGS = {
    "noise record": ("noise_record",),
    "repeat": ("trial",),
    "channel": ("input_channel", "feature"),
}
"""Other names that a DataArray may give an axis."""
MOST_FEATURES = 2000
NAMED_GAPS = 5
"""Runs of missing steps that a note lists before it counts the rest."""
OFFER_TRIM = "or pass trim=True to keep only the steps that every trial has"


@dataclass(frozen=True)
class Trimmed:
    """A readout without the steps that any of its trials lacks."""

    x: Samples
    kept: NDArray[np.intp]
    """For each step of x, its place in the trials as they were given."""
    left_out: str
    """A sentence that says which steps are gone; empty if none is."""


def as_trials(x: ArrayLike, *, single: bool = False, ragged: bool = False) -> Samples:
    """x as real (inputs, trials, steps, features). With `single`, (steps, features) is one trial.

    A DataArray is ordered by its names, and a complex feature becomes I, then Q. With `ragged`,
    masked values and the ends of short trials become NaN, for `trimmed` to leave out. Values are
    not looked at, since that costs a pass over them: see `require_finite`.
    """
    array = arranged(x, AXES, ragged=ragged)
    if array.ndim == 2 and not single and hasattr(x, "dims"):
        array = array[None]  # Its names show it to be one trial, and the caller will say so.
    if not (2 if single else 3) <= array.ndim <= 4:
        raise InputError(
            f"x has shape {array.shape}, and it must be "
            + ("(steps, features), " if single else "")
            + "(trials, steps, features) or (inputs, trials, steps, features); for a single "
            "feature pass x[..., None]"
        )
    return real_features(array)[(np.newaxis,) * (4 - array.ndim)]


def as_symbols(u: ArrayLike, inputs: int, steps: int) -> Array:
    """u as finite (inputs, steps, channels), for a readout with so many inputs and steps."""
    array = arranged(u, SYMBOL_AXES, "u")
    shape = array.shape
    if inputs == 1 and shape[:2] != (1, steps):
        array = array[None]
    if array.shape[:2] != (inputs, steps) or array.ndim > 3:
        wanted = (inputs, steps) if inputs > 1 else (steps,)
        raise InputError(
            f"u has shape {shape}, and to match x it must be {wanted}, or that with a last axis "
            "of channels: one symbol for each step, the same in every trial. The last two axes of "
            "x are steps and features, so for a single feature pass x[..., None]"
        )
    array = real_features(array.reshape(inputs, steps, -1))
    require_finite(array, "u", SYMBOL_AXES)
    return array.astype(np.float64, copy=False)


def as_readout(x: ArrayLike, features: int) -> Samples:
    """x as real, finite (..., features), for weights that were fitted to so many features."""
    readout = real_features(arranged(x, AXES, "the readout"))
    if readout.shape[-1:] != (features,):
        raise InputError(
            f"the readout has shape {readout.shape}, and its last axis must hold the "
            f"{features} features that were fitted, in the same order"
        )
    require_finite(readout, "the readout")
    return readout


def arranged(x: Any, axes: Sequence[str], name: str = "x", *, ragged: bool = False) -> Samples:
    """x as an array of numbers whose axes are the last of `axes`, without a copy where possible.

    Lists are walked, since NumPy would drop the masks and the dimension names of their items.
    """
    if isinstance(x, Mapping):
        raise InputError(f"{name} is a {type(x).__name__}; pass one of its arrays")
    if hasattr(x, "dims") and hasattr(x, "transpose"):
        x = _ordered_by_name(x, axes, name)
    if isinstance(x, np.ndarray) and x.dtype == object and x.ndim:
        x = list(x)
    if isinstance(x, Sequence) and not isinstance(x, str | bytes) and not _is_flat(x):
        return _stacked([arranged(item, axes, name, ragged=ragged) for item in x], name, ragged)
    try:
        array = np.asanyarray(x)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, in a rectangular array: {error}") from None
    if array.dtype.kind not in "biufc":
        held = array.dtype if array.ndim else f"a {type(x).__name__}"
        raise InputError(f"{name} must hold numbers, in an array, and it holds {held}")
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}")
    if np.ma.is_masked(array):
        if not ragged:
            raise InputError(f"{name} has masked values; {_remedy_for_gaps(name)}")
        array = np.where(np.ma.getmaskarray(array), np.nan, np.asarray(array))
    return np.asarray(array)


def _is_flat(items: Sequence[Any]) -> bool:
    return all(isinstance(item, Number) for item in items)


def _ordered_by_name(x: Any, axes: Sequence[str], name: str) -> Any:
    """The values of a DataArray, in the order of `axes` from the first one that it names."""
    if list(x.dims) == [f"dim_{i}" for i in range(x.ndim)]:  # What xarray calls unnamed axes.
        return x.values
    place = {word: i for i, axis in enumerate(axes) for word in (axis, *SPELLINGS.get(axis, ()))}
    places = [place.get(dim, -1) for dim in x.dims]
    if -1 in places or len(set(places)) < len(places) or place["step"] not in places:
        raise InputError(
            f"{name} has the dimensions {tuple(x.dims)}, and they must be 'step' and any of "
            f"{', '.join(repr(axis) for axis in axes if axis != 'step')}, in any order; rename "
            f"them with {name}.rename, or pass {name}.values with its axes in the order "
            f"({', '.join(axes)})"
        )
    absent = [i for i in range(len(axes)) if i not in places]
    values = np.expand_dims(x.values.transpose(np.argsort(places)), absent)
    return values[(0,) * min(places)]


def _stacked(items: list[Samples], name: str, ragged: bool) -> Samples:
    """Items along a new first axis. With `ragged`, those with fewer steps end in NaN."""
    shapes = sorted({item.shape for item in items})
    if len(shapes) == 1:
        return np.stack(items)
    only_steps = len(shapes[0]) > 1 and len({(*shape[:-2], shape[-1]) for shape in shapes}) == 1
    if not (only_steps and ragged):
        remedy = "give all the same shape"
        if name == "x" and only_steps:
            remedy = f"cut its trials to one length, {OFFER_TRIM}"
        elif name == "x" and len(shapes[0]) == 1:
            remedy = f"make each trial (steps, features), then cut them to one length {OFFER_TRIM}"
        raise InputError(
            f"{name} is not a rectangular array, since it holds shapes {shapes[0]} and "
            f"{shapes[-1]}; {remedy}"
        )
    kind = np.result_type(*{item.dtype for item in items}, np.nan)
    padded = np.full((len(items), *shapes[-1]), np.nan, kind)
    for item, out in zip(items, padded, strict=True):
        out[..., : item.shape[-2], :] = item
    return padded


def real_features(array: Samples) -> Samples:
    """The array with each complex entry of its last axis turned into two real ones: I, then Q."""
    if array.dtype.kind == "c":
        return np.ascontiguousarray(array).view(array.real.dtype)
    return array


def trimmed(x: Samples) -> Trimmed:
    """x, (..., steps, features), less each step at which any trial holds NaN or infinity."""
    steps = x.shape[-2]
    whole = np.isfinite(x).all(axis=-1).reshape(-1, steps).all(axis=0)
    kept, gone = np.flatnonzero(whole), np.flatnonzero(~whole)
    if not len(gone):
        return Trimmed(x, kept, "")
    if 2 * len(kept) < steps:
        raise InputError(
            f"only {len(kept):,} of {steps:,} steps are in every trial, and trim leaves out half "
            "at most; leave out the trials or features that lack the most, or cut the long trials"
        )
    runs = np.split(gone, np.flatnonzero(np.diff(gone) > 1) + 1)
    named = [f"{run[0]} to {run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs[:NAMED_GAPS]]
    if len(runs) > NAMED_GAPS:
        named.append(f"and {sum(map(len, runs[NAMED_GAPS:])):,} more")
    note = f"left out of every trial: {len(gone):,} of {steps:,} steps ({', '.join(named)})"
    return Trimmed(x[..., kept, :], kept, note)


def require_finite(x: Samples, name: str = "x", axes: Sequence[str] = AXES) -> None:
    """Name the first NaN or infinity. The last names in `axes` label the axes of x."""
    finite = np.isfinite(x)
    if finite.all():
        return
    first = np.unravel_index(finite.argmin(), x.shape)
    place = ", ".join(f"{axis} {i}" for axis, i in zip(axes[-x.ndim :], first, strict=True))
    raise InputError(
        f"{name} holds NaN or infinity ({x.size - finite.sum():,} values, the first at {place}); "
        + _remedy_for_gaps(name)
    )


def _remedy_for_gaps(name: str) -> str:
    if name == "x":
        return f"leave out the trials or features that hold them, {OFFER_TRIM}"
    return "leave out the parts that hold them"


def least_steps(features: int) -> int:
    """The fewest steps, over all inputs, from which a covariance can be estimated."""
    return max(16, features + features // 2)


def require_size(steps: int, features: int) -> None:
    """Refuse a readout whose covariance cannot be estimated. `steps` counts all inputs."""
    needed = least_steps(features)
    if steps < needed:
        raise InputError(
            f"too few steps: {features:,} features need {needed:,} or more, and there are "
            f"{steps:,}; record more steps, use fewer features, or check that the axes are "
            "(trials, steps, features)"
        )
    require_features(features)


def require_features(features: int) -> None:
    if features > MOST_FEATURES:
        raise InputError(
            f"there are {features:,} features and the limit is {MOST_FEATURES:,}; "
            "use fewer channels or taps"
        )


def precision(dtype: DTypeLike) -> float:
    """The relative rounding of values of this type. Integers are exact, as far as float64 goes."""
    kind = np.dtype(dtype)
    return float(np.finfo(kind.name if kind.kind == "f" and kind.itemsize < 8 else "float64").eps)


def whitener(covariance: Array, mean: Array, eps: float) -> Array:
    """W of shape (features, rank) with W.T @ covariance @ W = I, so that W @ W.T inverts it.

    A direction counts, however small, unless rounding could have made it: that of the values
    (`eps`, from `precision`, times their size) or of the covariance itself. Both scale with each
    feature's units, so the rank does not.
    """
    variance = np.maximum(np.diag(covariance), 0)
    rounding = (2 * eps) ** 2 * (mean**2 + variance) + 1e-14 * (len(mean) + 8) * variance
    scale = np.divide(1, np.sqrt(rounding), out=np.zeros_like(rounding), where=rounding > 0)
    values, vectors = np.linalg.eigh(scale[:, None] * covariance * scale)
    kept = values > 1
    weights: Array = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return weights
