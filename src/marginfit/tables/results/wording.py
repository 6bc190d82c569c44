"""Held-out scores in words and tables, for the terminal and for the report alike."""

import math
from typing import Any

from marginfit.estimators.families.base import RATIOS
from marginfit.tables.messages import count

_USELESS = "The model does no better than the baseline on held-out rows, beyond chance."
_CONFUSED, _LISTED = 6, 12
_TOTAL_FACTOR = 2.0
_SCORES = {
    "accuracy": ("accuracy", ".1%"),
    "balanced_accuracy": ("balanced accuracy", ".1%"),
    "roc_auc": ("ROC AUC", ".3f"),
    "average_precision": ("average precision", ".3f"),
    "log_loss": ("log loss", ".4g"),
    "rmse": ("root mean squared error", ".4g"),
    "mae": ("mean absolute error", ".4g"),
    "r2": ("R squared", ".3f"),
    "d2": ("D squared: share of the loss removed", ".3f"),
    "mean_deviance": ("mean deviance", ".4g"),
    "predicted_over_observed": ("predicted over observed total", ".3f"),
    "pinball_loss": ("mean pinball loss", ".4g"),
    "coverage": ("rows at or below the prediction", ".1%"),
    "flagged": ("rows flagged as outliers", ".1%"),
    "concordance": ("concordance", ".3f"),
}
_WEIGHT_COLUMNS = {
    "weight": ("per unit", "+.3g"),
    "effect": ("per std. dev.", "+.3g"),
    "class": ("of class", ""),
    **{key: (key.replace("_", " "), ".4g") for key in RATIOS},
}


def is_total_off(result: dict[str, Any]) -> bool:
    ratio = result["scores"].get("predicted_over_observed", 1.0)
    return not 1.0 / _TOTAL_FACTOR <= ratio <= _TOTAL_FACTOR


def verdict(result: dict[str, Any]) -> str:
    """On a model that does not beat the baseline."""
    if not is_total_off(result):
        return _USELESS
    ratio = _shown(result["scores"]["predicted_over_observed"], ".3g")
    return f"{_USELESS} The predicted total over the observed one is {ratio}."


def remarks(result: dict[str, Any]) -> list[str]:
    """What else went into the scores."""
    found = []
    if n_cells := result.get("held_cells"):
        found.append(f"{count(n_cells, 'cell')} lay far outside the training range.")
    if n_short := result.get("not_converged"):
        found.append(f"{count(n_short, 'held-out fit')} did not converge.")
    return found


def baseline_words(result: dict[str, Any]) -> str:
    if "concordance" in result["scores"]:
        has_offset = "baseline_has_offset" in result
        return "ranks rows by their offset" if has_offset else "gives all rows the same risk"
    if "flagged" in result["scores"]:
        return "is the share asked for"
    guess = result["baseline_guess"]
    words = f"always says {_shown(guess, '.4g') if isinstance(guess, float) else guess}"
    if "baseline_has_offset" in result:
        return f"{words}, before each row's exposure or offset"
    return words


def score_table(result: dict[str, Any]) -> list[list[str]]:
    table = [["", "model", "baseline"]]
    for key, score in result["scores"].items():
        name, style = _SCORES.get(key, (key, ".4g"))
        table.append([name, _shown(score, style), _shown(result["baseline"][key], style)])
    return table


def class_table(result: dict[str, Any]) -> list[list[str]]:
    """Of a few classes, also the confusion table. Of many, those that are found least."""
    classes = result["classes"]
    rates = {
        label: [_shown(found[key], ".1%") for key in ("precision", "recall")]
        for label, found in classes.items()
    }
    if len(classes) <= _CONFUSED:
        return [
            ["true class", "precision", "recall", *(f"said {label}" for label in classes)],
            *(
                [label, *rates[label], *(_shown(float(cell), ",.6g") for cell in row)]
                for label, row in zip(classes, result["confusion"], strict=True)
            ),
        ]
    worst = sorted(classes, key=lambda label: classes[label]["recall"] or 0.0)[:_LISTED]
    title = "true class" if len(classes) <= _LISTED else "classes found least"
    return [[title, "precision", "recall"], *([label, *rates[label]] for label in worst)]


def step_table(terms: dict[str, Any]) -> list[list[str]]:
    """What curves and pairs gained. A negated loss is shown as that loss."""
    metric = terms["metric"].removeprefix("neg_")
    sign = 1.0 if metric == terms["metric"] else -1.0
    table = [["", metric.replace("_", " "), "gain", "standard error"]]
    for step in terms["steps"]:
        gain = [_shown(step.get(key), ".3g") for key in ("gain", "standard_error")]
        table.append([step["name"], _shown(sign * step["score"], ".5g"), *gain])
    return table


def feature_table(features: list[dict[str, Any]]) -> list[list[str]]:
    columns = _WEIGHT_COLUMNS if "weight" in features[0] else {"effect": ("effect", ".3g")}
    columns = {key: column for key, column in columns.items() if key in features[0]}
    table = [["", *(heading for heading, _ in columns.values())]]
    for each in features:
        table.append([each["name"], *(format(each[k], style) for k, (_, style) in columns.items())])
    return table


def level_remarks(summary: dict[str, Any]) -> list[str]:
    """Each of three levels or more has a weight, so none is the reference that a reader expects."""
    sizes = summary.get("data", {}).get("categorical", {})
    starts = tuple(f"{name} = " for name, size in sizes.items() if size > 2)
    if not any(
        "weight" in each and each["name"].startswith(starts) for each in summary["features"]
    ):
        return []
    has_ratios = RATIOS.keys() & summary["features"][0].keys()
    how = "divide their ratios" if has_ratios else "subtract their weights"
    return [f"No level is the reference. To compare two of a category, {how}."]


def _shown(value: float | None, style: str) -> str:
    if value is None or math.isnan(value):
        return "-"
    return format(value, ",.0f" if 1e4 <= abs(value) < 1e12 else style)
