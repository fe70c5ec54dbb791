"""Field types that take a number in SI units, or text such as "10 kHz"."""

import re
from typing import Annotated

from pydantic import AfterValidator, AllowInfNan, BeforeValidator, Field
from quantiphy import InvalidNumber, Quantity

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_SMALLEST, _LARGEST = 1e-18, 1e15
"""Products of a few such values stay clear of overflow."""
_LONG_TIMES = {"min": 60, "h": 3600, "minute": 60, "minutes": 60, "hour": 3600, "hours": 3600}


def unit(*spellings: str, **multiples: float) -> BeforeValidator:
    """Read a quantity whose unit is one of `spellings`; the first is the one errors suggest.

    `multiples` are larger units, which take no prefix.
    """

    def parse(value: object) -> object:
        if isinstance(value, bool):
            raise ValueError(f"needs a number, not {str(value).lower()}")
        if not isinstance(value, str):
            return value
        text = value.strip()
        if "," in text:
            raise ValueError(f"{value!r} holds a comma; write a decimal point and no separators")
        if re.fullmatch(_NUMBER, text):
            return float(text)
        if not spellings:
            raise ValueError(f"{value!r} is not a plain number; this key takes no unit")
        for name, factor in multiples.items():
            if match := re.fullmatch(rf"({_NUMBER})\s*{name}", text):
                return float(match[1]) * factor
        # The unit is split off first, so that its own letters are never read as a prefix.
        names = "|".join(map(re.escape, spellings))
        if match := re.fullmatch(rf"(?P<size>{_NUMBER}\s*[GMkKmuµμnp]?)\s*({names})", text):
            try:
                return float(Quantity(match["size"]))
            except InvalidNumber:
                pass
        number = re.match(_NUMBER, text)
        size = number[0] if number else "10"
        examples = " or ".join(f'"{size} {name}"' for name in [spellings[0], *multiples][:3])
        raise ValueError(
            f"{value!r} is not in {spellings[0]}; write a number in {spellings[0]}, or text "
            f"such as {examples} (prefixes p, n, u, m, k, M, G; letter case matters)"
        )

    return BeforeValidator(parse)


def _split(text: object) -> object:
    if not isinstance(text, str):
        return text
    return [item.strip() for item in re.findall(r"(?:\[[^][]*\]|[^,])+", text) if item.strip()]


LISTED = BeforeValidator(_split)
"""Reads text as a list, cut at the commas outside brackets: "a, positions[:,1]" has two items."""


def _plausible(value: float) -> float:
    if value and not _SMALLEST <= abs(value) <= _LARGEST:
        raise ValueError(
            f"{value:g} is beyond any bench; a size lies between {_SMALLEST:g} and {_LARGEST:g}, "
            "in SI units"
        )
    return value


_Finite = Annotated[float, AllowInfNan(False), AfterValidator(_plausible)]

Number = Annotated[_Finite, unit()]
Count = Annotated[int, Field(ge=0), unit()]
Seconds = Annotated[_Finite, Field(ge=0), unit("s", "sec", "second", "seconds", **_LONG_TIMES)]
Hertz = Annotated[_Finite, Field(gt=0), unit("Hz")]
Rate = Annotated[_Finite, Field(gt=0), unit("S/s", "Sa/s", "Hz")]
Volts = Annotated[_Finite, Field(ge=0), unit("V")]
SignedVolts = Annotated[_Finite, unit("V")]
Amperes = Annotated[_Finite, Field(gt=0), unit("A")]
Ohms = Annotated[_Finite, Field(ge=0), unit("ohm", "ohms", "Ohm", "Ohms", "\u03a9", "\u2126")]
Henries = Annotated[_Finite, Field(gt=0), unit("H")]
Farads = Annotated[_Finite, Field(gt=0), unit("F")]
Density = Annotated[_Finite, Field(ge=0), unit("V/sqrt(Hz)", "V/rtHz", "V/√Hz")]


def brief(value: float | str) -> str:
    """A swept value as tables give it. Counts and words stay whole."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def spell(value: float, name: str, digits: int = 6) -> str:
    """A quantity as messages give it: `spell(2e-3, "V")` is "2 mV"."""
    return str(Quantity(value, name).render(prec=digits - 1))
