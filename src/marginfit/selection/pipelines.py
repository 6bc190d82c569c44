"""An estimator as a path sees it: preprocessing, if any, and then one of our models."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.offsets import bind_offset, check_takes_offset
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.estimators.survival.inputs import bind_strata

_SMALL_COPY = 2**23  # entries


def last_step(estimator: Any) -> Any:
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def final_model(estimator: Any) -> Any:
    """The model whose penalty a path varies.

    Paths ask it for ``_path_parameter``, ``_prepare``, ``_default_grid`` and ``_solve_path``.
    """
    if not hasattr(estimator := last_step(estimator), "_solve_path"):
        raise TypeError(
            f"{type(estimator).__name__} from {type(estimator).__module__} has no path in C or "
            "alpha. Use an estimator such as marginfit.SVC or marginfit.Lasso, alone or as the "
            "last step of a Pipeline."
        )
    return estimator


def path_parameter(estimator: Any) -> str:
    """The name under which ``set_params`` knows the path's parameter, such as "svc__C"."""
    return model_prefix(estimator) + str(final_model(estimator)._path_parameter)


def model_prefix(estimator: Any) -> str:
    if not isinstance(estimator, Pipeline):
        return ""
    return f"{estimator.steps[-1][0]}__{model_prefix(estimator[-1])}"


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def preprocessing_params(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Those that some step before the model takes."""
    names: set[str] = set()
    for prefix, head in _pipelines(estimator):
        names |= _head_params(prefix, head[:-1], params).keys()
    return {name: params[name] for name in names}


def transformers(estimator: Any) -> list[Any]:
    """The steps before the model, in their order."""
    steps = [step for _, pipeline in _pipelines(estimator) for _, step in pipeline.steps[:-1]]
    return [step for step in steps if step is not None and step != "passthrough"]


def _pipelines(estimator: Any, prefix: str = "") -> Iterator[tuple[str, Pipeline]]:
    """The pipeline and each one that ends it, if it has steps before its last, by its prefix."""
    if isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            yield prefix, estimator
        yield from _pipelines(estimator[-1], f"{prefix}{estimator.steps[-1][0]}__")


def _head_params(prefix: str, head: Pipeline, params: Mapping[str, Any]) -> dict[str, str]:
    """The names that these steps take, each with the name that ``head`` knows it by."""
    if params and is_routing():
        taken = get_routing_for_object(head).consumes("fit_transform", params)
        return {name: name for name in taken}
    starts = tuple(f"{prefix}{name}__" for name, _ in head.steps)
    return {name: name.removeprefix(prefix) for name in params if name.startswith(starts)}


def prepare(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any = None,
    strata: Any = None,
    params: Mapping[str, Any] = {},
) -> Any:
    """Fit the preprocessing, in place and with these ``params``, and return the model's task."""
    model = final_model(estimator)
    for prefix, pipeline in _pipelines(estimator):
        check_sparse(X)
        head = pipeline[:-1]
        own = {inner: params[name] for name, inner in _head_params(prefix, head, params).items()}
        X = head.fit_transform(X, y, **own)
        pipeline.steps[:-1] = head.steps  # a pipeline with a cache fits clones
    is_wide = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] > X.shape[0]
    if is_wide and X.size <= _SMALL_COPY and isinstance(model, LinearModel):
        X = np.asfortranarray(X)  # a path reads a few columns many times
    if offset is not None:
        check_takes_offset(model)
    given = {"offset": offset, "strata": strata}
    metadata = {name: values for name, values in given.items() if values is not None}
    return model._prepare(X, y, sample_weight, **metadata)


def preprocess(estimator: Any, X: Any) -> Any:
    """New rows as the model sees them."""
    for step in transformers(estimator):
        X = step.transform(X)
    return X


def bound(estimator: Any, offset: Any, strata: Any = None) -> Any:
    """The fitted estimator, with a model that uses this offset and these strata."""
    if offset is None and strata is None:
        return estimator
    return with_model(estimator, bind_strata(bind_offset(last_step(estimator), offset), strata))


def with_model(estimator: Any, model: Any) -> Any:
    """The estimator with another final model. The preprocessing is shared."""
    if not isinstance(estimator, Pipeline):
        return model
    *head, (name, last) = estimator.steps
    steps = [*head, (name, with_model(last, model))]
    return type(estimator)(**estimator.get_params(deep=False) | {"steps": steps})
