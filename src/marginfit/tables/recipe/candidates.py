"""From settings to an estimator, and to the candidates that are left to tune."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import marginfit
from marginfit.estimators.families.base import LOG, Family
from marginfit.estimators.linear.relaxation import BLENDS
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.encoder import column_variances
from marginfit.tables.columns.target import Target
from marginfit.tables.families import family_estimator, family_of_model
from marginfit.tables.messages import flag_of, quote
from marginfit.tables.recipe.settings import LEAST_SQUARES, Settings

# Settings that only some models take.
_PARAMETERS = (
    *("p", "C", "alpha", "l1_ratio", "gamma", "degree", "coef0", "epsilon"),
    *("prior_scale", "noise_std", "class_weight", "positive", "tol", "power", "quantile", "nu"),
    *("device", "ties"),
)
_WITH_L1 = {"l1", "elasticnet", "lasso"}
_DOMINANT_SHARE, _LARGE = 0.8, 50_000
_HINTS = {
    "l1_ratio": "It goes with --penalty elasticnet.",
    "gamma": "It goes with --kernel rbf, poly or laplacian.",
    "device": "It goes with --kernel rbf, poly or laplacian.",
    "degree": "It goes with --kernel poly.",
    "coef0": "It goes with --kernel poly.",
    "ties": "It goes with --event.",
    "nu": "It goes with --model one-class.",
    "power": "It goes with --model tweedie.",
    "quantile": "It goes with --model quantile.",
    "prior_scale": "It goes with --prior.",
    "noise_std": "It goes with --prior, in regression.",
}


@dataclass(frozen=True, slots=True)
class Recipe:
    """``estimator`` holds all that is fixed. A setting's first candidate is the usual one."""

    estimator: Any
    strength: str | None  # the setting that a path runs along
    strengths: list[float] | None  # None leaves the grid to the data
    candidates: dict[str, list[Any]]

    @property
    def tuned(self) -> list[str]:
        if self.strength is None or (self.strengths is not None and len(self.strengths) <= 1):
            return list(self.candidates)
        name = "prior_scale" if self.strength == "scale_factor" else self.strength
        return [name, *self.candidates]


def choose_recipe(settings: Settings, sample: Dataset) -> Recipe:
    """The model that the settings ask for. ``sample`` gives gamma and epsilon their scale."""
    estimator, defaults = _estimator(settings, sample)
    given = {key: value for key in _PARAMETERS if (value := getattr(settings, key))}
    if settings.device == "cpu":  # which suits every model
        del given["device"]
    allowed = defaults.keys() | ({"positive", "tol", "device"} & estimator.get_params().keys())
    if refused := [key for key in given if key not in allowed]:
        flag, name = flag_of(refused[0]), type(estimator).__name__
        hint = _HINTS.get(refused[0], "Leave it out, or choose another --model.")
        raise ValueError(f"{flag} does not apply to this model, a {name}. {hint}")
    if settings.landmarks:
        if not settings.has_kernel:
            raise ValueError("--landmarks goes with --kernel rbf, poly or laplacian. Add one.")
        estimator.set_params(n_landmarks=settings.landmarks, random_state=settings.seed)
    if settings.group_levels:
        estimator.set_params(feature_groups=_level_groups(settings, sample))
    if "class_weight" in given:
        given["class_weight"] = _class_weight(given["class_weight"], sample.target)
    parameters: dict[str, Any] = defaults | given | {"n_jobs": settings.jobs}
    if settings.relax:
        if not ({settings.penalty, settings.model} & _WITH_L1 or settings.prior == "laplace"):
            raise ValueError("--relax goes with --penalty l1 or elasticnet. Add one of those.")
        parameters["blend"] = list(BLENDS)
    if settings.prior:  # the prior has scale 1, and the estimator multiplies it
        parameters["scale_factor"] = parameters.pop("prior_scale")
    strength = next((key for key in ("C", "alpha", "scale_factor") if key in parameters), None)
    strengths = parameters.pop(strength) if strength else None
    values = {
        key: value if isinstance(value, list) else [value] for key, value in parameters.items()
    }
    estimator.set_params(**{key: value[0] for key, value in values.items()})
    if strengths:
        estimator.set_params(**{str(strength): strengths[0]})
    candidates = {key: value for key, value in values.items() if len(value) > 1}
    return Recipe(estimator, strength, strengths, candidates)


