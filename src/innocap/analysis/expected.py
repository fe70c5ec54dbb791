"""What a point is set beside: the digitiser's floor, and the closed form of its circuit."""

from contextlib import suppress

import numpy as np

from innocap.analysis.findings.memory import LeadIns
from innocap.analysis.result import PointResult
from innocap.analysis.trials import Trials
from innocap.capacity.arrays import Array, Samples
from innocap.capacity.floor import without_floor
from innocap.errors import InputError


def add_floor(result: PointResult, trials: Trials) -> None:
    """The floor is taken under drive where it can be: at rest, rounding hides some of it."""
    if not (silent := trials.controls("floor")):
        return
    result.floor = result.silent_floor = _covariance(silent)
    if not (split := result.split):
        return
    lead_ins, own = LeadIns.of(trials), None
    driven = lead_ins.noise() if lead_ins else None
    if driven is not None and _is_floor(floor := _covariance([driven]), result.floor, trials):
        with suppress(InputError):  # They are noisier than the trials themselves.
            own, result.floor = without_floor(split, [driven]), floor
    result.floor_c_i = split.share(result.floor)
    own = own or without_floor(split, silent)
    result.c_ip_without_floor, result.resolved_rank = own.c_ip, own.resolved_rank
    result.c_ip_without_floor_interval = own.c_ip_interval
    if own.resolved_rank < split.rank:
        result.notes.append(
            "C_ip without floor counts only the directions that rise above the floor (the resolved "
            "rank), so it is a lower bound on the circuit's own"
        )


def _is_floor(driven: Array, silent: Array, trials: Trials) -> bool:
    """Drive adds no more than rounding to a floor. Far more is drift between the lead-ins.

    With one clock they may also round alike, and then show less than silence does.
    """
    scaling = trials.records[trials.rows("floor")[0]].scaling
    volts_per_code = np.array([scaling[row][1] for row in trials.channels.values()])
    least = np.diag(silent).mean()
    return bool(least < np.diag(driven).mean() < 2 * (least + np.mean(volts_per_code**2) / 12))


def _covariance(records: list[Samples]) -> Array:
    return np.asarray(np.mean([np.atleast_2d(np.cov(x, rowvar=False)) for x in records], axis=0))


def add_closed_form(result: PointResult, trials: Trials) -> None:
    """What the protocol and the bench lead one to expect, for the readout as it was selected."""
    from pydantic import ValidationError

    from innocap.bench import Bench
    from innocap.protocol import KNOB, Protocol
    from innocap.theory import bench_model

    header, sampling = trials.origin.header, trials.sampling
    try:
        protocol = Protocol.model_validate(header.protocol).at(trials.coords)
        bench = Bench.model_validate(header.bench)
    except ValidationError:
        raise InputError("the stored protocol or bench is from another version") from None
    result.temperature = temperature = protocol.noise.temperature
    if gain := bench.network.measured_noise_gain:
        result.measured_temperature = temperature * (gain / bench.network.noise_gain) ** 2
    knobs = {key: value for key, value in trials.coords.items() if key.startswith(KNOB)}
    with suppress(InputError):  # A knob that the circuit's description lacks, or too many taps.
        result.model = bench_model(
            protocol,
            bench.changed(knobs) if bench.circuit else bench,
            sampling.symbol_time,
            sampling.samples_per_symbol,
            result.floor,
            taps=trials.taps,
            cutoff=trials.cutoff,
            channels=[row - 1 for row in trials.channels.values()],  # Row 0 is the reference.
            exact_only=True,
        )
    if result.model:
        result.theory_c_ip = float(result.model.c_ip(temperature))
