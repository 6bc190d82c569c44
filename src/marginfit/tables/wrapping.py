"""An estimator that was fitted in Python, as a model that can read a file."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from marginfit.selection.pipelines import last_step
from marginfit.tables.cells.names import numbered_name
from marginfit.tables.cells.rows import LIBSVM_LABEL
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.pipeline import PipelineSchema, TextsSchema
from marginfit.tables.columns.pipeline_steps import column_uses, takes_one_text, unused_columns
from marginfit.tables.columns.schema import LibsvmSchema, TableSchema
from marginfit.tables.columns.target import Target
from marginfit.tables.model import TableModel

_EXACT = Spelling(missing=("",), exact_text=True)


def wrap_estimator(estimator: Any, is_libsvm: bool) -> TableModel:
    """The file's cells reach the estimator just as they are: nothing is filled or scaled."""
    if not hasattr(estimator, "predict"):
        raise ValueError(f"The file holds a {type(estimator).__name__}, which does not predict.")
    check_is_fitted(estimator, msg="The file holds a %(name)s that was saved before it was fitted.")
    if getattr(last_step(getattr(estimator, "best_estimator_", estimator)), "multilabel_", False):
        raise ValueError("The file holds a model of several labels. Predict with it in Python.")
    schema: TableSchema | LibsvmSchema = _table_schema(estimator)
    if is_libsvm:
        if isinstance(schema, TextsSchema) or getattr(schema, "uses", None):
            raise ValueError("This pipeline takes categories or text. Give it a table, not LIBSVM.")
        schema = LibsvmSchema(np.arange(1, estimator.n_features_in_ + 1), 1, dense=False)
    labels = tuple(map(str, estimator.classes_)) if is_classifier(estimator) else ()
    are_numbers = bool(labels) and estimator.classes_.dtype.kind in "biuf"
    target = Target(
        LIBSVM_LABEL if is_libsvm else "", labels, Spelling() if are_numbers else _EXACT
    )
    return TableModel(schema, None, estimator, target)


def _table_schema(estimator: Any) -> TableSchema:
    steps = getattr(estimator, "best_estimator_", estimator)
    if takes_one_text(steps):
        return TextsSchema((), (), _EXACT)
    names = tuple(getattr(estimator, "feature_names_in_", ()))
    numbered = tuple(map(numbered_name, range(estimator.n_features_in_ + 1)))
    inputs, layouts = (names, ()) if names else (numbered[:-1], (numbered, numbered[:-1]))
    uses = column_uses(steps, labelled := np.array(inputs, object))
    if not (unused := unused_columns(steps, labelled)) and not uses:
        return TableSchema(inputs, ((),) * len(inputs), _EXACT, layouts)
    used = tuple(name for name in inputs if name not in unused)
    return PipelineSchema(
        used, ((),) * len(used), _EXACT, layouts, inputs=inputs, uses=uses, is_named=bool(names)
    )