def with_fixed_columns(data: Dataset, settings: Settings) -> Dataset:
    """Groups label the encoded columns, so those must not differ from fold to fold."""
    if not settings.group_levels:
        return data
    if not any(data.schema.levels):
        raise ValueError("--group-levels needs a column of categories. See --categorical.")
    return replace(data, flagged=data.encoder(settings.scale).fit(data.X).flagged_)


def has_dominant_class(data: Dataset) -> bool:
    """Whether always naming one class is so often right that accuracy cannot guide tuning."""
    if not data.target.labels:
        return False
    sizes = np.bincount(data.y, data.weights)
    return bool(sizes.max() >= _DOMINANT_SHARE * sizes.sum())


def is_large(data: Dataset) -> bool:
    """Whether a classifier has so many rows to fit, one class at a time, that paths are slow."""
    n_classes = len(data.target.labels)
    return len(data) * (1 if n_classes == 2 else n_classes) >= _LARGE


def _estimator(settings: Settings, sample: Dataset) -> tuple[Any, dict[str, Any]]:
    """An estimator, and the parameters that may be set, each with its default candidates."""
    classes, penalty = bool(sample.target.labels), settings.penalty or "l2"
    model = settings.named_model or _implied_model(settings, classes)
    family = family_of_model(model)
    _check_auxiliary(model, family or Family(), settings, sample)
    if model != "svm" and classes != (model == "logistic"):
        raise ValueError(
            f"--model {model} is not for {sample.target.task}. Change --model or --task."
        )
    if settings.kernel and model != "svm":
        raise ValueError(f"--kernel is for an SVM, not for {model}. Leave one of them out.")
    parameters: dict[str, Any] = {"class_weight": None} if classes else {}
    if settings.prior and family:
        raise ValueError(f"--prior is not for {model}. Use --penalty in its place.")
    if settings.prior:
        return _with_prior(settings, sample, parameters)
    if "elasticnet" in (penalty, model):
        parameters["l1_ratio"] = [0.5, 0.9, 0.1]
    if family:
        return _of_family(model, family, settings, parameters)
    if model == "svm":
        return _svm(settings, sample, parameters)
    if model == "logistic":
        if penalty == "none":
            return marginfit.LogisticRegression(C=math.inf), parameters
        return marginfit.LogisticRegression(penalty), parameters | {"C": None}
    if settings.penalty and LEAST_SQUARES[penalty] != model:
        raise ValueError(f"--model {model} has a penalty of its own. Leave out --penalty.")
    if penalty == "none":
        return marginfit.Ridge(alpha=0.0), parameters
    kind = {"ridge": marginfit.Ridge, "lasso": marginfit.Lasso, "elasticnet": marginfit.ElasticNet}
    return kind[model](), parameters | {"alpha": None}


def _check_auxiliary(model: Any, family: Family, settings: Settings, sample: Dataset) -> None:
    columns = sample.auxiliary
    if family.has_events and not columns.event:
        raise ValueError(
            f"--model {model} needs --event, the column that says whether an event ended each "
            "row's time. The time is the --target."
        )
    if settings.horizon and not family.has_events:
        raise ValueError("--horizon is for a survival model. Leave it out, or see --event.")
    if columns.event and not family.has_events:
        raise ValueError(f"--event is for --model cox, not for {model}. Leave one of them out.")
    if columns.exposure and family.link is not LOG:
        raise ValueError(
            f"--exposure is for --model poisson and its kin, not for {model}. "
            "See --weight and --offset."
        )
    if columns.trials and not family.has_trials:
        raise ValueError(f"--trials is for --model binomial, not for {model}. See --exposure.")
    if columns.offset and (settings.has_kernel or len(sample.target.labels) > 2):
        raise ValueError(
            "--offset is for a linear model of a quantity or of two classes. Leave it out."
        )


