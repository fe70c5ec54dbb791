"""What a run tells, and asks of, the person at the bench."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from innocap.analysis.result import FIELDS
from innocap.analysis.sweep import heading
from innocap.capacity.intervals import quote
from innocap.capacity.split import Split
from innocap.config.units import brief
from innocap.errors import InputError, option
from innocap.progress import Progress

if TYPE_CHECKING:
    from rich.table import Table

_TABLE_ROWS, _TABLE_WIDTH = 12, 80
_C_IP, _C_I, _TRIALS = FIELDS["c_ip"].heading, FIELDS["c_i"].heading, "inputs x trials"


class Operator:
    """An operator that shows no progress and prompts on standard input.

    Its methods are called on the thread that began the run.
    """

    def progress(self, done: int, planned: int) -> None:
        """Hear how many trials are stored, and how many the run now plans."""

    def split(self, coords: Mapping[str, float], trials: int, split: Split | None) -> None:
        """Hear a point's split so far. It is None until the trials allow one."""

    def note(self, message: str) -> None:
        """Hear that something was taken again or changed."""

    def turn_knob(self, key: str, value: float) -> None:
        """Return once the circuit setting is in place. The outputs are off meanwhile."""
        try:
            input(f"Outputs are off. Set {key} to {value:g}, then press Enter: ")
        except EOFError:
            raise InputError(
                f"the sweep needs someone to set {key} to {value:g}, and nobody can be asked; "
                f"run it again in a terminal, with {option('resume', True)}"
            ) from None


@dataclass(frozen=True)
class ManualKnob:
    """A `Knob` that the operator turns, and is trusted to have turned."""

    operator: Operator
    key: str

    def set(self, value: float) -> float:
        self.operator.turn_knob(self.key, value)
        return value


class Display(Operator):
    """An operator that shows the run's progress, under a table of the points that moved last."""

    def __init__(self, report: Progress) -> None:
        self._report = report
        self._rows: dict[tuple[float, ...], dict[str, str]] = {}

    def progress(self, done: int, planned: int) -> None:
        self._report.label = f"{done:,} of {planned:,} trials"
        self._report(done / planned)

    def split(self, coords: Mapping[str, float], trials: int, split: Split | None) -> None:
        if not split:
            return
        point = tuple(coords.values())
        self._rows.pop(point, None)
        self._rows[point] = {heading(key): brief(value) for key, value in coords.items()} | {
            _C_IP: quote(split.c_ip, split.c_ip_interval),
            _C_I: quote(split.c_i, split.c_i_interval),
            _TRIALS: f"{split.inputs} x {split.trials // split.inputs}",
        }
        if len(self._rows) > _TABLE_ROWS:
            del self._rows[next(iter(self._rows))]
        self._report.heading = _table([row for _, row in sorted(self._rows.items())])

    def note(self, message: str) -> None:
        self._report.note(message)

    def turn_knob(self, key: str, value: float) -> None:
        self._report.close()
        super().turn_knob(key, value)


def _table(rows: list[dict[str, str]]) -> "Table":
    """Where the swept values leave too little room, the columns that say least are left out."""
    from rich.table import Table

    widths = {name: max(len(name), *(len(row[name]) for row in rows)) + 2 for name in rows[0]}
    for name in (_TRIALS, _C_I):
        if sum(widths.values()) - 2 > _TABLE_WIDTH:
            del widths[name]
    table = Table(box=None, pad_edge=False)
    for name in widths:
        table.add_column(name, justify="right", no_wrap=name == _C_IP, overflow="fold")
    for row in rows:
        table.add_row(*(row[name] for name in widths))
    return table
