"""Figures of one point: its capacities by task, sector and direction, and then its trials."""

from contextlib import suppress
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from matplotlib.typing import ColorType

from innocap.analysis.findings.interference import Spectrum
from innocap.analysis.result import (
    FIELDS,
    PointResult,
    Share,
    crossed_shares,
    sector_shares,
    task_shares,
)
from innocap.analysis.scores import Score
from innocap.capacity.arrays import Array
from innocap.capacity.geometry import Geometry
from innocap.capacity.intervals import quote
from innocap.capacity.split import Split
from innocap.capacity.tasks import TaskCapacities
from innocap.errors import InputError
from innocap.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Panel,
    Plot,
    error_bars,
    key,
    key_interval,
    markers,
    plain,
    shades,
)

INPUT_SHARE = "input, \N{GREEK SMALL LETTER GAMMA}"
SUMS = ("task_total", "nonlinear")
PLANE_STEPS, EXAMPLE_STEPS = 12, 80
MOST_SCORES = 2
DOTS = 400
AVERAGED = 1, 2, 4, 16, 64, 256


def tasks(point: PointResult) -> Plot | None:
    if not (result := point.tasks):
        return None
    caption = (
        f"Polynomials of past inputs score {quote(result.total, result.total_interval)} in all, "
        f"and those of degree 2 and up {quote(result.nonlinear, result.nonlinear_interval)}, "
        "once what chance gives is taken off. Each task counts at its longest delay."
    )
    if result.unexplained is not None:
        caption += " Unexplained is the input capacity that these tasks do not reach."
    shares = [s for s in task_shares(point) if s.shown and s.name not in SUMS]
    degrees = {g: s.heading for g in result.tasks for s in shares if s.name == f"degree_{g}"}
    panels = [partial(_bars, "By degree", shares), partial(_memory, result, degrees)]
    return Plot("Capacity by degree and delay", caption, panels)


def averaging(point: PointResult) -> Plot | None:
    if not point.split:
        return None
    caption = (
        "C_ip if the readout were the mean of several trials, which divides the innovation by "
        "their number. Past the trials taken it is foretold, as far as the data resolve it."
    )
    return Plot(
        "Capacity against averaged shots", caption, [partial(_capacity_averaged, point.split)]
    )


