"""The recipe of ``marginfit fit`` as scikit-learn estimators, for raw data frames."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from marginfit._stored import Storable
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.inputs import refuse_dask
from marginfit.estimators.parameters import check_choice, check_flag
from marginfit.estimators.state import all_or_nothing
from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.cells.frames import rows_of_frame, with_answers
from marginfit.tables.cells.names import Names
from marginfit.tables.choices import CHOICES
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.preparation import prepare
from marginfit.tables.columns.schema import TableSchema
from marginfit.tables.columns.target import Task
from marginfit.tables.effects.frame import effects_frame
from marginfit.tables.messages import naming_parameters
from marginfit.tables.recipe.settings import Settings

_CANDIDATES = ("p", "C", "alpha", "l1_ratio", "gamma", "degree", "coef0", "epsilon", "prior_scale")
_COLUMN_LISTS = ("numeric", "categorical", "date", "text", "ignore")
_ONE_COLUMN = ("group", "time", "trials", "exposure", "offset", "event", "start", "strata")
_ABOVE_ZERO = ("tol", "horizon", "power", "quantile", "noise_std")
_FLAGS = ("positive", "group_levels", "relax", "scale", "exact_text", "independent_rows")
_SHARED = """Each parameter is the flag of ``marginfit fit`` of that name.
    ``n_jobs`` is ``--jobs``, ``random_state`` is ``--seed``, and ``scale=False`` is ``--no-scale``.
    A number fixes a setting, a list gives its candidates, and None leaves it to be tuned. Columns
    are given by name, one or a list; those of ``group`` and ``time`` stay in X.

    Attributes
    ----------
    model_ : TableModel
        What `load` gives for the shell's model file. It holds the final ``estimator``.
    summary_ : dict
        What ``marginfit fit --json`` prints, such as the ``held_out`` scores.
    certificate_ : Certificate"""


@with_constructor
class _TableEstimator(BaseEstimator, Storable):
    model: str | None = None
    terms: str = "auto"
    kernel: str | None = None
    penalty: str | None = None
    p: Any = None
    C: Any = None
    l1_ratio: Any = None
    gamma: Any = None
    degree: Any = None
    coef0: Any = None
    landmarks: int | None = None
    prior: str | None = None
    prior_scale: Any = None
    positive: bool = False
    group_levels: bool = False
    relax: bool = False
    scale: bool = True
    tol: float | None = None
    group: str | None = None
    time: str | None = None
    independent_rows: bool = False
    offset: str | None = None
    numeric: Any = None
    categorical: Any = None
    date: Any = None
    text: Any = None
    ignore: Any = None
    date_order: str | None = None
    date_format: str | None = None
    missing: Any = None
    exact_text: bool = False
    folds: int = 5
    metric: str | None = None
    tune_rows: int | None = None
    random_state: int | None = None
    n_jobs: int | None = None
    device: str | None = None

    _task: ClassVar[Task]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared}", _SHARED)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Decide what each column is, tune, score on held-out rows, and fit on all rows."""
        from marginfit.tables.recipe.fit import fit_table  # which a loaded model does without

        X = _checked(X, fewest_rows=2)
        rows = rows_of_frame(X)
        settings = self._settings(rows.names)
        rows, target, weight = with_answers(rows, y, sample_weight)
        settings = replace(settings, target=target, weight=weight)
        caught: list[warnings.WarningMessage] = []
        try:
            with naming_parameters(), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                data = prepare(rows, settings)
                model = fit_table(data, settings).model
        finally:
            distinct = {str(each.message): each.message for each in caught}
            for message in distinct.values():
                warnings.warn(message, stacklevel=2)
        origin = {"file": "a data frame", "layout": "from Python"} | model.summary["data"]
        summary = model.summary | {"data": origin, "warnings": list(distinct)}
        n_answer_columns = 1 if weight is None else 2
        names = tuple(rows.cells.column_names[:-n_answer_columns])
        if isinstance(model._schema, TableSchema) and not rows.has_header:
            model = replace(model, _schema=replace(model._schema, layouts=(names,)))
        with all_or_nothing(self):
            self.model_ = replace(model, summary=summary)
            self.n_features_in_ = len(names)
            self.__dict__.pop("feature_names_in_", None)
            if rows.has_header:
                is_arrow = isinstance(X, pa.Table | pa.RecordBatch)  # its columns are arrays
                given = X.column_names if is_arrow else getattr(X, "columns", names)
                self.feature_names_in_ = np.array(list(map(str, given)), object)
            self._keep_classes(data, y)
        return self

    def reasons(self, X: Any, number: int = 3) -> pd.DataFrame:
        """For each row, the columns that moved its score most, with their cells and effects."""
        X = self._new_rows(X)
        return self.model_.reasons(X, number)

    def effects(self) -> pd.DataFrame:
        """What each term adds to the score. See `TableModel.effects`."""
        check_is_fitted(self)
        return self.model_.effects()

    @property
    def summary_(self) -> dict[str, Any]:
        return self.model_.summary

    @property
    def certificate_(self) -> Any:
        return self.model_.estimator.certificate_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _new_rows(self, X: Any) -> Any:
        """A frame's columns go by their names, and an array's by their order."""
        check_is_fitted(self)
        if not isinstance(X := _checked(X), np.ndarray):
            return X
        validate_data(self, X, reset=False, skip_check_array=True)
        return pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None))

    def _keep_classes(self, data: Dataset, y: Any) -> None:
        """A quantity has none."""

    def _settings(self, names: Names) -> Settings:
        given = self.get_params(deep=False)
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & CHOICES:
            if not (name == "model" and _is_family_class(given[name])):
                choices = [each for each in CHOICES[name] if each != "one-class"]
                check_choice(name, given[name], choices)
        for name in given.keys() & _FLAGS:
            given[name] = check_flag(name, given[name])
        if not isinstance(given.get("metric", ""), str):
            raise ValueError("metric takes the name of a scikit-learn scorer, such as 'roc_auc'.")
        for name, least in (("folds", 2), ("tune_rows", 20), ("landmarks", 1), ("random_state", 0)):
            value = given.get(name, least)
            if not (isinstance(value, int | np.integer) and value >= least):
                raise ValueError(f"{name}={value!r} is not a whole number of {least} or more.")
        for name in given.keys() & _ABOVE_ZERO:  # the recipe takes 0 for a setting left out
            if not (isinstance(given[name], Real) and given[name] > 0):
                raise ValueError(f"{name}={given[name]!r} is not one number above 0.")
        for name in given.keys() & _ONE_COLUMN:
            if not isinstance(given[name], str | int):
                raise ValueError(f"{name} takes the name of one column. Put its values into X.")
            given[name] = _column(name, given[name], names)
        given |= {name: np.ravel(given[name]).tolist() for name in given.keys() & _CANDIDATES}
        for name in given.keys() & _COLUMN_LISTS:
            given[name] = tuple(_column(name, each, names) for each in _listed(given[name]))
        given["missing"] = tuple(map(str, _listed(given.get("missing", ()))))
        seed, jobs = given.pop("random_state", 0), given.pop("n_jobs", None)
        return Settings(**given, seed=seed, jobs=jobs, task=self._task)


