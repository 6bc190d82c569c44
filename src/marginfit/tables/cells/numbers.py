"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, −3, (3), US$5 and 12%."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfit._stored import Storable
from marginfit.runtime.arrays import Floats, Mask
from marginfit.tables.cells.syntax import GROUP_MARKS, NO_NUMBER, ParsedCells, as_text, is_among

# In place of a decimal mark: the file's layout suggests that a point may mark thousands.
EITHER_MARK = "?"
SECONDS = "seconds"

# Beyond this a square overflows.
_LARGEST = 1e150
_LACKS_PERCENT = "has no % sign, unlike the rest of its column, so 1 stands for 100%"
_HAS_PERCENT = "has a % sign, unlike the rest of its column, and was divided by 100"
_DASH = "was read as 0, as accounts write it. If it is a gap, see --missing"
_UNIT_NOTES: dict[tuple[str | None, str], str] = {  # by the column's unit and the cell's
    ("%", ""): _LACKS_PERCENT,
    ("", "%"): _HAS_PERCENT,
    (SECONDS, ""): "has no unit, in a column of durations, and was read as seconds",
}
_USUAL_GAPS = pa.array(["NA", "N/A", "NULL", "?"])
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_CLOCK = r"\d+:\d\d:\d\d(\.\d+)?"
# A bare 12:30:00 may be a time of day, so it counts only in a column known to hold durations.
_DURATION = rf"^-?\d+ days?,? \+?{_CLOCK}$"
_LOOSE_DURATION = rf"{_DURATION}|^{_CLOCK}$|^-?\d+ days?$"