def _of_family(
    model: Any, family: Family, settings: Settings, parameters: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    estimator, own = family_estimator(model)
    if "p" in own and len(settings.p or ()) > 1:
        raise ValueError(f"-p sets what a {model} model estimates, so it is not tuned. Give one.")
    if settings.metric and family.has_events:
        raise ValueError(f"--model {model} is tuned by its partial likelihood. Leave out --metric.")
    estimator.set_params(l1_ratio=float(settings.penalty == "l1"))
    if settings.penalty == "none":
        return estimator.set_params(alpha=0.0), parameters | own
    return estimator, parameters | own | {"alpha": None}


def _implied_model(settings: Settings, classes: bool) -> str:
    if settings.kernel or settings.p or settings.epsilon:
        return "svm"
    if classes:
        return "logistic" if settings.prior or settings.penalty == "none" else "svm"
    return "svm" if settings.C else LEAST_SQUARES[settings.penalty or "l2"]


def _with_prior(
    settings: Settings, sample: Dataset, parameters: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    if settings.penalty or settings.kernel or settings.model not in (None, "logistic"):
        raise ValueError(
            "--prior takes the place of a penalty, in logistic or least-squares regression. "
            "Leave out --model, --penalty and --kernel."
        )
    prior = marginfit.Gaussian() if settings.prior == "gaussian" else marginfit.Laplace()
    parameters["prior_scale"] = None
    if sample.target.labels:
        return marginfit.MAPClassifier(prior), parameters
    if not settings.noise_std:
        # Held-out errors tell only the ratio of noise to scale; the evidence tells them apart.
        X = sample.encoder(settings.scale).fit_transform(sample.X)
        fitted = marginfit.MAPRegressor(tune="both").fit(X, sample.y, **sample.fit_options)
        parameters["noise_std"] = float(fitted.noise_std_)
    return marginfit.MAPRegressor(prior), {"noise_std": None} | parameters


def _svm(
    settings: Settings, sample: Dataset, parameters: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    classes, penalty = bool(sample.target.labels), settings.penalty or "l2"
    if penalty == "none" or (settings.has_kernel and penalty != "l2"):
        raise ValueError(
            f"This SVM cannot have --penalty {penalty}. With a kernel there is l2 only; a linear "
            "SVM also has l1 and elasticnet; for none, use --model logistic or ridge."
        )
    if not classes:
        parameters["epsilon"] = [_round(share * np.std(sample.y)) for share in (0.1, 0.4)]
    if not settings.has_kernel:
        linear = marginfit.LinearSVC if classes else marginfit.LinearSVR
        # Beside a dominant class the best hinge has no weights at all; its square still ranks.
        is_imbalanced = has_dominant_class(sample) and not settings.class_weight
        exponents = [2.0] if is_imbalanced or is_large(sample) else [2.0, 1.5, 1.0]
        return linear(penalty=penalty), {"C": None, "p": exponents} | parameters
    gamma = typical_gamma(sample.encoder(settings.scale).fit_transform(sample.X), settings.kernel)
    if settings.kernel == "poly":
        parameters |= {"gamma": _round(gamma), "degree": [3, 2], "coef0": 1.0}
    else:
        parameters["gamma"] = [_round(gamma * factor) for factor in (1, 4, 1 / 4)]
    estimator = marginfit.SVC(break_ties=True) if classes else marginfit.SVR()
    estimator.set_params(kernel=settings.kernel)
    return estimator, parameters | {"C": None, "p": [1.0, 1.5, 2.0]}


def typical_gamma(X: Any, kernel: str | None) -> float:
    """The inverse of the distance at which rows typically lie from their centre."""
    variances = column_variances(X)
    distance = np.sqrt(variances).sum() if kernel == "laplacian" else variances.sum()
    return 1.0 / float(distance) if distance else 1.0


def _level_groups(settings: Settings, sample: Dataset) -> Any:
    if not {settings.penalty, settings.model} & _WITH_L1:
        raise ValueError("--group-levels goes with --penalty l1 or elasticnet. Add one of those.")
    return sample.encoder(settings.scale).fit(sample.X).groups()


def _round(value: float) -> float:
    return float(f"{value:.2g}")


def _class_weight(given: Any, target: Target) -> str | dict[int, float]:
    if given == "balanced":
        return "balanced"
    codes = target.spelling.code_by_key(target.labels)
    weights = dict.fromkeys(range(len(target.labels)), 1.0)
    if isinstance(given, dict):
        items = [f"{label}={weight}" for label, weight in given.items()]
    else:
        items = str(given).split(",")
    for item in items:
        label, _, weight = item.rpartition("=")
        try:
            weights[codes[target.spelling.key(label)]] = value = float(weight)
        except (KeyError, ValueError):
            value = math.nan
        if not 0.0 < value < math.inf:
            raise ValueError(
                f"--class-weight {quote(item)} is not LABEL=WEIGHT with a weight above 0, or the "
                f"word balanced.\nThe labels are {', '.join(map(quote, target.labels[:10]))}."
            )
    return weights
