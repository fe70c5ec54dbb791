"""Choose the digitiser's ranges from pilot trials, and widen them after clipping."""

from collections.abc import Callable, Sequence

from innocap.acquisition.playback import Player
from innocap.acquisition.traces import Trace

_HEADROOM = 1.6
"""A pilot's peak is near 4 standard deviations, and a night's run reaches 6."""
_MOST_PILOTS = 6
_NARROWEST = 0.01


def first_ranges(player: Player) -> list[float]:
    """The bench file's range, or a guess for the first pilot to correct."""
    digitiser, source = player.bench.digitiser, player.peaks.total
    return [1.25 * source] + [digitiser.range or 4 * source] * len(digitiser.readout)


def widened(player: Player, clipped: Sequence[float], factor: float = 2.0) -> list[float] | None:
    """Wider ranges for the readout channels that clipped; None if none did, or none can widen."""
    ranges = list(player.ranges)
    for channel in range(1, len(ranges)):
        if clipped[channel] and ranges[channel] < player.rig.limits.range:
            ranges[channel] = min(factor * player.settings.ranges[channel], player.rig.limits.range)
    return None if ranges == list(player.ranges) else ranges


def pilot_ranges(player: Player, pilot: Callable[[], Trace]) -> list[float]:
    """Play `pilot` until the readout is seen whole and well resolved; give ranges that hold it."""
    ranges = first_ranges(player)
    for _ in range(_MOST_PILOTS):
        spans = player.configure(ranges).ranges
        trace = pilot()
        if wider := widened(player, trace.clipped, 4.0):
            ranges = wider
            continue
        fitted = [
            max(_HEADROOM * p * span, _NARROWEST) for p, span in zip(trace.peak, spans, strict=True)
        ]
        # On a range far too wide, the peak that was seen may be the digitiser's own noise.
        coarse = any(new < old / 20 for new, old in zip(fitted[1:], ranges[1:], strict=True))
        ranges[1:] = fitted[1:]
        if not coarse:
            break
    return ranges
