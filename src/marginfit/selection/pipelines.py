"""An estimator as a path sees it: preprocessing, if any, and then one of our models."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.sparse_inputs import check_sparse

_SMALL_COPY = 2**23  # entries


def final_model(estimator: Any) -> Any:
    """The model whose penalty a path varies."""
    if isinstance(estimator, Pipeline):
        return final_model(estimator[-1])
    if getattr(estimator, "_path_parameter", None) is None:
        raise TypeError(
            f"{type(estimator).__name__} from {type(estimator).__module__} has no path in C or "
            "alpha. Use an estimator such as marginfit.SVC or marginfit.Lasso, alone or as the "
            "last step of a Pipeline."
        )
    if getattr(estimator, "tune", None) in ("scale", "both"):
        raise ValueError(
            f"tune={estimator.tune!r} chooses the prior's scale by the evidence, so every point of "
            "a path would be the same model. Use tune=None, or fit the estimator alone."
        )
    return estimator


def path_parameter(estimator: Any) -> str:
    """The name under which ``set_params`` knows the path's parameter, such as "svc__C"."""
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{path_parameter(estimator[-1])}"
    return str(final_model(estimator)._path_parameter)


def prepare(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    """Fit the preprocessing, in place, and return the model's task."""
    model, X = final_model(estimator), _fit_preprocessing(estimator, X, y)
    is_wide = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] > X.shape[0]
    if is_wide and X.size <= _SMALL_COPY and isinstance(model, LinearModel):
        X = np.asfortranarray(X)  # a path reads a few columns many times
    return model._prepare(X, y, sample_weight)


def _fit_preprocessing(estimator: Any, X: Any, y: Any) -> Any:
    if not isinstance(estimator, Pipeline):
        return X
    if len(estimator) > 1:
        check_sparse(X)
        head = estimator[:-1]
        X = head.fit_transform(X, y)
        estimator.steps[:-1] = head.steps  # a pipeline with a cache fits clones
    return _fit_preprocessing(estimator[-1], X, y)


def preprocess(estimator: Any, X: Any) -> Any:
    """New rows as the model sees them."""
    if not isinstance(estimator, Pipeline):
        return X
    for _, step in estimator.steps[:-1]:
        X = X if step is None or step == "passthrough" else step.transform(X)
    return preprocess(estimator[-1], X)


def with_model(estimator: Any, model: Any) -> Any:
    """The estimator with another final model. The preprocessing is shared."""
    if not isinstance(estimator, Pipeline):
        return model
    *head, (name, last) = estimator.steps
    steps = [*head, (name, with_model(last, model))]
    return type(estimator)(**estimator.get_params(deep=False) | {"steps": steps})
