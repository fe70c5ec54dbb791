"""Read the symbols back from a recording of the drive that played them."""

from dataclasses import dataclass

import numpy as np

from innocap.mask import LEAST_HELD, MOST_NODES, Mask
from innocap.signals.fir import Array
from innocap.signals.interpolation import resample

_MASK_LEAVES = 0.25
"""Of what plain symbols leave unexplained. A shape fitted to a wrong start leaves a half."""
_CLEAR_SIGN = 0.1


@dataclass(frozen=True)
class RecordedDrive:
    """Some symbols in a record of (channels, samples)."""

    record: Array
    start: float
    """The fractional index at which the first begins."""
    samples: float
    """In each."""
    steps: int
    cycles: float
    """Of the carrier in each; 0 with none."""

    def symbols(self, mask: Array) -> tuple[Array, float]:
        """(steps, channels) under a (channels, nodes) mask, and the share that they explain.

        With a carrier each symbol is a complex amplitude, since the drive's phase is not known.
        """
        levels, held = self._levels(mask.shape[1])
        if mask.shape[1] == 1:
            return (levels[..., 0] / mask).T, held
        power = np.square(mask).sum(axis=1, keepdims=True)
        # An offset shows in the part of a constant that the mask cannot make.
        rest = 1 - mask * mask.sum(axis=1, keepdims=True) / power
        offsets = (levels.mean(axis=1) * rest).sum(axis=1) / np.square(rest).sum(axis=1).clip(0.01)
        levels = levels - offsets[:, None, None]
        symbols = np.einsum("csn,cn->cs", levels, mask / power)
        misfit = (levels - symbols[..., None] * mask[:, None]).var()
        return symbols.T, held * float(1 - misfit / (levels.var() or 1.0))

    def mask(self, stated: Mask | None, taps: int) -> Array:
        """(channels, nodes): the values stated, or for a count those that the record shows.

        With none stated it is one node of 1, unless only a mask explains the record.
        """
        if isinstance(stated, int):
            return self._fitted_mask(stated)
        plain = np.tile(stated or (1.0,), (len(self.record), 1))
        if stated or (held := self.symbols(plain)[1]) >= LEAST_HELD:
            return plain
        finest = min(round(self.cycles or self.samples), MOST_NODES)
        for nodes in (taps, finest):
            if 1 < nodes <= finest:
                mask = self._fitted_mask(nodes)
                if 1 - self.symbols(mask)[1] < _MASK_LEAVES * (1 - held):
                    return mask
        return plain

    def _fitted_mask(self, nodes: int) -> Array:
        """The record fixes neither its size nor its sign, so it peaks at 1 and begins above 0."""
        masks = []
        for levels in self._levels(nodes)[0]:
            centred = levels - levels.mean(axis=0)
            mask = np.linalg.eigh((centred.conj().T @ centred).real)[1][:, -1]
            mask /= np.abs(mask).max()
            masks.append(mask * np.sign(mask[np.abs(mask) > _CLEAR_SIGN][0]))
        return np.array(masks)

    def _levels(self, nodes: int) -> tuple[Array, float]:
        """(channels, steps, nodes), and the share of the record's variance that they hold."""
        n = max(round(self.samples / nodes), 3 if self.cycles else 1)
        step, count = self.samples / nodes / n, self.steps * nodes * n
        wave = np.stack([resample(row, self.start, step, count) for row in self.record])
        wave = wave.reshape(-1, self.steps, nodes, n)
        if not self.cycles:
            inside = wave[..., 1:] if n > 3 else wave  # The first sample may lie on the edge.
            held = inside.mean(axis=3).var() / (inside.var() or 1.0)
            # The middle half of a node is clear of the edges on both sides.
            return wave[..., n // 4 : n - n // 4].mean(axis=3), float(held)
        wave -= wave.mean(axis=(1, 2, 3), keepdims=True)
        turns = np.exp(-2j * np.pi * self.cycles * np.arange(nodes * n) / (nodes * n))
        turns = turns.reshape(nodes, n)
        mixed = np.einsum("csjn,jn->csj", wave, turns * 2 / n)
        # Over part of a cycle the carrier's image does not average out, so it is solved for.
        image = np.square(turns).mean(axis=1)
        levels = (mixed - mixed.conj() * image) / (1 - np.abs(image) ** 2)
        held = (levels * mixed.conj()).real.mean() / 2 / (wave.var() or 1.0)
        levels *= np.exp(-2j * np.pi * self.cycles * np.arange(self.steps))[:, None]
        return levels, float(held)
