"""Choose the generator's rate for a point: the lowest that keeps the answer and fits the bench."""

import bisect
import math

from innocap.acquisition.playback import longest_upload
from innocap.bench import Bench, Limits
from innocap.config.units import spell
from innocap.errors import InputError
from innocap.protocol import LEAST_SYMBOLS, Protocol
from innocap.signals.sync import Frame

_LEAST_PER_CYCLE = 8
_ENOUGH_PER_CYCLE = 40
"""A staircase then carries a carrier's amplitude to 0.1 %."""
_ENOUGH_PER_SYMBOL = 20
"""With fewer, the sync marks would take much of the time."""
_TIMEBASE = 20e6
"""Divides the timebases of DAQ cards, so that they play its fractions exactly."""
_SWEEPS = 16
"""The digitiser's samples by which a trial is lengthened."""
_MOST_SLOWING = 1e-3
_MOST_STRETCH = 0.01
"""The share by which a device's fixed rate may change the symbol time."""


def choose_rate(protocol: Protocol, bench: Bench, limits: Limits) -> tuple[int, float]:
    """The generator's samples in a symbol, and in a second."""
    if limits.rates:
        return _fixed_rate(protocol, bench, limits)
    per_symbol = _samples_per_symbol(protocol, bench, limits)
    rate = per_symbol / protocol.drive.symbol_time
    if limits.shared_clock:
        return per_symbol, rate
    # A digitiser times a sharp edge only by seeing it pass from one sample to the next, which it
    # never would on a locked clock in a simple ratio. So the generator runs a little slow. No
    # circuit that rings down within a trial can tell so small a change of frequency.
    seconds = frame_of(protocol, bench, limits, per_symbol)[0].samples / rate
    slowing = _SWEEPS / bench.digitiser.rate / seconds
    return per_symbol, float(f"{rate * (1 - min(slowing, _MOST_SLOWING)):.9g}")


def frame_of(
    protocol: Protocol, bench: Bench, limits: Limits, per_symbol: int
) -> tuple[Frame, int]:
    """The frame and the longest upload, at so many generator samples to a symbol."""
    time = protocol.drive.symbol_time
    pace = 1.0 if limits.shared_clock else bench.digitiser.rate * time / per_symbol
    silence = protocol.washout * per_symbol
    body = silence + protocol.symbols * per_symbol
    frame = Frame(silence, body, tick=max(1, 1 / pace), washout=silence)
    return frame, longest_upload(limits, pace / (1 - _MOST_SLOWING * (not limits.shared_clock)))


def _enough(protocol: Protocol, limits: Limits) -> float:
    """Samples in a symbol beyond which nothing is gained. A card records as fast as it plays."""
    if limits.shared_clock:
        return math.inf
    drive = max(_ENOUGH_PER_SYMBOL, _ENOUGH_PER_CYCLE * protocol.drive.cycles)
    return max(drive, protocol.noise_per_symbol)


