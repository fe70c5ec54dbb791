"""What headings and settings say: names, units, the sample interval and the record length."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
_PREFIX_WORDS = {"kilo": "k", "milli": "m", "micro": "u", "nano": "n", "pico": "p"}
_SPELLINGS = {"s": "s|secs?|seconds?", "V": "v|volts?", "A": "a|amps?|amperes?"}
_LONGEST_NAME = 200
_LONG_TIMES = {"min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0, "days": 86400.0}
# Outside brackets a unit must be spelt exactly, or the names PV and MV would be units.
_EXACT = r"(?-i:[muμnpk][VAs])"
_UNIT_IN_HEADING = [
    r"(?P<name>.*?)\s*[(\[]\s*(?P<unit>[^()\[\]]*?)\s*[)\]]",
    r"(?P<name>.*?)\s*(\bin| /) (?P<unit>\w+)",
    r"(?P<name>t|time|zeit)[/_ ](?P<unit>\w+)",
    rf"(?P<name>.+)(/|[_ ](?!.$))(?P<unit>{_EXACT}|(?-i:[VA]))",
    r"(?P<name>ch\d+)(?P<unit>m?v)",
    rf"(?P<name>(?P<unit>{_EXACT}|\w{{3,}}))",
]
_TIME = (
    r"(time|zeit|temps|tiempo|tempo)([ _]?(tags|stamp|axis|values?)\b.*)?|times|tout"
    r"|x.?(axis|value)"
)
_COUNTER = r"[txn#]|index|samples?|sequence|nr|no\.?|"

_INTERVAL = (
    r"(sampl(e|ing)|time|[txh])(interval|period|inc|increment|step)|delta[xt]|dt|(wf)?increment"
)
_RATE = r"(sampl(e|ing)|acquisition|scan)(rate|frequency|freq)|fs|fps"
_LENGTH = r"(record|memory)length|samples|points"
SOURCE = r"source|tracename"
VERTICAL_SCALE = r"verticalscale"
VERTICAL_UNIT = r"(v|y|vertical)units?|yunitlabel"
_QUANTITY = r"(?:\w+:)?\s*([-+]?\d+\.?\d*(?:e[-+]?\d+)?)\s*([^\s,;]*)(?:[\s,;]+[a-z(].*)?"
_RATE_PREFIXES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}


@dataclass(frozen=True)
class Unit:
    symbol: str
    scale: float = 1.0


@dataclass(frozen=True)
class Heading:
    """A column's name, apart from its unit."""

    name: str
    unit: Unit | None = None
    label: str = ""
    dated: bool = False
    """Whether the column holds dates or times of day."""

    @property
    def leaf(self) -> str:
        """The name without the groups that it lies in."""
        return self.name.rpartition("/")[2]

    @property
    def spells_seconds(self) -> bool:
        """Whether the whole name is a unit, as "Second" is. It may as well name a channel."""
        return self.in_seconds and known_unit(self.name) is not None

    @property
    def in_seconds(self) -> bool:
        return self.unit is not None and self.unit.symbol == "s"

    @property
    def has_unknown_unit(self) -> bool:
        return not self.unit and bool(re.search(r"[(\[]", self.leaf))

    @property
    def says_time(self) -> bool:
        return self.dated or bool(re.fullmatch(_TIME, self.leaf, re.I))

    @property
    def may_count(self) -> bool:
        """Whether the name would suit a time or a row number, but also a channel."""
        return bool(re.fullmatch(_COUNTER, self.leaf, re.I))


def known_unit(text: str) -> Unit | None:
    """Seconds, volts or amperes with any prefix. No bench has megavolts, so MV is millivolts."""
    text = unicodedata.normalize("NFKC", text).strip("()[] ").replace(" ", "")
    text = re.sub("|".join(_PREFIX_WORDS), lambda m: _PREFIX_WORDS[m[0].lower()], text, flags=re.I)
    for symbol, spellings in _SPELLINGS.items():
        # The prefix p keeps its case, or pascals would be picoamperes.
        if match := re.fullmatch(rf"((?i:[kmuμn])|p|)(?i:{spellings})", text):
            return Unit(symbol, _PREFIXES[match[1].lower()])
    return None


def any_unit(text: str) -> Unit | None:
    """The unit in a place where only a unit can stand."""
    if (symbol := text.strip("()[] ")) in _LONG_TIMES:
        return Unit("s", _LONG_TIMES[symbol])
    return known_unit(text) or (Unit(symbol) if symbol else None)


def parse_heading(label: str) -> Heading:
    """Take the unit off "CH1 (mV)", "t/ms", "C1 in V", "time_us", "CH1V" or "Volt"."""
    text = " ".join(unicodedata.normalize("NFKC", label).split())[:_LONGEST_NAME]
    for pattern in _UNIT_IN_HEADING:
        if (match := re.fullmatch(pattern, text, re.I)) and (unit := known_unit(match["unit"])):
            return Heading(match["name"], unit, label)
    if match := re.fullmatch(rf"(time|t)\s*[(\[]({'|'.join(_LONG_TIMES)})[)\]]", text, re.I):
        return Heading(match[1], any_unit(match[2].lower()), label)
    return Heading(text, None, label)


class Metadata:
    """A file's `name: value` facts, found by name whatever the spelling."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._pairs = []
        for name, value in pairs:
            key, _, unit = name.replace("[", "(").partition("(")
            self._pairs.append((_key(key), f"{value} {unit.strip(')]: ')}".strip()))

    def texts(self, pattern: str) -> list[str]:
        """The values of the settings that match, without a leading "CH1:"."""
        found = (value for key, value in self._pairs if re.fullmatch(pattern, key))
        return [re.sub(r"^\w+:\s*", "", value) for value in found]

    def numbers(self, pattern: str) -> list[float]:
        """The positive values of the settings that match, in units without a prefix."""
        units = ((size, known_unit(text)) for size, text in self._quantities(pattern))
        return [size * (unit.scale if unit else 1) for size, unit in units]

    @property
    def interval(self) -> float | None:
        for size, text in self._quantities(_INTERVAL):
            if (unit := known_unit(text or "s")) and unit.symbol == "s":
                return size * unit.scale
        for size, text in self._quantities(_RATE):
            if match := re.fullmatch(r"([kKMG]?)(?i:hz|sa?/s|sps|)", text):
                return 1 / (size * _RATE_PREFIXES[match[1]])
        return None

    @property
    def length(self) -> int:
        """The samples that the file says it holds; 0 if it does not say."""

        def first(pattern: str) -> float:
            return next((size for size, unit in self._quantities(pattern) if not unit), 0)

        return round(first("segments") * first("segmentsize") or first(_LENGTH))

    def _quantities(self, pattern: str) -> list[tuple[float, str]]:
        matches = (re.fullmatch(_QUANTITY, text, re.I) for text in self.texts(pattern))
        return [(float(m[1]), m[2]) for m in matches if m and 0 < float(m[1]) < math.inf]


def is_setting(name: str) -> bool:
    """Whether `Metadata` has a use for a setting of this name."""
    others = f"segments|segmentsize|{SOURCE}|{VERTICAL_UNIT}|{VERTICAL_SCALE}"
    key = _key(re.split(r"[(\[]", name)[0])
    return bool(re.fullmatch(f"{_INTERVAL}|{_RATE}|{_LENGTH}|{others}", key))


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
