"""What every SCPI driver shares: recognition by name, and settings that are read back."""

import math
from typing import ClassVar

from innocap.bench import Bench
from innocap.errors import InstrumentError
from innocap_drivers.transport import Link

_SWITCH = {"ON": "1", "OFF": "0"}


class Instrument:
    """One instrument on a bench. Constructing it sends nothing."""

    identity: ClassVar[str]
    """A regular expression for the start of this family's `*IDN?` reply, in any case."""
    speed: ClassVar[float] = 5e6
    """Bytes a second that it moves, for forecasts. docs/performance.md says which are measured."""
    latency: ClassVar[float] = 0.005
    """Seconds for each query, likewise."""

    def __init__(self, link: Link, bench: Bench) -> None:
        self.link = link
        self.bench = bench
        self.model = link.identity.split(",")[1]
        self.details: dict[str, str] = {}
        """Every setting made, as the instrument reports it."""
        self.due: dict[str, str] = {}
        """What each header that was `put` should still read."""

    def put(self, header: str, value: str | float, *, reads: str | float | None = None) -> None:
        """Make a setting, and refuse unless it reads back as `value` (or as `reads`)."""
        self.due[header] = str(value if reads is None else reads)
        # Some scopes lose a command that closely follows another, so a second try is fair.
        if not any(self.takes(header, value, reads=reads) for _ in range(2)):
            raise self.refusal(
                f"reports {self.details[header][:80]!r} after {header} {value}; restore its "
                "default set-up and try again"
            )

    def takes(self, header: str, value: str | float, *, reads: str | float | None = None) -> bool:
        """Make a setting once, and give whether it reads back."""
        self.link.write(f"{header} {value}")
        reply = self.details[header] = self.link.query(f"{header}?")
        return same_setting(reply, str(value if reads is None else reads))

    def propose(self, header: str, value: str | float) -> float:
        """Make a setting that the instrument may round, and give the number that it chose."""
        self.link.write(f"{header} {value}")
        return self.ask(header)

    def ask(self, header: str) -> float:
        """Read a numeric setting."""
        number = self.link.number(f"{header}?")
        self.details[header] = repr(number)
        return number

    def refusal(self, what: str) -> InstrumentError:
        return InstrumentError(f"the {self.link.name} ({self.model}) {what}")


def same_setting(reply: str, value: str) -> bool:
    """Numbers agree to rounding, and words whether they are short or long."""
    reply, value = (_SWITCH.get(text.upper(), text.upper().strip('"')) for text in (reply, value))
    try:
        return math.isclose(float(reply), float(value), rel_tol=1e-6, abs_tol=1e-12)
    except ValueError:
        return bool(reply) and (reply.startswith(value) or value.startswith(reply))


def round_up(value: float, digits: int) -> float:
    """The least number of so many significant digits that is not below a positive `value`."""
    exponent = math.floor(math.log10(value)) - digits + 1
    return float(f"{math.ceil(value / 10.0**exponent - 1e-9)}e{exponent}")


def steps(low: float, high: float, digits: tuple[float, ...] = (1, 2, 5)) -> list[float]:
    """The values from `low` to `high` of a series that instruments' knobs follow."""
    series = (float(f"{digit}e{power}") for power in range(-9, 11) for digit in digits)
    return [value for value in series if low * (1 - 1e-9) <= value <= high * (1 + 1e-9)]
