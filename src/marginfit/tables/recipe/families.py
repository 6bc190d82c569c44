"""The recipe's models of counts, amounts, quantiles and survival; offsets; and whole categories."""

from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline

import marginfit
from marginfit.estimators.linear.tweedie import DevianceModel
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.ranges import TrainingRange
from marginfit.tables.recipe.settings import Settings

_LOG_LINKS = ("poisson", "gamma", "tweedie")
_ESTIMATORS = {
    "poisson": "PoissonRegressor",
    "gamma": "GammaRegressor",
    "tweedie": "TweedieRegressor",
    "quantile": "QuantileRegressor",
    "cox": "CoxRegression",
}
_OWN_DEFAULTS: dict[str, dict[str, Any]] = {
    "tweedie": {"power": 1.5},
    "quantile": {"quantile": 0.5, "p": 1.0},
}


def family_estimator(model: str, settings: Settings) -> tuple[Any, dict[str, Any]]:
    """An estimator, and the parameters that may be set, each with its default candidates."""
    if settings.p and len(settings.p) > 1 and model == "quantile":
        raise ValueError("-p sets what a quantile model estimates, so it is not tuned. Give one.")
    if settings.metric and model == "cox":
        raise ValueError("--model cox is tuned by its partial likelihood. Leave out --metric.")
    estimator = getattr(marginfit, _ESTIMATORS[model])(l1_ratio=float(settings.penalty == "l1"))
    parameters = _OWN_DEFAULTS.get(model, {})
    if settings.penalty == "none":
        return estimator.set_params(alpha=0.0), parameters
    return estimator, parameters | {"alpha": None}


def has_log_link(estimator: Any) -> bool:
    return isinstance(estimator, DevianceModel) and bool(estimator._power())


def fold_pipeline(estimator: Any, data: Dataset, scale: bool) -> Pipeline:
    """The estimator behind all that is learned anew from each fold's training rows."""
    held = [("hold", TrainingRange(data.quantities))] if has_log_link(estimator) else []
    return Pipeline([*held, ("encode", data.encoder(scale)), ("model", estimator)])


def check_auxiliary(model: str, settings: Settings, sample: Dataset) -> None:
    columns = sample.auxiliary
    if model == "cox" and not columns.event:
        raise ValueError(
            "--model cox needs --event, the column that says whether an event ended each row's "
            "time. The time is the --target."
        )
    if columns.event and model != "cox":
        raise ValueError(f"--event is for --model cox, not for {model}. Leave one of them out.")
    if columns.exposure and model not in _LOG_LINKS:
        raise ValueError(
            f"--exposure is for --model poisson, gamma or tweedie, not for {model}. "
            "See --weight and --offset."
        )
    if columns.offset and (settings.has_kernel or len(sample.target.labels) > 2):
        raise ValueError(
            "--offset is for a linear model of a quantity or of two classes. Leave it out."
        )


def with_fixed_columns(data: Dataset, settings: Settings) -> Dataset:
    """Groups label the encoded columns, so those must not differ from fold to fold."""
    if not settings.group_levels:
        return data
    if not any(data.schema.levels):
        raise ValueError("--group-levels needs a column of categories. See --categorical.")
    return replace(data, flagged=data.encoder(settings.scale).fit(data.X).flagged_)


def group_levels(estimator: Any, settings: Settings, sample: Dataset) -> None:
    has_l1 = {settings.penalty, settings.model} & {"l1", "elasticnet", "lasso"}
    if not has_l1:
        raise ValueError("--group-levels goes with --penalty l1 or elasticnet. Add one of those.")
    encoder = sample.encoder(settings.scale).fit(sample.X)
    estimator.set_params(feature_groups=encoder.groups())
