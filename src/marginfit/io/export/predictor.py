"""Any fitted model taken apart into what the formats need: scaling, estimator and decision."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from marginfit.estimators.families.base import IDENTITY, Family, family_of
from marginfit.estimators.kernel.base import KernelModel
from marginfit.estimators.linear.base import LinearModel
from marginfit.io.export.decision import Decision
from marginfit.io.export.scaling import Scaling
from marginfit.runtime.arrays import Floats, to_dense
from marginfit.selection.linear_cv.base import TunedLinearModel
from marginfit.selection.path_cv import PathCV
from marginfit.selection.pipelines import last_step, transformers
from marginfit.tables.columns.encoder import SparseEncoder
from marginfit.tables.estimators import TableClassifier, TableRegressor
from marginfit.tables.model import TableModel
from marginfit.tables.terms.tables import TermTable, line_table, term_tables

_UNFITTED = "This %(name)s is not fitted, so there is nothing to export. Fit it first."


class Exported(NamedTuple):
    files: dict[Path, bytes]
    notes: list[str]  # what the user of the files must know


@dataclass(frozen=True)
class Predictor:
    estimator: Any  # a LinearModel or a KernelModel
    scaling: Scaling
    decision: Decision | None  # none for a regressor
    names: list[str] | None = None  # of the estimator's columns, if they have any
    table: TableModel | None = None  # which reads the columns

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def width(self) -> int:
        return len(self.scaling.scale)

    @property
    def is_kernel_machine(self) -> bool:
        return isinstance(self.estimator, KernelModel)

    @property
    def kernel(self) -> str:
        return str(self.estimator._kernel.name) if self.is_kernel_machine else "linear"

    @property
    def has_pairs(self) -> bool:
        """Whether there is a score for each pair of three classes or more."""
        return self.is_kernel_machine and len(self.estimator.intercept_) > 1

    @property
    def has_terms(self) -> bool:
        """Whether it is a table model with curves or pairs of columns."""
        return self.table is not None and self.table._has_curves

    @property
    def target_shape(self) -> tuple[int, ...]:
        """Of a regressor's prediction for one row."""
        return () if self.is_kernel_machine else tuple(self.estimator.coef_.shape[:-1])

    @property
    def family(self) -> Family:
        return family_of(self.estimator)

    @property
    def floor(self) -> float | None:
        """Of a regressor's predictions, where its link gives it none."""
        never_negative = self.table is not None and self.table._target.never_negative
        return 0.0 if never_negative and self.family.link is IDENTITY else None

    @property
    def ceiling(self) -> float | None:
        target = self.table and self.table._target
        return target.ceiling if target and target.has_chosen_link(self.estimator) else None

    @property
    def takes_offset(self) -> bool:
        """Whether it needs one beside the rows. A table's is among its columns."""
        return self.table is None and getattr(self.estimator, "_had_offset", False)

    def linear_weights(self) -> tuple[Floats, Floats]:
        """A row of weights and an intercept for each raw score, on the scaled columns."""
        coef = np.atleast_2d(to_dense(self.estimator.coef_))
        return coef, np.zeros(len(coef)) + self.estimator.intercept_

    def term_tables(self) -> list[TermTable]:
        """Those that add anything to a linear model's raw scores."""
        coef, scaling = self.linear_weights()[0].T, self.scaling
        if self.table is None or isinstance(self.table._encoder, SparseEncoder):
            columns = zip(scaling.centre, scaling.scale, scaling.fill, coef, strict=True)
            return [line_table(k, *column) for k, column in enumerate(columns) if coef[k].any()]
        return [each for each in term_tables(self.table._encoder, coef) if each.values.any()]


def predictor_of(model: Any) -> Predictor:
    if isinstance(model, TableModel):
        return _of_table(model)
    if isinstance(model, TableClassifier | TableRegressor):
        check_is_fitted(model, msg=_UNFITTED)
        found = _of_table(model.model_)
        if found.decision is None:
            return found
        classes = model.classes_[np.argsort(model.codes_)]
        return replace(found, decision=replace(found.decision, classes=classes, order=model.codes_))
    steps, estimator = _unwrap(model)
    names = getattr(steps[0] if steps else estimator, "feature_names_in_", None)
    return Predictor(
        estimator,
        Scaling.of_steps(steps, estimator.n_features_in_),
        Decision.of_estimator(estimator),
        None if names is None else list(names),
    )


def _of_table(table: TableModel) -> Predictor:
    found, names = predictor_of(table.estimator), list(table.get_feature_names_out())
    scaling = Scaling.of_encoder(table._encoder, len(names))
    decision = found.decision and found.decision.under(table)
    return Predictor(found.estimator, scaling, decision, names, table)


def _unwrap(model: Any) -> tuple[list[Any], Any]:
    """The steps of any pipelines, and the estimator that any searches chose."""
    if isinstance(model, Pipeline):
        steps, estimator = _unwrap(last_step(model))
        return [*transformers(model), *steps], estimator
    kind = type(model)
    # Another package's subclass may predict in its own way.
    is_ours = kind.__module__.startswith("marginfit.")
    if not (is_ours and isinstance(model, LinearModel | KernelModel | PathCV | TunedLinearModel)):
        raise ValueError(
            f"A {kind.__name__} cannot be exported. Give one of marginfit's estimators that "
            "predict, such as a search's best_estimator_ or a path's estimator(i)."
        )
    check_is_fitted(model, msg=_UNFITTED)
    if isinstance(model, PathCV | TunedLinearModel):
        if not hasattr(model, "best_estimator_"):
            raise ValueError("This PathCV holds no model to export. Fit it with refit=True.")
        return _unwrap(model.best_estimator_)
    if isinstance(model, KernelModel) and model._kernel.name in ("precomputed", "callable"):
        raise ValueError(
            f"A {model._kernel.name} kernel cannot be exported, as the model does not hold its "
            "formula. Fit with a named kernel, or use support_, dual_coef_ and intercept_."
        )
    return [], model
