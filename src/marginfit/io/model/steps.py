"""scikit-learn's steps, rebuilt from their parameters and public attributes alone.

Some keep private state, which may change in any release. Such a step is fitted on a few made-up
rows that lead to the same state, and is then given its stored attributes.
"""

import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.preprocessing import (
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    SplineTransformer,
    TargetEncoder,
)

from marginfit.runtime.arrays import Array

# Fitted attributes that are properties, and so are not in an object's dictionary.
PROPERTIES = ("idf_", "infrequent_categories_")
_UNKNOWN = "\0no category"

Fitted = dict[str, Any]


def why_not_stored(step: Any) -> str:
    """What keeps a step of a listed class out of a model file, and the cure; else nothing."""
    if isinstance(step, CountVectorizer) and step.input != "content":
        return "that reads files. Use input='content'."
    if isinstance(step, PowerTransformer) and step.standardize:
        return (
            "that standardises, since scikit-learn keeps those means private. Use "
            "PowerTransformer(standardize=False), followed by a StandardScaler."
        )
    return ""


def set_fitted(value: Any, fitted: Fitted) -> None:
    """Give a new object its stored attributes."""
    if fitted and (stand_in := _stand_in(value, fitted)):
        _fit(value, *stand_in)
    for key, item in fitted.items():
        if key == "indicator_" and item is not None:  # the imputer's own has private state too
            value.indicator_.features_ = item.features_
        elif key == "bsplines_":  # how a spline extrapolates differs between releases
            extrapolate = value.bsplines_[0].extrapolate
            value.bsplines_ = [BSpline.construct_fast(*each.tck, extrapolate) for each in item]
        elif key != "infrequent_categories_":  # which the made-up rows have set
            setattr(value, key, item)


def checked_spline(knots: Array, coefficients: Array, degree: int, extrapolate: bool) -> BSpline:
    """SciPy's constructor would refuse the equal knots that a constant column gets."""
    knots, coefficients = (np.ascontiguousarray(each, np.float64) for each in (knots, coefficients))
    n_splines = len(knots) - degree - 1
    is_shaped = knots.ndim == 1 and coefficients.ndim == 2 and len(coefficients) == n_splines
    if not (is_shaped and 0 <= degree < n_splines):
        raise ValueError("a spline's knots do not match its coefficients")
    return BSpline.construct_fast(knots, coefficients, int(degree), bool(extrapolate))


def _fit(step: Any, X: Any, changes: dict[str, Any]) -> None:
    given = step.get_params(deep=False)
    plain = config_context(transform_output="default", enable_metadata_routing=False)
    with plain, warnings.catch_warnings(action="ignore"):
        step.set_params(**changes).fit(X, np.zeros(len(X)))
    step.set_params(**{key: given[key] for key in changes})


def _stand_in(step: Any, fitted: Fitted) -> tuple[Any, dict[str, Any]] | None:
    """The rows to fit on, and the parameters to change meanwhile."""
    match step:
        case ColumnTransformer():
            X, names = np.ones((1, fitted["n_features_in_"])), fitted.get("feature_names_in_")
            parts = [(name, "drop", columns) for name, _, columns in fitted["transformers_"]]
            parts = [part for part in parts if part[0] != "remainder"]
            remainder = "drop" if step.remainder == "drop" else "passthrough"
            changes = {"transformers": parts, "remainder": remainder, "n_jobs": None}
            return X if names is None else pd.DataFrame(X, columns=names), changes
        case OneHotEncoder() | OrdinalEncoder() | TargetEncoder():
            return _categories(step, fitted)
        case SimpleImputer():
            statistics = fitted["statistics_"]
            return np.ones((1, len(statistics)), _imputed_type(step, statistics)), {}
        case MissingIndicator():
            return np.ones((1, fitted["n_features_in_"])), {"missing_values": np.nan}
        case TfidfVectorizer():
            return [""], {"vocabulary": fitted["vocabulary_"]}
        case PolynomialFeatures():
            return np.ones((1, fitted["n_features_in_"])), {}
        case KBinsDiscretizer():  # a constant column has one bin
            bins = fitted["n_bins_"]
            changes = {"n_bins": np.maximum(bins, 2), "strategy": "uniform", "subsample": None}
            return np.outer([0.0, 1.0], bins > 1), changes
        case SplineTransformer():  # and equal knots
            varies = [np.ptp(spline.t) > 0.0 for spline in fitted["bsplines_"]]
            return np.outer([0.0, 1.0], varies), {"knots": "uniform", "n_knots": step.degree + 2}
    return None


def _categories(step: Any, fitted: Fitted) -> tuple[Array, dict[str, Any]]:
    """A category that the rows lack is infrequent, if the encoder tells those apart."""
    known = fitted["categories_"]
    changes: dict[str, Any] = {"categories": known}
    frequent: list[Any] = [[]] * len(known)
    if infrequent := fitted.get("infrequent_categories_"):
        changes |= {"min_frequency": 1, "max_categories": None}
        frequent = [
            each if rare is None else each[~pd.Index(each, object).isin(rare)]
            for each, rare in zip(known, infrequent, strict=True)
        ]
    X = np.full((max(1, *map(len, frequent)), len(known)), _UNKNOWN, object)
    for column, each in zip(X.T, frequent, strict=True):
        column[: len(each)] = each
    if isinstance(step, TargetEncoder):
        return X, changes | {"target_type": "continuous", "smooth": 1.0}
    if isinstance(step, OrdinalEncoder):
        return X, changes | {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    return X, changes | {"handle_unknown": "ignore"}


def _imputed_type(step: SimpleImputer, statistics: Array) -> Any:
    """An imputer casts what it fills in to the type that it was fitted on."""
    if step.strategy != "constant":
        return statistics.dtype
    fill = np.asarray(statistics[~pd.isna(statistics)][:1].tolist())
    is_numeric = fill.dtype.kind in "iuf" and isinstance(step.missing_values, Real | type(pd.NA))
    return fill.dtype if is_numeric else object
