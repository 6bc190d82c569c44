"""Which columns a fitted scikit-learn pipeline uses, and which it takes as categories or text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from marginfit.runtime.arrays import Array


@dataclass(frozen=True)
class Use:
    """How a step takes a column that is not plain numbers."""

    categories: tuple[Any, ...] | None = None  # None for free text
    gap: Any = np.nan  # what stands for a missing cell


def takes_one_text(step: Any) -> bool:
    if isinstance(step, Pipeline):
        return takes_one_text(step[0])
    if isinstance(step, FeatureUnion):
        return takes_one_text(step.transformer_list[0][1])
    return isinstance(step, CountVectorizer)


def unused_columns(step: Any, names: Array) -> set[str]:
    if isinstance(step, Pipeline):
        return unused_columns(step[0], names)
    if not isinstance(step, ColumnTransformer):
        return set()
    return set(names).difference(*(own for _, own in _parts(step, names)))


def column_uses(step: Any, names: Array) -> dict[str, Use]:
    """For a fitted step whose input columns have these names."""
    match step:
        case Pipeline():
            return _uses_along([each for _, each in step.steps], names)
        case ColumnTransformer() | FeatureUnion():
            return {k: v for part in _parts(step, names) for k, v in column_uses(*part).items()}
        case CountVectorizer():
            return dict.fromkeys(names, Use())
        case SimpleImputer():
            filled = zip(names, step.statistics_, strict=False)
            return {k: Use((), step.missing_values) for k, each in filled if isinstance(each, str)}
    uses = {}
    for name, known in zip(names, getattr(step, "categories_", ()), strict=False):
        if known.dtype.kind not in "iuf":
            gap = next(iter(known[pd.isna(known)]), np.nan)
            uses[name] = Use(tuple(known[~pd.isna(known)].tolist()), gap)
    return uses


def _parts(step: Any, names: Array) -> list[tuple[Any, Array]]:
    """Each transformer of a `ColumnTransformer` or a union, and the names of its columns."""
    if isinstance(step, FeatureUnion):
        return [(each, names) for _, each in step.transformer_list]
    lookup, parts = pd.Series(names, getattr(step, "feature_names_in_", None), object), []
    for _, each, columns in step.transformers_:
        keys = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
        by_name = any(isinstance(key, str) for key in keys)
        if each != "drop" and len(keys):
            parts.append((each, np.ravel((lookup.loc if by_name else lookup.iloc)[columns])))
    return [part for part in parts if len(part[1])]


def _uses_along(steps: list[Any], names: Array) -> dict[str, Use]:
    """A column is followed through the steps that keep it, such as an imputer before an encoder."""
    first, *rest = steps
    uses = column_uses(first, names)
    if not rest or takes_one_text(first):
        return uses
    for name, later in _uses_along(rest, _names_after(first, names)).items():
        if name and name not in uses:
            uses[name] = later
        elif name and uses[name].categories == ():  # only filled so far
            uses[name] = Use(later.categories, uses[name].gap)
    return uses


def _names_after(step: Any, names: Array) -> Array:
    """For each output column, the name of the input that it still is, or an empty one."""
    if step in (None, "passthrough") or getattr(step, "feature_names_out", "") is None:
        return names
    own = getattr(step, "feature_names_in_", [f"x{k}" for k in range(len(names))])
    kept = dict(zip(own, names, strict=False))
    try:
        outputs = step.get_feature_names_out()
    except (AttributeError, ValueError):  # some part of it names no columns
        return np.array([], object)
    return np.array([kept.get(k, kept.get(k.partition("__")[2], "")) for k in outputs], object)