def _capacity_averaged(split: Split, axes: Axes) -> None:
    _averaged(axes, split, "c_ip", split.trials // split.inputs)
    axes.axhline(split.rank, color=GREY, linewidth=1)
    key(axes, "-", "rank", GREY, linewidth=1)
    axes.set(ylabel="input capacity", ylim=(0, 1.05 * split.rank))


def _averaged(axes: Axes, single: Split | Score, name: str, taken: int) -> None:
    """The field `name` against the number of trials averaged, as far as that can be known."""
    means = {}
    with suppress(InputError):
        for count in sorted({taken, *AVERAGED}):
            means[count] = single.averaged(count)
    axes.set_xscale("log")
    for label, face, counts in [
        ("measured", BLUE, [count for count in means if count <= taken]),
        ("foretold", "white", [count for count in means if count > taken]),
    ]:
        if counts:
            values = [getattr(means[count], name) for count in counts]
            ends = [getattr(means[count], f"{name}_interval") for count in counts]
            markers(axes, counts, values, ends, BLUE, mfc=face, label=label)
    ticks = [count for count in AVERAGED if count <= max(means)]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.set_xlabel("trials averaged")


def score(point: PointResult) -> Plot | None:
    panels: list[Panel] = []
    for each in list(point.scores.values())[:MOST_SCORES]:
        panels += [partial(_example, each), partial(_error_averaged, each)]
    caption = "The weights are fitted to other steps than those on which they are judged."
    if len(point.scores) > MOST_SCORES:
        caption += f" Of {len(point.scores)} tasks, the first {MOST_SCORES} are drawn."
    return Plot("Computing with the readout", caption, panels) if panels else None


def _example(score: Score, axes: Axes) -> None:
    assert score.example is not None
    target, estimate = score.example[:, :EXAMPLE_STEPS]
    axes.plot(target, color=GREY, label="target")
    axes.plot(estimate, color=BLUE, linewidth=1, label="held-out estimate from one trial")
    axes.set(title=plain(score.task), xlabel="step", ylabel="value of the target")


def _error_averaged(score: Score, axes: Axes) -> None:
    _averaged(axes, score, "nmse", score.trials)
    if score.baseline is not None:
        axes.axhline(score.baseline, color=GREY, linewidth=1)
        key(axes, "-", "linear baseline", GREY, linewidth=1)
    axes.set(title=plain(score.task), ylabel="NMSE", ylim=(0, 1.1 * axes.dataLim.y1))


def sectors(point: PointResult) -> Plot | None:
    panels: list[Panel] = []
    captions = []
    for shares, title, caption in [
        (
            crossed_shares(point),
            "The rank, by the crossed design",
            "The crossed design replays the injected noise. Noise alone and input x noise are the "
            "paper's noise and mixed capacity. Unrecorded differs between repeats of one pair.",
        ),
        (
            sector_shares(point),
            "Innovation, by its own past",
            "Remembered innovation is linear in that of past steps, remembered x input takes the "
            "input too, and fresh is the rest, which mostly arrived since the last step.",
        ),
    ]:
        if shares:
            panels.append(partial(_bars, title, shares))
            captions.append(caption)
    return Plot("Sectors", " ".join(captions), panels) if panels else None


def geometry(point: PointResult) -> Plot | None:
    if not ((shape := point.geometry) and point.split):
        return None
    caption = "Each direction of the whitened readout has variance 1, split between the two parts."
    panels = [partial(_gammas, shape, point.split.gamma_interval)]
    if len(shape.gamma) > 1:
        panels.append(partial(_ellipses, shape))
        caption += " The ellipsoids are cut through the most and the least predictable direction."
    return Plot("Gammas and ellipsoids", caption, panels)


def _bars(title: str, shares: list[Share], axes: Axes) -> None:
    """Each bar has its name and its value above it."""
    values, intervals = [share.value for share in shares], [share.interval for share in shares]
    parts = [_part(share.name) for share in shares]
    colours, errors = [colour for colour, _ in parts], error_bars(intervals, values)
    axes.barh(range(len(shares)), values, 0.35, color=colours, xerr=errors, ecolor=INK)
    for place, share in enumerate(shares):
        digits = quote(share.value, share.interval).split()[0]
        axes.text(0, place - 0.24, f"\N{EN SPACE}{share.heading}: {digits}")
    for colour, label in parts:
        key(axes, "s", label, colour, markersize=7)
    key_interval(axes, "-")
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.spines["left"].set_visible(False)
    low, high = min(0, np.min(intervals)), max(0, np.max(intervals))
    axes.set_xlim(low, high + 0.03 * (high - low) or 1)
    axes.set(title=title, xlabel="capacity", yticks=[], ylim=(max(len(shares), 3) - 0.6, -0.7))


def _part(name: str) -> tuple[str, str]:
    """The colour of a share, and what that stands for."""
    if name == "unexplained":
        return GREY, "input, beyond these tasks"
    return (
        (BLUE, "input") if name.startswith(("degree", "crossed_input")) else (ORANGE, "innovation")
    )


def _memory(result: TaskCapacities, degrees: dict[int, str], axes: Axes) -> None:
    """Drawn to a little past the last delay that clearly holds capacity."""
    highest = max(result.by_delay.values())
    held = [lag for lag, (low, _) in result.by_delay_interval.items() if low > highest / 100]
    reach = max(held, default=len(result.by_delay)) * 5 // 4 + 5
    for degree, colour in zip(degrees, shades(len(degrees)), strict=True):
        values = result.memory(degree)[:reach]
        delays = np.arange(len(values))
        marker = "o" if len(values) < 40 else ""
        axes.plot(delays, values, marker=marker, color=colour, label=degrees[degree])
        low, high = result.memory_interval(degree)[:reach].T
        axes.fill_between(delays, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title="By delay", xlabel="delay (steps)", ylabel="capacity")
    key(axes, "-", "95 % interval", (INK, 0.2), linewidth=7)


def _gammas(shape: Geometry, intervals: Array, axes: Axes) -> None:
    gamma, directions = shape.gamma, np.arange(1, len(shape.gamma) + 1)
    if len(gamma) <= 40:
        axes.bar(directions, gamma, 0.7, color=BLUE, label=INPUT_SHARE)
        axes.bar(
            directions, 1 - gamma.clip(0), 0.7, gamma.clip(0), color=ORANGE, label="innovation"
        )
    else:
        axes.fill_between(directions, gamma, step="mid", color=BLUE, label=INPUT_SHARE)
        axes.fill_between(
            directions, gamma.clip(0), 1, step="mid", color=ORANGE, label="innovation"
        )
    axes.vlines(directions, *intervals.T, color=INK, linewidth=min(1.2, 40 / len(gamma)))
    tau = shape.subspace.tau
    axes.axhline(1 - tau, color=INK, linestyle="--", linewidth=0.8)
    key_interval(axes)
    key(axes, "--", f"innovation of \N{GREEK SMALL LETTER TAU} = {tau:g}", linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="direction", ylabel="fraction of the variance", xlim=(0.3, len(gamma) + 0.7))


def _ellipses(shape: Geometry, axes: Axes) -> None:
    axes.add_patch(Ellipse((0, 0), 2, 2, fill=False, color=GREY, label="whole readout"))
    for ellipsoid, colour, label in [
        (shape.predictable, BLUE, "predictable"),
        (shape.innovation, ORANGE, "innovation"),
    ]:
        width, height = 2 * ellipsoid.semiaxes[[0, -1]]
        axes.add_patch(Ellipse((0, 0), width, height, fc=(colour, 0.2), ec=colour, label=label))
    axes.set(xlabel="direction 1 (whitened)", ylabel=f"direction {len(shape.gamma)} (whitened)")
    axes.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale_view()


def cloud(point: PointResult) -> Plot | None:
    if not (point.cloud and point.split):
        return None
    x, dots, iq = point.cloud.head, point.cloud.residuals, point.cloud.iq
    unit = " (V)" if point.origin.kind == "measured" else " (as recorded)"
    names = [plain(point.features[column], 20) + unit for column in point.cloud.columns]
    caption = f"{len(x)} trials of one input about their mean."
    liveliest = int(x.mean(axis=0).var(axis=0).argmax())
    panels = [partial(_trace, x[..., liveliest], names[liveliest])]
    if len(names) == 1:
        panels.append(partial(_histogram, dots, names[0]))
    else:
        pair = np.ix_(point.cloud.columns, point.cloud.columns)
        floor = None if point.floor is None else point.floor[pair]
        panels.append(partial(_constellation, x[:, :PLANE_STEPS], names, iq))
        panels.append(partial(_residuals, dots, point.split.noise[pair], floor, names))
        caption += " The last panel lays all steps over each other."
    return Plot("The I/Q cloud" if iq else "The trials about their mean", caption, panels)


def _trace(x: Array, name: str, axes: Axes) -> None:
    axes.plot(x.T, color=ORANGE, alpha=0.5, linewidth=0.7)
    key(axes, "-", "single trials", ORANGE, linewidth=0.7)
    axes.plot(x.mean(axis=0), color=BLUE, label="their mean")
    axes.set(title="The first steps", xlabel="step", ylabel=name)


def _histogram(residuals: Array, name: str, axes: Axes) -> None:
    axes.hist(residuals, 40, histtype="stepfilled", color=ORANGE, label="single trials")
    axes.locator_params(axis="x", nbins=5)
    axes.set(title="Less the mean", xlabel=name, ylabel="count")


def _constellation(x: Array, names: list[str], in_phase_plane: bool, axes: Axes) -> None:
    mean = x.mean(axis=0)
    spokes = np.stack([x, np.broadcast_to(mean, x.shape), x * np.nan], axis=2).reshape(-1, 2)
    axes.plot(*spokes.T, color=ORANGE, linewidth=0.5, alpha=0.4)
    axes.plot(*x.reshape(-1, 2).T, ".", color=ORANGE, label="single trials")
    axes.plot(*mean.T, "o", color=BLUE, label="their mean")
    axes.set_aspect("equal" if in_phase_plane else "auto", adjustable="datalim")
    axes.locator_params(nbins=5)
    axes.set(title=f"{len(mean)} steps in the plane", xlabel=names[0], ylabel=names[1])


def _residuals(
    dots: Array, noise: Array, floor: Array | None, names: list[str], axes: Axes
) -> None:
    shown = dots[:: len(dots) // DOTS + 1]
    axes.plot(*shown.T, ".", color=ORANGE, alpha=0.5, mew=0, label="single trials")
    _ellipse(axes, noise, INK, "innovation")
    if floor is not None and np.trace(floor) > 1e-3 * np.trace(noise):  # Or it is a speck.
        _ellipse(axes, floor, GREY, "floor")
    axes.locator_params(nbins=5)
    axes.set(title="Less the mean", xlabel=names[0], ylabel=names[1])


def _ellipse(axes: Axes, covariance: Array, colour: ColorType, label: str) -> None:
    variances, directions = np.linalg.eigh(covariance)
    width, height = 4 * np.sqrt(variances.clip(0))
    angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
    style = {"fill": False, "color": colour, "label": f"{label}, 2 s.d.", "zorder": 3}
    axes.add_patch(Ellipse((0, 0), width, height, angle=angle, **style))


def drift(point: PointResult) -> Plot | None:
    if not (point.diagnosis and (trend := point.diagnosis.drift)):
        return None
    caption = (
        f"Each trial against the mean of the {_repeats(point)}: its gain, and its distance as "
        "a capacity. On a steady bench both only scatter; drift shows as a ramp within each input."
    )
    if point.diagnosis.drift_free and FIELDS["c_i_drift_free"].when(point):
        caption += f" With the drift taken out, C_i is {quote(*point.diagnosis.drift_free)}."
    panels = [
        partial(_in_order, 100 * (trend.gain - 1), "gain error (%)", BLUE),
        partial(_in_order, trend.noise, "its own innovation capacity", ORANGE),
    ]
    return Plot("Drift", caption, panels)


def _in_order(values: Array, label: str, colour: ColorType, axes: Axes) -> None:
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.plot(values, "o", color=colour, label="one trial, against the mean of its repeats")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="trials examined, in the order taken", ylabel=label)


def spectrum(point: PointResult) -> Plot | None:
    if not (point.diagnosis and (density := point.diagnosis.spectrum) and density.noise.any()):
        return None
    caption = (
        f"The spectrum of what differs between {_repeats(point)}, summed over the whitened "
        f"directions. Its area is {'the unrecorded part of ' if point.crossed else ''}C_i. "
        "A sharp line is interference, aliased by the step rate."
    )
    if density.floor is not None:
        caption += " The floor was recorded with no drive and no injected noise."
    unit = "Hz" if point.sampling.symbol_time else "cycles per step"
    return Plot("The spectrum of the innovation", caption, [partial(_densities, density, unit)])


def _densities(density: Spectrum, unit: str, axes: Axes) -> None:
    axes.set_yscale("log")
    axes.minorticks_off()
    axes.plot(density.frequency, density.noise, color=ORANGE, lw=0.9, label="innovation", zorder=3)
    if density.floor is not None and density.floor.any():
        axes.plot(density.frequency, density.floor, color=GREY, lw=0.9, label="floor")
    low, high = axes.get_ylim()
    axes.set_ylim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:.0e}"))
    axes.set(xlabel=f"frequency ({unit})", ylabel=f"capacity per {unit.replace('cycles', 'cycle')}")


def _repeats(point: PointResult) -> str:
    return f"repeats of one input{' and noise record' if point.crossed else ''}"


_IN_ORDER = tasks, score, averaging, sectors, geometry, cloud, drift, spectrum
FIGURES = {make.__name__: make for make in _IN_ORDER}
"""Each gives its plot, or None when the point holds no data for it."""
