"""What stands between a table's columns and the estimator of each fold."""

from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline

from marginfit.estimators.families.base import family_of
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.ranges import TrainingRange
from marginfit.tables.recipe.settings import Settings


def fold_pipeline(estimator: Any, data: Dataset, scale: bool) -> Pipeline:
    """The estimator behind all that is learned anew from each fold's training rows."""
    holds = family_of(estimator).link.holds_columns
    held = [("hold", TrainingRange(data.quantities))] if holds else []
    return Pipeline([*held, ("encode", data.encoder(scale)), ("model", estimator)])


def with_fixed_columns(data: Dataset, settings: Settings) -> Dataset:
    """Groups label the encoded columns, so those must not differ from fold to fold."""
    if not settings.group_levels:
        return data
    if not any(data.schema.levels):
        raise ValueError("--group-levels needs a column of categories. See --categorical.")
    return replace(data, flagged=data.encoder(settings.scale).fit(data.X).flagged_)
