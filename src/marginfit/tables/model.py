"""A model fitted from the command line: an estimator with all that it takes to read new rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.metaestimators import available_if

from marginfit._stored import Storable
from marginfit.estimators.calibration import log_probabilities
from marginfit.estimators.families.base import Family, family_of
from marginfit.estimators.offsets import bind_offset
from marginfit.runtime.arrays import Array, Floats, to_dense
from marginfit.selection.pipelines import last_step, preprocess
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.columns.auxiliary import AuxiliaryColumns
from marginfit.tables.columns.checks import ColumnCounts
from marginfit.tables.columns.encoder import Encoder, Feature, SparseEncoder
from marginfit.tables.columns.expansion import ExpandingEncoder
from marginfit.tables.columns.ranges import ClippedCells, clip
from marginfit.tables.columns.schema import LibsvmSchema, TableSchema
from marginfit.tables.columns.target import Target
from marginfit.tables.effects.effect import Effect, limits_of_curves
from marginfit.tables.effects.frame import effects_frame
from marginfit.tables.intervals import interval
from marginfit.tables.messages import naming_parameters, warn
from marginfit.tables.reasons import find_reasons
from marginfit.tables.terms.encoder import TermEncoder
from marginfit.tables.terms.matrix import expanded
from marginfit.tables.terms.term import Term

_NO_AUXILIARY = AuxiliaryColumns()


@dataclass(frozen=True, repr=False)
class TableModel(Storable):
    """What `marginfit.load` returns for a file written by ``marginfit fit``.

    Its methods take a pandas or polars frame with the columns of the training file, in any order
    and in their raw form. If that file had no header they go by position, and take arrays too;
    if it was a LIBSVM file, they take the matrix that `marginfit.io.read_libsvm` returns.

    Attributes
    ----------
    estimator
        The fitted marginfit estimator. It sees `transform`'s columns, and classes as positions
        in ``classes_``.
    summary : dict
        What ``marginfit fit --json`` printed, but for ``seconds`` and ``saved``.
    """

    _schema: TableSchema | LibsvmSchema
    _encoder: Encoder | ExpandingEncoder | SparseEncoder | TermEncoder | None
    estimator: Any
    _target: Target
    _weight: str | None = None
    _baseline: float | None = None  # the commonest class or the mean, in training
    _temperature: float | None = None  # turns an SVM's scores into log-odds
    summary: dict[str, Any] = field(default_factory=dict)
    _auxiliary: AuxiliaryColumns = _NO_AUXILIARY
    _shifts: Floats | None = None  # added to those log-odds, for uneven or weighted classes
    _positive: int = 1  # of two classes, the one that a threshold is for
    _threshold: float | None = None
    _errors: Floats | None = None  # on held-out rows, for intervals
    _means: Floats | None = None  # of the encoded training rows, for reasons
    _curves: dict[str, Floats] | None = None  # of the held-out rows, for a report
    _limits: Floats | None = None  # within which cells are clipped, under a log link
    _errors_at: Floats | None = None  # the prediction of each of the `_errors`
    _effects: tuple[Effect, ...] | None = None
    _base: Floats | None = None  # the mean of each score, to which the effects add

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r}, target={self._target.name!r})"

    @property
    def classes_(self) -> Array:
        if not self._target.labels:
            raise AttributeError("A regression model has no classes_.")
        return self._target.classes

    def predict(self, X: Any) -> Array:
        """The original label, or the quantity, for each row."""
        answers = self._call("_answers", X)
        return self.classes_[answers] if self._target.labels else answers

    @available_if(lambda model: bool(model._target.labels))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of ``classes_``."""
        return self._call("_probabilities", X)

    @available_if(lambda model: bool(model._target.labels))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """One score per class; for two classes, the score of ``classes_[1]`` alone."""
        return self._call("_scores", X)

    @available_if(lambda model: not model._target.labels)  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """Two columns, lower and upper, between which a share ``level`` of new answers lie."""
        return self._interval(self._schema.rows_of(X), self.predict(X), level)

    @available_if(lambda model: family_of(model.estimator).has_events)  # type: ignore[untyped-decorator]
    @naming_parameters()
    def predict_survival(self, X: Any, times: Any = None) -> Floats:
        """For each row, the chance of no event up to each time; by default, each event time."""
        rows = self._schema.rows_of(X)
        return self._with_offset_of(rows)._survival(rows, self._matrix(rows), times)

    @naming_parameters()
    def reasons(self, X: Any, number: int = 3) -> pd.DataFrame:
        """For each row, the columns that moved its score most, with their cells and effects."""
        rows = self._schema.rows_of(X)
        values = self._read(rows)
        encoded = self._encode(values)
        answers = self._with_offset_of(rows)._answers(encoded)
        found = find_reasons(self, rows, values, encoded, answers, number)
        frame: pd.DataFrame = pa.table(dict(found)).to_pandas()
        return frame.set_axis(X.index) if isinstance(X, pd.DataFrame) else frame

    def effects(self) -> pd.DataFrame:
        """What each term adds to the score, with a line for each of its knots or levels.

        The columns are ``term``, ``value``, ``value_2`` (of a pair), ``effect`` and ``density``;
        and, where they apply, ``lower``, ``upper``, ``relativity`` and ``class``.
        """
        return effects_frame(self)

    @naming_parameters()
    def transform(self, X: Any) -> Any:
        """The matrix that ``estimator`` sees: filled, scaled, and with categories expanded."""
        return expanded(self._matrix(self._schema.rows_of(X)))

    def get_feature_names_out(self) -> Array:
        """The names of `transform`'s columns."""
        return np.array([feature.name for feature in self._features()], dtype=object)

    @naming_parameters()
    def _call(self, method: str, X: Any) -> Array:
        rows = self._schema.rows_of(X)
        return np.asarray(getattr(self._with_offset_of(rows), method)(self._matrix(rows)))

    def _read_offset(self, rows: RawRows) -> Floats | None:
        return self._auxiliary.read_offset(rows, self._target.spelling)

    def _with_offset_of(self, rows: RawRows) -> "TableModel":
        if (offset := self._read_offset(rows)) is None:
            return self
        return replace(self, estimator=bind_offset(self.estimator, offset))

    def _features(self) -> list[Feature]:
        if self._encoder is None:
            return [Feature(name) for name in self._schema.columns]
        names, texts = self._schema.columns, getattr(self._schema, "texts", None) or {}
        pairs = zip(names, self._schema.levels, strict=True)
        levels = [texts[name].words if name in texts else each for name, each in pairs]
        return self._encoder.features(names, levels)

    @cached_property
    def _sources(self) -> Array:
        """For each encoded column, the position in `_source_names` of what it comes from."""
        return np.array([feature.source for feature in self._features()])

    @property
    def _pairs(self) -> list[Term]:
        return self._encoder.pairs if isinstance(self._encoder, TermEncoder) else []

    @property
    def _source_names(self) -> tuple[str, ...]:
        """The schema's columns, and then the pairs."""
        columns = self._schema.columns
        return (*columns, *(pair.name(columns) for pair in self._pairs))

    @property
    def _scored_family(self) -> Family:
        """Which scores the model gets. A link that the data chose does not change them."""
        return (
            Family() if self._target.has_chosen_link(self.estimator) else family_of(self.estimator)
        )

    @property
    def _follows_probabilities(self) -> bool:
        """Whether scores and labels come from the calibration. Class weights keep their own."""
        return self._shifts is not None and self.estimator.class_weight is None

    @property
    def _coef(self) -> Floats:
        """A linear estimator's weights in the units of the scores, a row for each score."""
        return np.atleast_2d(to_dense(self.estimator.coef_) * self._score_scale)

    @property
    def _intercept(self) -> Floats:
        shifts = self._shifts if self._follows_probabilities else 0.0
        return np.asarray(self.estimator.intercept_ * self._score_scale + shifts)

    @property
    def _score_scale(self) -> float:
        """What the estimator's scores are multiplied by."""
        return 1.0 / (self._temperature or 1.0) if self._follows_probabilities else 1.0

    @property
    def _has_curves(self) -> bool:
        return isinstance(self._encoder, TermEncoder)

    def _interval(self, rows: RawRows, predicted: Array, level: float) -> Floats:
        if self._target.labels:
            raise ValueError("Intervals are for a quantity, not for classes. See --probabilities.")
        if family_of(self.estimator).has_events:
            raise ValueError("A survival model's risk score has no interval. See --survival-at.")
        if self._errors is None:
            raise ValueError(
                "This model does not hold the held-out errors that intervals need. "
                "Fit it again, with 'marginfit fit' or TableRegressor."
            )
        trials = self._auxiliary.read_trials(rows, self._target.spelling)
        ends = interval(self.estimator, self._errors, self._errors_at, predicted, level, trials)
        return np.maximum(ends, 0.0) if self._target.never_negative else ends

    def _survival(self, rows: RawRows, encoded: Any, times: Any) -> Floats:
        if not family_of(self.estimator).has_events:
            raise ValueError("Only a survival model has survival curves. Fit one with --event.")
        model, encoded = last_step(self.estimator), preprocess(self.estimator, encoded)
        known = getattr(model, "strata_", None)
        if known is not None and not self._auxiliary.strata:
            raise ValueError("This model does not know its column of strata. Predict in Python.")
        strata = self._auxiliary.read_strata(rows, self._target.spelling, known)
        return np.asarray(model.predict_survival(encoded, times, strata=strata))

    def _matrix(self, rows: RawRows) -> Any:
        return self._encode(self._read(rows))

    def _read(self, rows: RawRows) -> Any:
        X, clipped = self._schema.read(rows), self._clipped_cells()
        clipped.add(rows, X)
        clipped.warn()
        return X

    def _read_batches(
        self,
        batches: Iterable[RawRows],
        clipped: ClippedCells | None = None,
        is_scored: bool = False,
    ) -> Iterator[tuple[RawRows, Any]]:
        """Each batch of one table, with what the schema reads in it."""
        counts = ColumnCounts(self._schema) if type(self._schema) is TableSchema else None
        clipped = clipped or self._clipped_cells()
        for rows in batches:
            X = self._schema.read(rows)
            clipped.add(rows, X)
            if counts:
                counts.add(rows, X)
            yield rows, X
        if counts and is_scored:
            counts.refuse_totals()
        if counts:
            counts.warn_of_faults()
        clipped.warn()

    def _clipped_cells(self) -> ClippedCells:
        """A curve clips a cell too, since it is level beyond its knots."""
        columns = self._schema.columns
        if self._limits is None and self._has_curves and self._effects:
            return ClippedCells(columns, limits_of_curves(self._effects, len(columns)))
        return ClippedCells(columns, self._limits)

    def _clipped(self, X: Any) -> Any:
        return X if self._limits is None else clip(X, self._limits)

    def _encode(self, X: Any) -> Any:
        if self._encoder is not None:
            return self._encoder.transform(self._clipped(X))
        names = getattr(self.estimator, "feature_names_in_", None)
        return X if names is None or type(X) is not np.ndarray else pd.DataFrame(X, columns=names)

    def _answers(self, encoded: Any) -> Array:
        """Quantities, or class codes."""
        if self._threshold is not None:
            is_found = self._probabilities(encoded)[:, self._positive] >= self._threshold
            return np.where(is_found, self._positive, 1 - self._positive)
        if self._follows_probabilities:
            return np.asarray(log_probabilities(self._log_odds(encoded)).argmax(axis=1))
        unbounded = self.estimator.predict(encoded)
        answers = self._target.bounded(unbounded, self.estimator)
        if self._target.ceiling and (answers < unbounded).any():
            warn(
                f"Some predictions lay above every training target, and are held at "
                f"{self._target.ceiling:.6g}. Check those rows, or fit a named --model.",
                "ceiling",
            )
        classes = getattr(self.estimator, "classes_", (-1, 1))  # an outlier is −1
        return np.searchsorted(classes, answers) if self._target.labels else answers

    def _scores(self, encoded: Any) -> Floats:
        if not self._target.labels:
            raise ValueError("A regression model has no class scores; its prediction is its score.")
        if self._follows_probabilities:
            return self._log_odds(encoded)
        return np.asarray(self.estimator.decision_function(encoded))

    def _log_odds(self, encoded: Any) -> Floats:
        scores = np.asarray(self.estimator.decision_function(encoded)) / self._temperature
        return np.asarray(scores if self._shifts is None else scores + self._shifts)

    @property
    def _has_probabilities(self) -> bool:
        return self._temperature is not None or hasattr(self.estimator, "predict_proba")

    def _probabilities(self, encoded: Any) -> Floats:
        if not self._target.labels:
            raise ValueError("A regression model has no probabilities. See --interval.")
        if not self._has_probabilities:
            raise ValueError(
                f"This {type(self.estimator).__name__} has no probabilities. They take a "
                "classifier from 'marginfit fit', a logistic one, or an SVM with probability=True."
            )
        if self._temperature is None:
            return np.asarray(self.estimator.predict_proba(encoded))
        return np.exp(log_probabilities(self._log_odds(encoded)))


def table_model_in(saved: Any) -> Any:
    """The model that a fitted `TableClassifier` or `TableRegressor` holds; else ``saved``."""
    inner = getattr(saved, "model_", None)
    return inner if isinstance(inner, TableModel) else saved