@dataclass(frozen=True)
class NumberFormat(Storable):
    """How a column wrote its numbers in training. The defaults say that nothing is known."""

    decimal: str | None = None
    thousands: bool = False  # whether the other mark was seen, between groups of digits
    unit: str | None = None  # "%", a currency, `SECONDS`, or "" for plain numbers
    dash_is_zero: bool = False
    largest: float | None = None  # in size, which tells whether 25% can stand for 25


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers. ``values`` is NaN where a cell is missing or is not a number."""

    values: Floats
    invalid: Mask  # neither a number nor missing
    ambiguous: Mask  # like 1,234, with nothing to say which mark is the decimal one
    format: NumberFormat
    notes: dict[str, Mask] = field(default_factory=dict)  # what to tell the user, of which cells

    @property
    def present(self) -> Mask:
        return ~np.isnan(self.values) | self.ambiguous

    @property
    def percent_in_doubt(self) -> Mask:
        """The cells that differ from their column in the % sign, where 25 may stand for 25%."""
        nowhere = np.zeros_like(self.invalid)
        if (largest := self.format.largest) is None:  # a model from before format 3
            return nowhere
        if _LACKS_PERCENT in self.notes:
            return self.notes[_LACKS_PERCENT] & (np.abs(self.values) > 1.0)
        if largest <= 1.0 or _HAS_PERCENT not in self.notes:
            return nowhere
        return self.notes[_HAS_PERCENT] & (100.0 * np.abs(self.values) <= 2.0 * largest)


def as_seconds(durations: pa.ChunkedArray) -> pa.ChunkedArray:
    ticks = durations.cast(pa.int64()).cast(pa.float64(), safe=False)
    return pc.divide(ticks, _TICKS_PER_SECOND[durations.type.unit])


def read_numbers(
    column: pa.ChunkedArray,
    decimal: str | None = None,
    missing: Collection[str] = (),
    known: NumberFormat | None = None,
    typed: Floats | None = None,
) -> Numbers:
    """Read a column as ``known`` from training or, in training, as its cells show.

    ``decimal`` is the mark of the file. Where ``typed`` is not NaN, the file holds that number
    itself, and the cell's text does not count.
    """
    if typed is None:
        numbers = _read(column, decimal, missing, known)
    else:
        numbers = _read(blanked(column, ~np.isnan(typed)), decimal, missing, known)
        numbers = replace(numbers, values=np.where(np.isnan(typed), numbers.values, typed))
    values, too_large = numbers.values, np.abs(numbers.values) > _LARGEST
    if missing:
        codes = read_numbers(pa.chunked_array([list(missing)], pa.string()), decimal).values
        declared = np.isin(values, codes) | is_among(as_text(column), missing)
        values, too_large = np.where(declared, np.nan, values), too_large & ~declared
    if too_large.any():
        values = np.where(too_large, np.nan, values)
    if known is None:
        largest = float(np.fmax.reduce(np.abs(values), initial=0.0))
        numbers = replace(numbers, format=replace(numbers.format, largest=largest))
    notes = {note: cells & ~np.isnan(values) for note, cells in numbers.notes.items()}
    return replace(numbers, values=values, invalid=numbers.invalid | too_large, notes=notes)


def _read(
    column: pa.ChunkedArray,
    decimal: str | None,
    missing: Collection[str],
    known: NumberFormat | None,
) -> Numbers:
    unit, stored, kind = "", known.decimal if known else None, column.type
    if pa.types.is_duration(kind) and not (known and known.unit is None):
        values, mark, unit = _to_floats(as_seconds(column)), None, SECONDS
    elif pa.types.is_floating(kind) or pa.types.is_integer(kind):
        values, mark = _to_floats(column), None
    elif pa.types.is_decimal(kind) or pa.types.is_duration(kind):  # an old model counts ticks
        values, mark = _to_floats(as_text(column)), None
    elif plain := _plain_numbers(as_text(column), decimal, stored):
        values, mark = plain
    else:
        return _written_numbers(column, decimal, missing, known)
    nowhere = np.zeros(len(column), dtype=bool)
    notes = _unit_notes(known.unit, {unit: ~nowhere}, values) if known else {}
    return Numbers(values, nowhere, nowhere, known or NumberFormat(mark, unit=unit), notes)


def _plain_numbers(
    text: pa.ChunkedArray, decimal: str | None, stored: str | None
) -> tuple[Floats, str | None] | None:
    """The usual case, at ten times the speed: bare digits, and gaps marked as programs do."""
    mark = stored or decimal or "."
    if decimal not in (None, EITHER_MARK, mark):
        return None
    points = (pc.any(pc.match_substring(part, ".")).as_py() for part in text.chunks)
    has_point = stored == "." or any(points)
    if mark != "." and has_point:
        return None
    if mark == ",":
        text = pc.replace_substring(text, ",", ".")
    shown = mark if has_point or mark == "," else None
    with suppress(pa.ArrowInvalid):
        return _to_floats(text), shown
    with suppress(pa.ArrowInvalid):
        return _to_floats(blanked(text, np.asarray(pc.is_in(text, _USUAL_GAPS)))), shown
    return None


def _written_numbers(
    column: pa.ChunkedArray,
    decimal: str | None,
    missing: Collection[str],
    known: NumberFormat | None,
) -> Numbers:
    cells = ParsedCells(column)
    mark, ambiguous, notes = _settle_mark(cells, decimal, known or NumberFormat())
    values, readable = np.where(ambiguous, np.nan, cells.values(mark)), cells.readable[mark]
    is_dash = cells.is_dash()
    units = cells.units(readable | is_dash)
    if known is None or known.unit == SECONDS:
        seconds = cells.seconds(_LOOSE_DURATION if known else _DURATION)
        units[SECONDS] = ~np.isnan(seconds)
        values, readable = np.where(units[SECONDS], seconds, values), readable | units[SECONDS]
    form = known or _find_format(cells, mark, units)
    unit = form.unit or _commonest_unit(units)
    zero = is_dash & (~units[""] | form.dash_is_zero)
    if known is None:
        notes[_DASH] = zero & units[""]
    values, readable = np.where(zero, 0.0, values), readable | zero
    for sign, where in units.items():
        if not (sign.endswith(unit) or unit.endswith(sign)):  # dollars beside euros
            readable = readable & ~where
    values = np.where(readable, values / np.where(units.get("%", False), 100.0, 1.0), np.nan)
    invalid = ~readable & ~cells.among((*NO_NUMBER, *missing))
    return Numbers(values, invalid, ambiguous, form, notes | _unit_notes(form.unit, units, values))


def _settle_mark(
    cells: ParsedCells, decimal: str | None, known: NumberFormat
) -> tuple[str, Mask, dict[str, Mask]]:
    """The decimal mark, the cells like 1,234 that it leaves in doubt, and a note on the others."""
    both = cells.readable["."] & cells.readable[","]
    two_ways = {mark: both & cells.holding(mark) for mark in ".,"}
    nowhere = np.zeros_like(both)
    shown = cells.decimal_mark() or decimal
    if shown not in (".", ","):
        if known.decimal:
            return known.decimal, nowhere, {}
        return ".", two_ways[","] | (two_ways["."] & (shown == EITHER_MARK)), {}
    if known.decimal in (None, shown):
        return shown, nowhere, {}
    # This file has the other mark than training had. Cells that training would have read
    # differently are not guessed at.
    if known.thousands:
        return shown, two_ways["."] | two_ways[","], {}
    note = f"was read with {shown!r} as its decimal mark, like its file but unlike training"
    return shown, two_ways[str(known.decimal)], {note: two_ways[shown]}


def _find_format(cells: ParsedCells, mark: str, units: dict[str, Mask]) -> NumberFormat:
    readable, unit = cells.readable[mark], _commonest_unit(units)
    thousands = bool((readable & cells.holding(GROUP_MARKS[mark][0])).any())
    is_shown = mark == "," or thousands or (readable & cells.holding(mark)).any()
    if unit == "%" and units[unit].sum() < (units[""] & readable).sum():
        unit = ""
    # A spreadsheet's accounting format has a currency, or keeps room for a closing bracket.
    is_accounting = unit not in ("", "%", SECONDS) or (thousands and cells.end_in_space())
    return NumberFormat(mark if is_shown else None, thousands, unit, is_accounting)


def _commonest_unit(units: dict[str, Mask]) -> str:
    used = [unit for unit, where in units.items() if unit and where.any()]
    return max(used, key=lambda unit: units[unit].sum(), default="")


def _unit_notes(usual: str | None, units: dict[str, Mask], values: Floats) -> dict[str, Mask]:
    """A unit belongs to its own cell, which the user may not expect where other cells differ."""
    noted = (unit for unit in units if (usual, unit) in _UNIT_NOTES)
    return {_UNIT_NOTES[usual, unit]: units[unit] & (values != 0.0) for unit in noted}


def blanked(column: pa.ChunkedArray, where: Mask) -> pa.ChunkedArray:
    """Not by ``if_else``, which garbles a slice of a text column in Arrow 21."""
    return column.take(pa.array(np.arange(len(column)), mask=where))


def _to_floats(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(), dtype=np.float64)
