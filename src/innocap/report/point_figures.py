"""Figures of one point: its capacities by task, sector and direction, and then its trials."""

from contextlib import suppress

import numpy as np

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
from innocap.report.panel import (
    AREA,
    BLUE,
    GREY,
    INK,
    INTERVAL,
    ORANGE,
    Panel,
    Plot,
    Scale,
    log_ticks,
    shades,
    short,
)

INPUT_SHARE = "input, \N{GREEK SMALL LETTER GAMMA}"
SUMS = ("task_total", "nonlinear")
PLANE_STEPS, EXAMPLE_STEPS = 12, 80
MOST_SCORES = 2
DOTS = 400
MOST_APART = 40
"""Bars or markers that a panel has room to show one by one."""
AVERAGED = 1, 2, 4, 16, 64, 256
CIRCLE = np.array([turn(np.linspace(0, 2 * np.pi, 61)) for turn in (np.cos, np.sin)])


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
    panels = [_bars("By degree", shares), _memory(result, degrees)]
    return Plot("Capacity by degree and delay", caption, panels)


def averaging(point: PointResult) -> Plot | None:
    if not (split := point.split):
        return None
    caption = (
        "C_ip if the readout were the mean of several trials, which divides the innovation by "
        "their number. Past the trials taken it is extrapolated, as far as the data resolve it."
    )
    y = Scale("input capacity C_ip", 0, 1.05 * split.rank)
    panel = _averaged(split, "c_ip", split.trials // split.inputs, y)
    panel.level(split.rank, GREY, "rank")
    return Plot("Capacity against trials averaged", caption, [panel])


def _averaged(single: Split | Score, name: str, taken: int, y: Scale, title: str = "") -> Panel:
    """The field `name` against the number of trials averaged, as far as that can be known."""
    means = {}
    with suppress(InputError):
        for count in sorted({taken, *AVERAGED}):
            means[count] = single.averaged(count)
    ticks = {float(count): str(count) for count in AVERAGED if count <= max(means)}
    panel = Panel(Scale("trials averaged", ticks=ticks, log=True), y, title)
    for label, beyond in ("measured", False), ("extrapolated", True):
        if counts := [count for count in means if (count > taken) == beyond]:
            values = [getattr(means[count], name) for count in counts]
            ends = [getattr(means[count], f"{name}_interval") for count in counts]
            panel.markers(counts, values, ends, BLUE, label=label, hollow=beyond)
    return panel


def score(point: PointResult) -> Plot | None:
    panels: list[Panel] = []
    for each in list(point.scores.values())[:MOST_SCORES]:
        panels += [_example(each), _error_averaged(each)]
    caption = "The weights are fitted to other steps than those on which they are judged."
    if len(point.scores) > MOST_SCORES:
        caption += f" Of {len(point.scores)} tasks, the first {MOST_SCORES} are drawn."
    return Plot("Computing with the readout", caption, panels) if panels else None


def _example(score: Score) -> Panel:
    assert score.example is not None
    target, estimate = score.example[:, :EXAMPLE_STEPS]
    panel, steps = (
        Panel(_steps(), Scale("value of the target"), short(score.task)),
        range(len(target)),
    )
    panel.draw(steps, target, "-", GREY, label="target")
    panel.draw(steps, estimate, "-", BLUE, label="held-out estimate from one trial", size=1)
    return panel


def _error_averaged(score: Score) -> Panel:
    panel = _averaged(score, "nmse", score.trials, Scale("NMSE", 0), short(score.task))
    if score.baseline is not None:
        panel.level(score.baseline, GREY, "linear baseline")
    return panel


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
            panels.append(_bars(title, shares))
            captions.append(caption)
    return Plot("Sectors", " ".join(captions), panels) if panels else None


def geometry(point: PointResult) -> Plot | None:
    if not ((shape := point.geometry) and point.split):
        return None
    caption = "Each direction of the whitened readout has variance 1, split between the two parts."
    panels = [_gammas(shape, point.split.gamma_interval)]
    if len(shape.gamma) > 1:
        panels.append(_ellipses(shape))
        caption += " The ellipsoids are cut through the most and the least predictable direction."
    return Plot("Gammas and ellipsoids", caption, panels)


def _bars(title: str, shares: list[Share]) -> Panel:
    """Each bar has its name and its value above it."""
    ends = [0, *(end for share in shares for end in share.interval)]
    x = Scale("capacity", min(ends), max(ends) + 0.03 * (max(ends) - min(ends)) or 1)
    bottom, top = 0.6 - max(len(shares), 3), 0.7
    panel = Panel(x, Scale("", bottom, top, ticks={}), title)
    panel.draw(0, [bottom, top], "-", GREY, size=0.8)
    for place, share in enumerate(shares):
        colour, meaning = _part(share.name)
        sides = np.array([-1, -1, 1, 1]) * 0.175 - place
        panel.draw([0, share.value, share.value, 0], sides, AREA, colour)
        panel.draw(share.interval, -place, "-", INK)
        panel.key(AREA, meaning, colour)
        digits = quote(share.value, share.interval).split()[0]
        panel.texts.append((0, 0.24 - place, f"\N{EN SPACE}{share.heading}: {digits}"))
    panel.key("-", INTERVAL)
    return panel


def _part(name: str) -> tuple[str, str]:
    """The colour of a share, and what that stands for."""
    if name == "unexplained":
        return GREY, "input, beyond these tasks"
    return (
        (BLUE, "input") if name.startswith(("degree", "crossed_input")) else (ORANGE, "innovation")
    )


def _memory(result: TaskCapacities, degrees: dict[int, str]) -> Panel:
    """Drawn to a little past the last delay that clearly holds capacity."""
    highest = max(result.by_delay.values())
    held = [lag for lag, (low, _) in result.by_delay_interval.items() if low > highest / 100]
    reach = max(held, default=len(result.by_delay)) * 5 // 4 + 5
    panel = Panel(Scale("delay (steps)", counts=True), Scale("capacity"), "By delay")
    for degree, colour in zip(degrees, shades(len(degrees)), strict=True):
        values = result.memory(degree)[:reach]
        delays = np.arange(len(values))
        panel.draw(delays, values, "-", colour, label=degrees[degree])
        if len(values) < MOST_APART:
            panel.draw(delays, values, "o", colour)
        panel.band(delays, result.memory_interval(degree)[:reach], colour)
    return panel


def _gammas(shape: Geometry, intervals: Array) -> Panel:
    gamma, directions = shape.gamma, np.arange(1, len(shape.gamma) + 1, dtype=float)
    x = Scale("direction", 0.3, len(gamma) + 0.7, counts=True)
    panel = Panel(x, Scale("fraction of the variance", min(gamma.min(), 0)))
    width = 0.7 if len(gamma) <= MOST_APART else 1
    panel.bars(directions, 1, width, ORANGE, "innovation")
    panel.bars(directions, gamma, width, BLUE, INPUT_SHARE)
    panel.draw(directions[:, None], intervals, "-", INK, size=min(1.2, MOST_APART / len(gamma)))
    panel.key("|", INTERVAL, size=9)
    tau = shape.subspace.tau
    panel.level(1 - tau, INK, f"innovation of \N{GREEK SMALL LETTER TAU} = {tau:g}", "--")
    return panel


def _ellipses(shape: Geometry) -> Panel:
    x, y = (Scale(f"direction {n} (whitened)", counts=True) for n in (1, len(shape.gamma)))
    panel = Panel(x, y, square=True)
    panel.draw(CIRCLE[0], CIRCLE[1], "-", GREY, label="whole readout", size=1)
    for ellipsoid, colour, label in [
        (shape.predictable, BLUE, "predictable"),
        (shape.innovation, ORANGE, "innovation"),
    ]:
        across, up = ellipsoid.semiaxes[[0, -1], None] * CIRCLE
        panel.draw(across, up, AREA, colour, alpha=0.2)
        panel.draw(across, up, "-", colour, label=label, size=1)
    return panel


def cloud(point: PointResult) -> Plot | None:
    if not (point.cloud and point.split):
        return None
    x, dots, iq = point.cloud.head, point.cloud.residuals, point.cloud.iq
    unit = " (V)" if point.origin.kind == "measured" else " (as recorded)"
    names = [short(point.features[column], 20) + unit for column in point.cloud.columns]
    caption = f"{len(x)} trials of one input about their mean."
    liveliest = int(x.mean(axis=0).var(axis=0).argmax())
    panels = [traces(x[..., liveliest], names[liveliest])]
    if len(names) == 1:
        panels.append(_histogram(dots, names[0]))
    else:
        pair = np.ix_(point.cloud.columns, point.cloud.columns)
        floor = None if point.floor is None else point.floor[pair]
        panels.append(constellation(x, names, iq))
        panels.append(_residuals(dots, point.split.noise[pair], floor, names))
        caption += " The last panel lays all steps over each other."
    return Plot("The I/Q cloud" if iq else "The trials about their mean", caption, panels)


def traces(x: Array, name: str) -> Panel:
    """From the (trials, steps) of one feature."""
    panel, steps = Panel(_steps(), Scale(name), "The first steps"), range(x.shape[1])
    panel.draw(steps, x, "-", ORANGE, label="single trials", size=0.7, alpha=0.5)
    panel.draw(steps, x.mean(axis=0), "-", BLUE, label="their mean")
    return panel


def _steps() -> Scale:
    return Scale("step", counts=True)


def _histogram(residuals: Array, name: str) -> Panel:
    counts, edges = np.histogram(residuals, MOST_APART)
    panel, width = Panel(Scale(name), Scale("count", 0), "Less the mean"), edges[1] - edges[0]
    panel.bars(edges[1:] - width / 2, counts, width, ORANGE, "single trials")
    return panel


def constellation(x: Array, names: list[str], iq: bool) -> Panel:
    """From the (trials, steps, 2) of two features, each trial joined to the mean."""
    x = x[:, :PLANE_STEPS]
    mean = x.mean(axis=0)
    panel = Panel(Scale(names[0]), Scale(names[1]), f"{len(mean)} steps in the plane", square=iq)
    across, up = np.stack(np.broadcast_arrays(x, mean), axis=2).reshape(-1, 2, 2).transpose(2, 0, 1)
    panel.draw(across, up, "-", ORANGE, size=0.5, alpha=0.4)
    panel.draw(across[:, 0], up[:, 0], "o", ORANGE, label="single trials", size=2)
    panel.draw(mean[:, 0], mean[:, 1], "o", BLUE, label="their mean")
    return panel


def _residuals(dots: Array, noise: Array, floor: Array | None, names: list[str]) -> Panel:
    panel = Panel(Scale(names[0]), Scale(names[1]), "Less the mean")
    across, up = dots[:: len(dots) // DOTS + 1].T
    panel.draw(across, up, "o", ORANGE, label="single trials", size=1.2, alpha=0.6)
    _ellipse(panel, noise, INK, "innovation")
    if floor is not None and np.trace(floor) > 1e-3 * np.trace(noise):  # Or it is a speck.
        _ellipse(panel, floor, GREY, "floor")
    return panel


def _ellipse(panel: Panel, covariance: Array, colour: str, label: str) -> None:
    variances, directions = np.linalg.eigh(covariance)
    across, up = 2 * directions * np.sqrt(variances.clip(0)) @ CIRCLE
    panel.draw(across, up, "-", colour, label=f"{label}, 2 s.d.", size=1)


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
        _in_order(100 * (trend.gain - 1), "gain error (%)", BLUE),
        _in_order(trend.noise, "its own innovation capacity", ORANGE),
    ]
    return Plot("Drift", caption, panels)


def _in_order(values: Array, label: str, colour: str) -> Panel:
    panel = Panel(Scale("trials examined, in the order taken", counts=True), Scale(label))
    panel.level(0, GREY)
    meaning = "one trial, against the mean of its repeats"
    panel.draw(range(len(values)), values, "o", colour, label=meaning)
    return panel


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
    return Plot("The spectrum of the innovation", caption, [_densities(density, unit)])


def _densities(density: Spectrum, unit: str) -> Panel:
    y = Scale(f"capacity per {unit.replace('cycles', 'cycle')}", log=True)
    panel = Panel(Scale(f"frequency ({unit})"), y)
    if density.floor is not None and density.floor.any():
        panel.draw(density.frequency, density.floor, "-", GREY, label="floor", size=0.9)
    panel.draw(density.frequency, density.noise, "-", ORANGE, label="innovation", size=0.9)
    decades = np.log10(np.concatenate([mark.y[mark.y > 0] for mark in panel.marks]))
    y.low, y.high = 10 ** np.floor(decades.min()), 10 ** np.floor(decades.max() + 1)
    y.ticks = log_ticks(y.low, y.high)
    return panel


def _repeats(point: PointResult) -> str:
    return f"repeats of one input{' and noise record' if point.crossed else ''}"


_IN_ORDER = tasks, score, averaging, sectors, geometry, cloud, drift, spectrum
FIGURES = {make.__name__: make for make in _IN_ORDER}
"""Each gives its plot, or None when the point holds no data for it."""
