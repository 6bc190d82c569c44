"""The only classes that a model file can hold, under names that never change."""

import inspect
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn import config_context

import marginfit
from marginfit._stored import MODEL_PARTS, Storable, find
from marginfit.estimators.bayes.base import MAPModel
from marginfit.estimators.kernel.base import KernelModel
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.linear.svm import LinearSVC

# The classes of scikit-learn that their parameters, public attributes and settings can rebuild.
_SKLEARN_CLASSES = {
    "compose": "ColumnTransformer make_column_selector",
    "decomposition": "PCA TruncatedSVD",
    "feature_extraction.text": "CountVectorizer TfidfTransformer TfidfVectorizer",
    "feature_selection": "SelectFromModel VarianceThreshold",
    "impute": "MissingIndicator SimpleImputer",
    "kernel_approximation": "Nystroem",
    "model_selection": (
        "GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut PredefinedSplit "
        "ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit "
        "TimeSeriesSplit"
    ),
    "pipeline": "FeatureUnion Pipeline",
    "preprocessing": (
        "FunctionTransformer KBinsDiscretizer MaxAbsScaler MinMaxScaler Normalizer "
        "OneHotEncoder OrdinalEncoder PolynomialFeatures PowerTransformer QuantileTransformer "
        "RobustScaler SplineTransformer StandardScaler TargetEncoder"
    ),
}
_SKLEARN_PATHS = {
    f"sklearn.{name}": f"sklearn.{module}:{name}"
    for module, names in _SKLEARN_CLASSES.items()
    for name in names.split()
}
_OUR_NAMES = [*(name for name in dir(marginfit) if name[0].isupper()), *MODEL_PARTS]
# What such steps take as a ``dtype``.
ELEMENT_TYPES: dict[str, type] = {
    f"{kind.__module__}.{kind.__name__}": kind
    for kind in (
        *(bool, int, float, str, object, np.bool_, np.number, np.integer, np.floating),
        *(np.int8, np.uint8, np.int16, np.int32, np.int64, np.float32, np.float64),
    )
}

# Fitted state that is not public: its name in the file, and the attribute that now holds it.
_INTERNAL: dict[type, dict[str, str]] = {
    KernelModel: {
        "kernel": "_kernel",
        "linear_coef": "_coef",
        "fitted_C": "_fitted_C",
        "decision_weights": "_decision_weights",
    },
    LinearModel: {"had_offset": "_had_offset", "penalised": "_penalised"},
    LinearSVC: {"decision_weights": "_decision_weights"},
    MAPModel: {"posterior": "_posterior", "contradicting_std": "_contradicting_std"},
}
_ROUTED_METHODS = (
    *("fit", "partial_fit", "predict", "predict_proba", "predict_log_proba", "decision_function"),
    *("score", "split", "transform", "inverse_transform"),
)


def class_named(name: str) -> Any:
    """The class, or None if a file cannot hold it. Only its own module is imported."""
    if name in _SKLEARN_PATHS:
        return resolve_name(_SKLEARN_PATHS[name])
    is_ours = name in _OUR_NAMES and (name in MODEL_PARTS or issubclass(find(name), Storable))
    return find(name) if is_ours else None


@cache
def class_names() -> dict[type, str]:
    """Of every class that a file can hold."""
    return {kind: name for name in [*_OUR_NAMES, *_SKLEARN_PATHS] if (kind := class_named(name))}


def parameters_of(kind: type) -> dict[str, str]:
    """The constructor's parameters, by their names in the file."""
    return {name.lstrip("_"): name for name in inspect.signature(kind).parameters}


def internal_state(value: object) -> dict[str, str]:
    kinds = (kind for kind in _INTERNAL if isinstance(value, kind))
    return {name: attribute for kind in kinds for name, attribute in _INTERNAL[kind].items()}


def settings_of(value: Any) -> dict[str, Any]:
    """What scikit-learn's ``set_output`` and ``set_fit_request`` and its kin were told."""
    # scikit-learn has setters for these, but no getters.
    state, settings = getattr(value, "__dict__", {}), {}
    if output := state.get("_sklearn_output_config"):
        settings["set_output"] = dict(output)
    for method in _ROUTED_METHODS if "_metadata_request" in state else ():
        if hasattr(value, setter := f"set_{method}_request"):
            told = getattr(state["_metadata_request"], method).requests
            known = inspect.signature(getattr(value, setter)).parameters
            settings[setter] = {name: told[name] for name in told if name in known}
    return settings


def restore(value: Any, settings: dict[str, Any]) -> None:
    """Give a loaded object the state that its parameters and public attributes do not hold."""
    for setter, arguments in settings.items():
        if setter != "set_output" and setter not in map("set_{}_request".format, _ROUTED_METHODS):
            raise ValueError(f"{setter!r} is not a setting")
        with config_context(enable_metadata_routing=True):
            getattr(value, setter)(**arguments)
    if type(value).__name__ == "Nystroem" and hasattr(value, "components_"):
        # The attribute that ClassNamePrefixFeaturesOutMixin documents as its requirement.
        value._n_features_out = value.components_.shape[0]


def check_sizes(value: Any) -> None:
    """Compiled loops trust the sizes of what they are given, so a file's word is not enough."""
    if isinstance(value, KernelModel) and hasattr(value, "dual_coef_"):
        counts, n_vectors = value.n_support_, len(value.support_)
        if counts.min() < 0 or counts.sum() != n_vectors:
            raise ValueError("the support vectors are miscounted")
        has_vectors = value._kernel.name != "precomputed"
        if has_vectors and value.support_vectors_.shape != (n_vectors, value.n_features_in_):
            raise ValueError("the support vectors have the wrong shape")
        lines = len(value.intercept_) if hasattr(value, "landmarks_") else max(len(counts) - 1, 1)
        if value.dual_coef_.shape != (lines, n_vectors):
            raise ValueError("the coefficients do not match the classes")