@with_constructor
class TableClassifier(ClassifierMixin, _TableEstimator):
    """A tuned classifier for a raw pandas or polars frame: numbers, categories, dates and text.

    {shared}
    classes_ : ndarray of shape (n_classes,)
    """

    class_weight: Any = None
    threshold: float | str | None = None
    positive_class: Any = None

    _task: ClassVar[Task] = "classification"

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        X = self._new_rows(X)
        labels: Array = self.classes_[np.argsort(self.codes_)][self.model_._call("_answers", X)]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of ``classes_``."""
        X = self._new_rows(X)
        return np.asarray(self.model_.predict_proba(X)[:, self.codes_])

    def decision_function(self, X: Any) -> Floats:
        """One score per class; for two classes, the score of ``classes_[1]`` alone."""
        X = self._new_rows(X)
        scores: Floats = self.model_.decision_function(X)
        if scores.ndim == 2:
            return scores[:, self.codes_]
        return scores if self.codes_[1] else -scores

    def reasons(self, X: Any, number: int = 3) -> pd.DataFrame:
        """For each row, the columns that moved its score most, with their cells and effects."""
        found = super().reasons(X, number)
        if self.codes_.tolist() == [1, 0]:  # as in decision_function
            effects = found.filter(like="_effect")
            found[effects.columns] = 0.0 - effects
        return found

    def effects(self) -> pd.DataFrame:
        """What each term adds to `decision_function`. See `TableModel.effects`."""
        check_is_fitted(self)
        found = effects_frame(self.model_, -1.0 if self.codes_.tolist() == [1, 0] else 1.0)
        if "class" in found:
            in_model_order = self.classes_[self.codes_.argsort()]
            found["class"] = in_model_order.repeat(len(found) // len(self.classes_))
        return found

    def _keep_classes(self, data: Dataset, y: Any) -> None:
        """scikit-learn's scorers expect y's own values, in NumPy's order."""
        first_rows = data.positions[np.unique(data.y, return_index=True)[1]]
        labels = column_or_1d(np.asarray(y))[first_rows]
        if labels.dtype == object and not isinstance(labels[0], str):
            labels = np.array(labels.tolist())
        self.codes_ = np.argsort(labels)  # of each class, among those of ``model_``
        self.classes_ = labels[self.codes_]


