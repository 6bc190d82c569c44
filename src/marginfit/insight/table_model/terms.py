"""The sections of a table model's report that show its terms."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from marginfit.estimators.families.base import RATIOS, family_of
from marginfit.insight.drawing import MOST_BARS
from marginfit.insight.page.overview import Picture
from marginfit.insight.page.sections import Section, Table
from marginfit.insight.term_pictures import cell
from marginfit.insight.words import name, number, quoted, when
from marginfit.tables.effects.effect import Effect
from marginfit.tables.effects.frame import effects_frame, has_relativities, shown_nodes
from marginfit.tables.messages import count
from marginfit.tables.model import TableModel

_MOST_SINGLE, _MOST_PAIRS, _MOST_CURVES = 16, 6, 12
# A rating table gives a curve at the knots nearest these shares of the rows.
_RATED_SHARES = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])

Drawn = tuple[Section, dict[str, Picture]]


class Terms:
    """Those in use, strongest first. Of several classes, the rarest is shown."""

    def __init__(self, model: TableModel) -> None:
        assert model._effects is not None
        self.model, labels = model, model._target.labels
        self.label = int(model._curves["class"][0]) if labels and model._curves else 0
        self._score = self.label if len(labels) > 2 else 0
        self._sign = -1.0 if len(labels) == 2 and not self.label else 1.0
        used = [each for each in model._effects if each.table.any()]
        used.sort(key=lambda each: -each.spread[self._score])
        self.singles = [each for each in used if len(each.axes) == 1]
        self.pairs = [each for each in used if len(each.axes) == 2]
        frame = effects_frame(model, self._sign)
        frame = frame[frame["class"] == model.classes_[self.label]] if "class" in frame else frame
        self._base, self._lines, start = frame.iloc[0], {}, 1
        for effect in model._effects:  # not by name, since a column may be named like a pair
            stop = start + math.prod(map(len, shown_nodes(effect)))
            self._lines[effect], start = frame.iloc[start:stop], stop

    def name(self, effect: Effect) -> str:
        return effect.name(self.model._schema.columns)

    def lines(self, effect: Effect) -> pd.DataFrame:
        return self._lines[effect]

    def sections(self) -> Iterator[Drawn]:
        if self.model._has_curves:
            yield self._each_term()
        if has_relativities(self.model) and self.singles:
            yield self._rating_table()

    def smoothing(self) -> Drawn:
        pictures, effects = {}, [*self.singles, *self.pairs]
        curves = [each for each in self.singles if each.unsmoothed is not None]
        for effect in curves[:_MOST_CURVES]:
            assert effect.unsmoothed is not None
            term, lines = self.name(effect), self.lines(effect)
            before = self._sign * effect.unsmoothed[: len(lines), self._score]
            arguments = term, lines.assign(unsmoothed=before), effect.freedom, self._unit
            pictures[f"smoothing of {term}"] = Picture("smoothing", arguments)
        lead = "The penalty is a prior on each curve's roughness." + when(
            curves,
            " A dot is the value that the rows near one knot would choose with no penalty, while "
            "all else is held still.",
        )
        if dropped := len(self.model._effects or ()) - len(effects):
            lead += f" The penalty dropped {count(dropped, 'whole term')}."
        if total := sum(each.freedom or 0.0 for each in effects):
            in_pairs = sum(each.freedom or 0.0 for each in self.pairs)
            lead += f" The terms keep {total:,.0f} degrees of freedom"
            lead += when(len(self.model._target.labels) > 2, " for each class")
            lead += when(self.pairs, f", of which {in_pairs:,.0f} are in pairs") + "."
        return Section("smoothing", "What the penalty smoothed", lead, tuple(pictures)), pictures

    @property
    def _unit(self) -> str:
        if ratio := family_of(self.model.estimator).ratio:
            return f"adds to log {RATIOS[ratio]}"
        return "adds to score" if self.model._target.labels else "adds to prediction"

    def _each_term(self) -> Drawn:
        pictures, columns = {}, self.model._schema.columns
        for effect in self.singles[:_MOST_SINGLE]:
            kind = "curve" if _is_number(effect) else "levels"
            arguments = self.name(effect), self.lines(effect), self._unit
            pictures[f"effect of {arguments[0]}"] = Picture(kind, arguments)
        for effect in self.pairs[:_MOST_PAIRS]:
            pair = [axis.name(columns) for axis in effect.axes], self.lines(effect), self._unit
            pictures[f"effect of {self.name(effect)}"] = Picture("heat_map", pair)
        labels, n_terms = self.model._target.labels, len(self.singles) + len(self.pairs)
        whose = f" for {quoted(labels[self.label])}" if labels else ""
        lead = (
            f"A row's score{whose} is {number(self._base['effect'])} plus what each term adds. "
            "Grey steps show where the rows lie."
        )
        lead += when("lower" in self._base, " Bands hold 95% of the posterior, point by point.")
        if len(pictures) < n_terms:
            lead += f" These are the strongest {len(pictures)} of {n_terms}; effects() has all."
        return Section("terms", "What each term adds", lead, tuple(pictures)), pictures

    def _rating_table(self) -> Drawn:
        tables = []
        for effect in self.singles[:_MOST_SINGLE]:
            lines, rows = self.lines(effect), []
            for place in _rated_nodes(effect, lines):
                level = cell(lines["value"].iloc[place]) + when(
                    place == effect.base_node, " (base)"
                )
                rows.append([level, f"{lines['relativity'].iloc[place]:.3f}"])
            shown = when(len(rows) < len(lines), f"{len(rows)} of {len(lines):,} values.")
            tables.append(
                Table(shown, [name(self.name(effect)), "relativity"], [True, False], rows)
            )
        what = RATIOS[str(family_of(self.model.estimator).ratio)]
        lead = (
            f"With every term at its base level the {what} is {number(self._base['relativity'], 4)}"
            f"{when(self.model._auxiliary.event, ' times the baseline hazard')}"
            f"{when(self.model._auxiliary.exposure, ' for each unit of exposure')}. "
            "Multiply that by the relativity of each of a row's cells"
            f"{when(self.pairs, ', and of each pair')}. effects() has every value."
        )
        return Section("rating", "Rating table", lead, more_tables=tuple(tables)), {}


def _is_number(effect: Effect) -> bool:
    return effect.axes[0].knots is not None


def _rated_nodes(effect: Effect, lines: pd.DataFrame) -> Any:
    shares = lines["density"].to_numpy()
    if not _is_number(effect):
        return np.sort(np.argsort(-shares, kind="stable")[:MOST_BARS])
    nearest = shares.cumsum().searchsorted(_RATED_SHARES).clip(max=len(shares) - 1)
    return np.union1d(nearest, effect.base_node)
