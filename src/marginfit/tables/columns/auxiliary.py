"""Columns that are neither features nor the target: exposure, an offset, and those of survival."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from marginfit._stored import Storable
from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.options import ColumnOptions
from marginfit.tables.messages import quote

_EVENTS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
_CURE = "Correct it, or delete the row."


@dataclass(frozen=True)
class AuxiliaryColumns(Storable):
    exposure: str | None = None
    offset: str | None = None
    event: str | None = None
    event_label: str | None = None  # the cell that means an event, if that is not 1, true or yes
    start: str | None = None
    strata: str | None = None
    trials: str | None = None  # it is also the column of weights

    @classmethod
    def choose(cls, rows: RawRows, options: ColumnOptions) -> Self:
        """From what the user typed. The event may be COLUMN=VALUE."""
        event, label = options.event, None
        if (options.start or options.strata) and not event:
            raise ValueError(
                f"{'--start' if options.start else '--strata'} is for a survival model, which "
                "needs --event: the column that says whether an event ended each row's time."
            )
        if options.strata and "," in options.strata and options.strata not in rows.names:
            raise ValueError("--strata takes one column. To cross several, join them into one.")
        if event and "=" in event and event not in rows.names:
            event, _, label = event.rpartition("=")
        roles = "exposure", "offset", "start", "strata", "trials"
        typed = {role: getattr(options, role) for role in roles} | {"event": event}
        chosen = {role: rows.names.choose(name) for role, name in typed.items() if name}
        return cls(**chosen, event_label=label)

    @property
    def names(self) -> list[str]:
        given = self.exposure, self.offset, self.event, self.start, self.strata
        return [name for name in given if name]

    def weight_column(self, given: str | None) -> str | None:
        if given and self.trials:
            raise ValueError(
                "--trials weighs each row by its trials, so leave out --weight. To count a row "
                "k times, multiply its successes and its trials by k."
            )
        return given or self.trials

    def read(self, rows: RawRows, spelling: Spelling, y: Array) -> dict[str, Any]:
        """What they hold for rows with these targets, under the names that a `Dataset` has."""
        return {
            "offset": self.read_offset(rows, spelling),
            "events": self._read_events(rows, spelling),
            "starts": self._read_starts(rows, spelling, y),
            "cox_strata": self.read_strata(rows, spelling),
        }

    def check_has_event(self, events: Floats | None) -> None:
        if events is None or events.any():
            return
        cure = "Mark events with 1, or name the value that means one, as in --event status=dead"
        if self.event_label is not None:
            cure = f"Mark events with {quote(self.event_label)}, which --event names"
        raise ValueError(
            f"Column {quote(self.event)} marks no event, so there is nothing to learn or to score. "
            f"{cure}."
        )

    def read_trials(self, rows: RawRows, spelling: Spelling) -> Floats | None:
        if not self.trials:
            return None
        if self.trials not in rows.names:
            raise ValueError(f"{rows.owner} has no column {quote(self.trials)} of trials. Add it.")
        return spelling.strict_numbers(rows, self.trials)

    def as_shares(self, rows: RawRows, y: Floats, spelling: Spelling) -> Floats:
        """The successes over the trials, if there are any. A missing target stays NaN."""
        if not self.trials or (trials := self.read_trials(rows, spelling)) is None:
            return y
        is_known = ~np.isnan(y)
        rows.refuse(self.trials, is_known & ~(trials >= 0.0), f"is not a number of trials. {_CURE}")
        fault = f"is under the row's target, which means more successes than trials. {_CURE}"
        rows.refuse(self.trials, y > trials, fault)
        fault = (
            "goes with a target that is not a count of successes. If the target holds shares, "
            f"pass --model binomial --weight {quote(self.trials)} in place of --trials."
        )
        rows.refuse(self.trials, is_known & ((y < 0.0) | (y != np.round(y))), fault)
        return y / np.where(trials > 0.0, trials, 1.0)

    def read_offset(self, rows: RawRows, spelling: Spelling) -> Floats | None:
        """What is added to each row's score: its offset, and the logarithm of its exposure."""
        parts = []
        for name in filter(None, (self.exposure, self.offset)):
            is_exposure = name == self.exposure
            if name not in rows.names:
                raise ValueError(
                    f"{rows.owner} has no column {quote(name)}, which each prediction needs. Add "
                    f"it; {'1 in every row gives rates' if is_exposure else '0 adds nothing'}."
                )
            values = spelling.strict_numbers(rows, name)
            if is_exposure:
                rows.refuse(name, ~(values > 0.0), f"is not an exposure above 0. {_CURE}")
            rows.refuse(name, np.isnan(values), f"is not an offset. {_CURE}")
            parts.append(np.log(values) if is_exposure else values)
        return np.sum(parts, axis=0) if parts else None

    def _read_events(self, rows: RawRows, spelling: Spelling) -> Floats | None:
        """1 for an event, and 0 for a censored row."""
        if not self.event:
            return None
        categories = spelling.categories(rows, self.event)
        if self.event_label is None:
            meanings = [_EVENTS.get(key.lower(), np.nan) for key in categories.keys]
        else:
            meanings = [key == spelling.key(self.event_label) for key in categories.keys]
        events = np.array(meanings, dtype=np.float64)[categories.codes]
        rows.refuse(
            self.event,
            np.isnan(events) | ~categories.filled,
            "does not say whether there was an event.\nGive every row 1 or 0, or name the value "
            "that means one, as in --event status=dead.",
        )
        return events

    def _read_starts(self, rows: RawRows, spelling: Spelling, stops: Array) -> Floats | None:
        if not self.start:
            return None
        starts = spelling.strict_numbers(rows, self.start)
        rows.refuse(self.start, np.isnan(starts), f"is not a time. {_CURE}")
        rows.refuse(self.start, starts >= stops, f"is not before the row's stop. {_CURE}")
        return starts

    def read_strata(self, rows: RawRows, spelling: Spelling, known: Any = None) -> Array | None:
        """Each row's key, which must be among any ``known`` ones."""
        if not self.strata:
            return None
        found = spelling.categories(rows, self.strata)
        rows.refuse(self.strata, ~found.filled, "names no stratum. Give every row one.")
        if known is None:
            return np.array(found.keys, object)[found.codes]
        codes = found.codes_among({key: code for code, key in enumerate(known)})
        rows.refuse(
            self.strata,
            np.isnan(codes),
            "is a stratum that the fit never saw, so it has no baseline.\nCorrect it, or fit "
            "again with rows of that stratum.",
        )
        return np.asarray(known[codes.astype(np.intp)])
