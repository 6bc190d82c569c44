"""Databases share no date functions, but all write a date as 2024-01-31 18:05:00."""

from marginfit.io.export.sql.syntax import Query, Step, as_number, case
from marginfit.tables.columns.dates import LOCAL

_DAY, _CLOCK = "____-__-__", "____-__-_____:__"
_DAYS_BEFORE_1970 = 719_468  # from the first of March in the year 0


def needs_local_clock(zone: str | None) -> bool:
    """Whether a moment with an offset would have to be converted, by rules that SQL lacks."""
    return zone not in (None, LOCAL, "UTC")


def is_date(text: str, zone: str | None) -> str:
    """Whether `parts` reads the text as `DateColumn.read` does."""
    has_clock = f"{text} LIKE '{_CLOCK}%' AND UPPER({text}) NOT LIKE '%M%'"
    is_utc = " OR ".join(f"{text} LIKE '%{end}'" for end in ("+00", "+00:00", "Z"))
    if zone == LOCAL:
        has_clock += f" AND NOT ({is_utc})"
    elif zone == "UTC":
        has_clock += f" AND ({_lacks_offset(text)} OR {is_utc})"
    elif zone:
        has_clock += f" AND {_lacks_offset(text)}"
    return f"({text} LIKE '{_DAY}' OR {has_clock})"


def parts(query: Query, text: str) -> dict[str, str]:
    """The days since 1970, under no name; and the code of each part of the calendar."""

    def digits(start: int, length: int = 2) -> str:
        return as_number(f"SUBSTR({text}, {start}, {length})")

    def of_clock(start: int) -> str:
        return case([(f"{text} LIKE '{_CLOCK}%'", digits(start)), (f"{text} IS NOT NULL", 0)])

    # Years are counted from March, so that a leap day comes last.
    month, is_early = digits(6), f"{digits(6)} < 3"
    year = f"({digits(1, 4)} - {case([(is_early, 1)], 0)})"
    months = f"({month} + {case([(is_early, 9)], -3)})"
    leap_days = f"FLOOR({year} / 4) - FLOOR({year} / 100) + FLOOR({year} / 400)"
    day = f"365 * {year} + {leap_days} + FLOOR((153 * {months} + 2) / 5) + {digits(9)}"
    day = query.define(Step.VALUES, "day", f"{day} - {_DAYS_BEFORE_1970 + 1}")
    hour = query.define(Step.VALUES, "hour", of_clock(12))
    has_seconds = f"{text} LIKE '{_CLOCK}:__%'"
    fraction = [  # which an offset may follow
        (f"SUBSTR({text}, {place}, 1) NOT BETWEEN '0' AND '9'", digits(18, place - 18))
        for place in range(22, 30)
    ]
    exact = case([(f"SUBSTR({text}, 20, 1) <> '.'", digits(18)), *fraction], digits(18, 12))
    seconds = f"60 * {of_clock(15)} + {case([(has_seconds, exact)], 0)}"
    seconds = query.define(Step.VALUES, "seconds", seconds)
    return {
        "": f"({day} + (3600 * {hour} + {seconds}) / 86400)",
        "weekday": f"({day} + 3 - 7 * FLOOR(({day} + 3) / 7))",  # 1970 began on a Thursday
        "month": query.define(Step.VALUES, "month", f"{month} - 1"),
        "hour": hour,
    }


def _lacks_offset(text: str) -> str:
    return " AND ".join(f"{text} NOT LIKE '{_CLOCK}%{mark}%'" for mark in "+-Z")