@with_constructor
class TableRegressor(RegressorMixin, _TableEstimator):
    """A tuned regressor for a raw pandas or polars frame: numbers, categories, dates and text.

    {shared}
    """

    alpha: Any = None
    epsilon: Any = None
    noise_std: float | None = None
    power: float | None = None
    quantile: float | None = None
    trials: str | None = None
    exposure: str | None = None
    event: str | None = None
    start: str | None = None
    strata: str | None = None
    ties: str | None = None
    horizon: float | None = None

    _task: ClassVar[Task] = "regression"

    def predict(self, X: Any) -> Floats:
        """The quantity for each row; with ``trials``, the share of successes."""
        X = self._new_rows(X)
        return self.model_.predict(X)

    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """Two columns, lower and upper, between which a share ``level`` of new answers lie."""
        X = self._new_rows(X)
        return np.asarray(self.model_.predict_interval(X, level))

    @available_if(lambda model: model.event is not None)  # type: ignore[untyped-decorator]
    def predict_survival(self, X: Any, times: Any = None) -> Floats:
        """For each row, the chance of no event up to each time; by default, each event time."""
        X = self._new_rows(X)
        return np.asarray(self.model_.predict_survival(X, times))

    @naming_parameters()
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²; but D² for counts, amounts and quantiles, and the concordance for survival."""
        from marginfit.tables.results.evaluation import evaluate  # slow to import

        check_is_fitted(self)
        model = self.model_
        family, auxiliary = model._scored_family, model._auxiliary
        if family.main_score == "r2" and not (auxiliary.offset or auxiliary.exposure):
            return float(super().score(X, y, sample_weight))
        rows = model._schema.rows_of(self._new_rows(X))
        rows, target, weight = with_answers(rows, y, sample_weight, model._target.name)
        weight = auxiliary.weight_column(weight)
        scores = evaluate(replace(model, _weight=weight, _baseline=None), [rows], target)["scores"]
        return float(scores[family.main_score])


def _is_family_class(model: Any) -> bool:
    return isinstance(model, type) and hasattr(model, "_family")


def _listed(values: Any) -> Array:
    return np.ravel(np.array(values, object))


def _column(parameter: str, label: Any, names: Names) -> str:
    """The shell counts columns from 1 and Python from 0, so a position is not taken."""
    if not (isinstance(label, str) or str(label) in names):
        raise ValueError(f"{parameter} takes names, not positions, and X has no column {label}.")
    return str(label)


def _checked(X: Any, fewest_rows: int = 1) -> Any:
    """What is no frame, nor one of its columns, must be a matrix."""
    refuse_dask("A table model", X, "'marginfit fit' takes a folder of Parquet files of any size.")
    if hasattr(X, "columns") or hasattr(X, "to_frame") or not hasattr(X, "__array__"):
        return X
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=fewest_rows)
