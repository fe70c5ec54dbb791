"""What the user says about a set of files: which channels, and where the trials are."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from innocap.config import Section
from innocap.config.units import LISTED, Count, Hertz, Rate, Seconds
from innocap.errors import option
from innocap.mask import Mask, count_nodes, node_cutoff, require_whole_cycle

Axis = Literal["input", "trial", "channel", "sample"]
Positive = Annotated[Count, Field(ge=1)]

_NEEDS = {
    "skip_periods": "period",
    "carrier": "symbol_time",
    "taps": "symbol_time",
    "mask": "symbol_time",
    "cutoff": "carrier",
}


class ImportOptions(Section):
    """The options of `innocap import`."""

    readout: Annotated[tuple[str, ...], LISTED, Field(min_length=1)]
    input: Annotated[tuple[str, ...], LISTED] = ()
    reference: str | None = None
    axes: Annotated[tuple[Axis, ...], LISTED] = ()
    start: Count = 0
    stop: Positive | None = None
    period: Annotated[Count, Field(ge=2)] | None = None
    skip_periods: Count = 0
    repeats: Positive | None = None
    rate: Rate | None = None
    symbol_time: Annotated[Seconds, Field(gt=0)] | None = None
    carrier: Hertz | None = None
    cutoff: Hertz | None = None
    mask: Mask | None = None
    taps: Annotated[Positive, Field(le=1000)] = 1
    trim: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, needed in _NEEDS.items():
            if name in self.model_dump(exclude_defaults=True) and not getattr(self, needed):
                raise ValueError(f"{option(name)} needs {option(needed)}")
        repeated = max(map(self.axes.count, ("input", "trial"))) > 1
        if self.axes and (self.axes.count("sample") != 1 or repeated):
            raise ValueError(
                f"{option('axes')} must name sample once, and input and trial at most once"
            )
        nodes = count_nodes(self.mask)
        if self.carrier and self.symbol_time and not self.cutoff:
            require_whole_cycle(self.carrier, self.symbol_time, nodes, option("cutoff"))
        if "taps" not in self.model_fields_set:
            vars(self)["taps"] = nodes
        return self

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """The names given for the readout and, where there is one, the input and the reference."""
        reference = (self.reference,) if self.reference else ()
        roles = {"readout": self.readout, "input": self.input, "reference": reference}
        return {role: names for role, names in roles.items() if names}

    @property
    def first(self) -> int:
        """The first sample of a record that is used."""
        return self.start + self.skip_periods * (self.period or 0)

    @property
    def filter_cutoff(self) -> float | None:
        """The I/Q filter's cutoff in Hz; None for a plain readout."""
        if not (self.carrier and self.symbol_time):
            return None
        return self.cutoff or node_cutoff(self.carrier, self.symbol_time, count_nodes(self.mask))