def _samples_per_symbol(protocol: Protocol, bench: Bench, limits: Limits) -> int:
    """On a generator that plays at any rate."""
    time, values = protocol.drive.symbol_time, _parts(protocol)
    holds = _holds(protocol, min(bench.generator.rate, limits.rate))
    holds = holds[: 1 + bisect.bisect_left(holds, _enough(protocol, limits) / values)]

    def too_long(hold: int) -> bool:
        return not _fits(protocol, bench, limits, hold * values)

    fitting = holds[: bisect.bisect(holds, False, key=too_long)]
    if not fitting:
        raise _does_not_fit(protocol, bench, limits, holds[0] * values)
    if limits.shared_clock:
        for hold in reversed(fitting[(len(fitting) - 1) // 2 :]):
            ticks = _TIMEBASE * time / (hold * values)
            if math.isclose(ticks, round(ticks)):
                return hold * values
    return fitting[-1] * values


def _parts(protocol: Protocol) -> int:
    """The fewest equal parts of a symbol in each of which the noise and the mask stand still."""
    return math.lcm(protocol.noise_per_symbol, protocol.drive.nodes)


def _holds(protocol: Protocol, fastest: float) -> range:
    """The numbers of generator samples that each of those parts could take."""
    values, drive = _parts(protocol), protocol.drive
    part_rate = values / drive.symbol_time
    least = math.ceil(max(1, _LEAST_PER_CYCLE * drive.cycles / values))
    most = int(fastest / part_rate * (1 + 1e-9))
    if most < least:
        remedy = "lower noise.rate or drive.carrier"
        if drive.nodes > 1:
            node_rate = spell(drive.nodes / drive.symbol_time, "S/s")
            remedy = f"raise drive.symbol_time, or make noise.rate a low multiple of {node_rate}"
        raise InputError(
            f"the drive and noise.rate need {spell(least * part_rate, 'S/s')}, and the "
            f"generator plays {spell(fastest, 'S/s')} at most; raise generator.rate if the "
            f"instrument allows, or {remedy}"
        )
    return range(least, most + 1)


def _fixed_rate(protocol: Protocol, bench: Bench, limits: Limits) -> tuple[int, float]:
    """Of the device's rates that give the truest symbol time, the lowest that is enough."""
    time, enough = protocol.drive.symbol_time, _enough(protocol, limits)
    multiple = _parts(protocol) if protocol.noise.rate else protocol.drive.nodes
    least = math.ceil(max(1, _LEAST_PER_CYCLE * protocol.drive.cycles / multiple))
    offers = []
    for rate in _offered_rates(bench, limits):
        per_symbol = multiple * max(least, round(rate * time / multiple))
        stretch = round(abs(per_symbol / rate / time - 1), 5)
        offers.append((stretch, max(0, 1 - per_symbol / enough), rate, per_symbol))
    offers.sort(key=lambda offer: (offer[:2], -offer[2] if limits.shared_clock else offer[2]))
    stretch, _, rate, per_symbol = offers[0]
    if stretch > _MOST_STRETCH:
        raise InputError(
            f"the generator plays only at {', '.join(spell(r, 'S/s') for r in limits.rates)}, "
            f"where the nearest symbol that suits the carrier, the mask and noise.rate lasts "
            f"{spell(per_symbol / rate, 's')}; set drive.symbol_time to that and scale them with "
            "it, or leave noise.rate out"
        )
    for stretch, _, own_rate, own in offers:
        if stretch <= _MOST_STRETCH and _fits(protocol, bench, limits, own):
            return own, own_rate
    raise _does_not_fit(protocol, bench, limits, per_symbol)


def playable_rate(wanted: float, bench: Bench, limits: Limits) -> float:
    """A test signal's rate: the one wanted, or the nearest of a device's fixed rates."""
    rates = _offered_rates(bench, limits) if limits.rates else [wanted]
    return min(rates, key=lambda rate: abs(math.log(rate / wanted)))


def _offered_rates(bench: Bench, limits: Limits) -> list[float]:
    """A device's fixed rates, as far as the bench file allows them."""
    if rates := [rate for rate in limits.rates if rate <= bench.generator.rate * (1 + 1e-9)]:
        return rates
    raise InputError(
        f"the generator plays at {spell(min(limits.rates), 'S/s')} or more; raise generator.rate"
    )


def _fits(protocol: Protocol, bench: Bench, limits: Limits, per_symbol: int) -> bool:
    frame, room = frame_of(protocol, bench, limits, per_symbol)
    return frame.samples <= room


def _does_not_fit(protocol: Protocol, bench: Bench, limits: Limits, per_symbol: int) -> InputError:
    frame, room = frame_of(protocol, bench, limits, per_symbol)
    rate = per_symbol / protocol.drive.symbol_time
    fit = protocol.symbols - math.ceil((frame.samples - room) / per_symbol)
    where = "generator" if room == limits.samples else "digitiser"
    remedy = f"lower symbols to {fit} and raise inputs" if fit >= LEAST_SYMBOLS else "lower washout"
    if where == "digitiser":
        remedy += ", or lower digitiser.rate"
    return InputError(
        f"one trial lasts {spell(frame.samples / rate, 's')}, and the {where}'s memory holds "
        f"{spell(room / rate, 's')}; {remedy}"
    )
