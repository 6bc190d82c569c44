"""From flags to an estimator, and to the settings that are left to tune."""

import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis

import marginfit
from marginfit.io.dataset import Dataset
from marginfit.io.messages import quote
from marginfit.io.target import Target, Task

_LEAST_SQUARES = {"l2": "ridge", "l1": "lasso", "elasticnet": "elasticnet", "none": "ridge"}
# Flags that only some models take, by the names argparse gives them.
_SETTINGS = (
    *("p", "C", "alpha", "l1_ratio", "gamma", "degree", "coef0", "epsilon"),
    *("prior_scale", "noise_std", "class_weight", "positive", "tol"),
)
_HINTS = {
    "l1_ratio": "It goes with --penalty elasticnet.",
    "gamma": "It goes with --kernel rbf, poly or laplacian.",
    "degree": "It goes with --kernel poly.",
    "coef0": "It goes with --kernel poly.",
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
        free = self.strength and (self.strengths is None or len(self.strengths) > 1)
        name = "prior_scale" if self.strength == "scale_factor" else str(self.strength)
        return [*[name] * bool(free), *self.candidates]


def has_kernel(options: Namespace) -> bool:
    return options.kernel not in (None, "linear")


def implied_task(options: Namespace) -> Task | None:
    if options.task:
        return options.task  # type: ignore[no-any-return]
    if options.model == "logistic" or options.class_weight:
        return "classification"
    for_quantities = options.alpha or options.epsilon or options.noise_std
    return "regression" if for_quantities or options.model in _LEAST_SQUARES.values() else None


def choose_recipe(options: Namespace, sample: Dataset) -> Recipe:
    """The model that the flags ask for. ``sample`` gives gamma and epsilon their scale."""
    estimator, defaults = _estimator(options, sample)
    name = type(estimator).__name__
    given = {key: value for key in _SETTINGS if (value := getattr(options, key))}
    for key in (
        given.keys() - defaults.keys() - ({"positive", "tol"} & estimator.get_params().keys())
    ):
        flag = f"-{key}" if len(key) == 1 else f"--{key.replace('_', '-')}"
        hint = _HINTS.get(key, "Leave it out, or choose another --model.")
        raise ValueError(f"{flag} does not apply to this model, a {name}. {hint}")
    if "class_weight" in given:
        given["class_weight"] = _class_weight(options.class_weight, sample.target)
    settings = defaults | given | {"n_jobs": options.jobs}
    if options.prior:  # the prior has scale 1, and the estimator multiplies it
        settings["scale_factor"] = settings.pop("prior_scale")
    strength = next((key for key in ("C", "alpha", "scale_factor") if key in settings), None)
    strengths = settings.pop(strength) if strength else None
    values = {key: value if isinstance(value, list) else [value] for key, value in settings.items()}
    estimator.set_params(**{key: value[0] for key, value in values.items()})
    if strengths:
        estimator.set_params(**{str(strength): strengths[0]})
    candidates = {key: value for key, value in values.items() if len(value) > 1}
    return Recipe(estimator, strength, strengths, candidates)


def _estimator(options: Namespace, sample: Dataset) -> tuple[Any, dict[str, Any]]:
    """An estimator, and the settings that flags may give it, each with its default candidates."""
    classes, penalty = bool(sample.target.labels), options.penalty or "l2"
    model = options.model or _implied_model(options, classes)
    if model != "svm" and classes != (model == "logistic"):
        raise ValueError(
            f"--model {model} is not for {sample.target.task}. Change --model or --task."
        )
    if options.kernel and model != "svm":
        raise ValueError(f"--kernel is for an SVM, not for {model}. Leave one of them out.")
    settings: dict[str, Any] = {"class_weight": None} if classes else {}
    if options.prior:
        return _most_probable(options, sample, settings)
    if "elasticnet" in (penalty, model):
        settings["l1_ratio"] = [0.5, 0.9, 0.1]
    if model == "svm":
        return _svm(options, sample, settings)
    if model == "logistic":
        if penalty == "none":
            return marginfit.LogisticRegression(C=math.inf), settings
        return marginfit.LogisticRegression(penalty), settings | {"C": None}
    if options.penalty and _LEAST_SQUARES[penalty] != model:
        raise ValueError(f"--model {model} has a penalty of its own. Leave out --penalty.")
    if penalty == "none":
        return marginfit.Ridge(alpha=0.0), settings
    kind = {"ridge": marginfit.Ridge, "lasso": marginfit.Lasso, "elasticnet": marginfit.ElasticNet}
    return kind[model](), settings | {"alpha": None}


def _implied_model(options: Namespace, classes: bool) -> str:
    if options.kernel or options.p or options.epsilon:
        return "svm"
    if classes:
        return "logistic" if options.prior or options.penalty == "none" else "svm"
    return "svm" if options.C else _LEAST_SQUARES[options.penalty or "l2"]


def _most_probable(
    options: Namespace, sample: Dataset, settings: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    if options.penalty or options.kernel or options.model not in (None, "logistic"):
        raise ValueError(
            "--prior takes the place of a penalty, in logistic or least-squares regression. "
            "Leave out --model, --penalty and --kernel."
        )
    prior = marginfit.Gaussian() if options.prior == "gaussian" else marginfit.Laplace()
    settings["prior_scale"] = None
    if sample.target.labels:
        return marginfit.MAPClassifier(prior), settings
    if not options.noise_std:
        # Held-out errors tell only the ratio of noise to scale; the evidence tells them apart.
        X = sample.encoder(options.scale).fit_transform(sample.X)
        fitted = marginfit.MAPRegressor(tune="both").fit(X, sample.y, sample.weights)
        settings["noise_std"] = float(fitted.noise_std_)
    return marginfit.MAPRegressor(prior), {"noise_std": None} | settings


def _svm(
    options: Namespace, sample: Dataset, settings: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    classes, penalty = bool(sample.target.labels), options.penalty or "l2"
    if penalty == "none" or (has_kernel(options) and penalty != "l2"):
        raise ValueError(
            f"This SVM cannot have --penalty {penalty}. With a kernel there is l2 only; a linear "
            "SVM also has l1 and elasticnet; for none, use --model logistic or ridge."
        )
    if not classes:
        settings["epsilon"] = [_round(share * np.std(sample.y)) for share in (0.1, 0.4)]
    if not has_kernel(options):
        linear = marginfit.LinearSVC if classes else marginfit.LinearSVR
        return linear(penalty=penalty), {"C": None, "p": [2.0, 1.5, 1.0]} | settings
    gamma = _typical_gamma(sample.encoder(options.scale).fit_transform(sample.X), options.kernel)
    if options.kernel == "poly":
        settings |= {"gamma": _round(gamma), "degree": [3, 2], "coef0": 1.0}
    else:
        settings["gamma"] = [_round(gamma * factor) for factor in (1, 4, 1 / 4)]
    estimator = marginfit.SVC(break_ties=True) if classes else marginfit.SVR()
    return estimator.set_params(kernel=options.kernel), settings | {"C": None, "p": [1.0, 1.5, 2.0]}


def _typical_gamma(X: Any, kernel: str) -> float:
    """The inverse of the distance at which rows typically lie from their centre."""
    variances = mean_variance_axis(X, 0)[1] if sp.issparse(X) else X.var(axis=0)
    return 1.0 / (float((np.sqrt(variances) if kernel == "laplacian" else variances).sum()) or 1.0)


def _round(value: float) -> float:
    return float(f"{value:.2g}")


def _class_weight(text: str, target: Target) -> str | dict[int, float]:
    if text == "balanced":
        return text
    codes = target.spelling.code_by_key(target.labels)
    weights = dict.fromkeys(range(len(target.labels)), 1.0)
    for item in text.split(","):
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
