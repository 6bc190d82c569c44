"""The start of a table model's report: what it predicts, how well, and by what."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from marginfit.estimators.families.base import RATIOS
from marginfit.insight.drawing import short
from marginfit.insight.page.overview import Overview, Picture
from marginfit.insight.page.sections import Section, Table
from marginfit.insight.table_model.actual_expected import actual_and_expected
from marginfit.insight.table_model.stability import weights_on_halves
from marginfit.insight.table_model.terms import Drawn, Terms
from marginfit.insight.words import name, number, quoted, when
from marginfit.runtime.arrays import to_dense
from marginfit.tables.messages import count, for_caller
from marginfit.tables.model import TableModel
from marginfit.tables.recipe.fit import TableFit
from marginfit.tables.results.wording import (
    baseline_words,
    class_table,
    feature_table,
    level_remarks,
    remarks,
    score_table,
    step_table,
    verdict,
)

_DRIVERS, _STABLE, _LONGEST_CELL = 8, 10, 40
Summary = dict[str, Any]


def overview_of(fit: TableFit, warnings: list[str]) -> Overview:
    model, summary = fit.model, fit.model.summary
    held, labels = summary["held_out"], model._target.labels
    is_useful = held.get("beats_baseline", True)
    caption = f"Held out: {for_caller(held['method'])}. The baseline {baseline_words(held)}."
    tables = [_table(" ".join([caption, *remarks(held)]), score_table(held))]
    if features := _towards_positive(model):
        tables.append(_drivers(features[:_DRIVERS], model))
    sections = []
    pictures: dict[str, Any] = {}
    if (curves := model._curves) and "brier" not in curves:
        if labels:
            label = quoted(labels[int(curves["class"][0])])
            kinds = ["roc", "precision_and_recall", "calibration", "lift"]
            pictures = {kind: Picture(kind, (curves, label)) for kind in kinds}
            lead = when(len(labels) > 2, f"The charts are for the rarest class, {label}.")
            table = _table(_classes_caption(held), class_table(held))
        else:
            kinds = ["observed", "residuals"]
            if "coverage" in held["scores"]:  # a quantile is not meant to match the mean
                kinds = kinds[1:]
            pictures = {kind: Picture(kind, (curves,)) for kind in kinds}
            lead, table = "", None
        sections.append(Section("held-out", "On held-out rows", lead, tuple(pictures), table))
    if stable := _stability(fit, features[:_STABLE]):
        sections.append(stable[0])
        pictures["stability"] = stable[1]
    for section, drawn in _of_terms(fit):
        sections.append(section)
        pictures |= drawn
    return Overview(
        title=f"Predicting {name(model._target.name or 'outliers')}",
        verdict=_verdict(held, labels) if is_useful else verdict(held),
        is_useful=is_useful,
        facts=_facts(summary["data"]),
        warnings=[text for text in warnings if not text.startswith(verdict(held))],
        tables=tables,
        sections=sections,
        pictures=pictures,
    )


def _of_terms(fit: TableFit) -> Iterator[Drawn]:
    if (tried := fit.model.summary.get("terms", {})).get("steps"):
        lead = f"The model has the terms {quoted(tried['kind'])}."
        caption = "What each kind of term gained on held-out rows, with the gain's standard error."
        table = _table(caption, step_table(tried))
        yield Section("steps", "What curves and pairs gained", lead, (), table), {}
    if fit.model._effects:
        terms = Terms(fit.model)
        yield from terms.sections()
        if terms.singles:
            yield actual_and_expected(fit, terms)
        if fit.model._has_curves:
            yield terms.smoothing()


def _verdict(held: Summary, labels: tuple[str, ...]) -> str:
    own, baseline = held["scores"], held["baseline"]
    if "flagged" in own:
        return f"The model flags {own['flagged']:.1%} of rows that it has not seen as outliers."
    if len(labels) == 2 and "roc_auc" in own:
        label = held["positive_class"]
        found = held["classes"][label]
        right = when(
            found["precision"] is not None,
            f", and is right in {found['precision'] or 0:.0%} of the rows that it flags",
        )
        return (
            f"On rows that it has not seen, the model ranks a row of {quoted(label)} above another "
            f"row {own['roc_auc']:.0%} of the time; guessing gives 50%. It finds "
            f"{found['recall']:.0%} of {quoted(label)}{right}."
        )
    if labels:
        return (
            f"The model is right on {own['accuracy']:.1%} of rows that it has not seen, and the "
            f"baseline on {baseline['accuracy']:.1%}."
        )
    if "mae" in own:
        return (
            f"On rows that it has not seen, the model is off by {number(own['mae'])} on average, "
            f"and the baseline by {number(baseline['mae'])}."
        )
    if "concordance" in own:
        return (
            "Of two rows that it has not seen, the model tells which has its event first "
            f"{own['concordance']:.0%} of the time; guessing gives 50%."
        )
    loss = "deviance" if "mean_deviance" in own else "pinball loss"
    return (
        f"On rows that it has not seen, the model removes {own['d2']:.1%} of the baseline's {loss}."
    )


def _facts(data: Summary) -> dict[str, str]:
    facts = {"Data": f"{count(data['rows'], 'row')}, {count(data['columns'], 'column')} used"}
    if classes := data["classes"]:
        shares = (f"{name(label)} {size / data['rows']:.1%}" for label, size in classes.items())
        facts["Classes"] = ", ".join(shares) if len(classes) <= 4 else f"{len(classes):,}"
    if aside := list(map(name, data["set_aside"])):
        facts["Set aside"] = ", ".join(aside) if len(aside) <= 4 else count(len(aside), "column")
    return facts


def _towards_positive(model: TableModel) -> list[Summary]:
    """Weights are those of the second class, but the page is about the positive one."""
    features: list[Summary] = model.summary["features"]
    if model._positive or not any("weight" in each for each in features):
        return features
    return [each | {key: -each[key] for key in ("weight", "effect")} for each in features]


def _drivers(features: list[Summary], model: TableModel) -> Table:
    labels, positive = model._target.labels, model._positive
    if "weight" not in features[0]:
        return _table("What drives it: how far each moves the score.", feature_table(features))
    what = "the score of the class" if labels else "the prediction"
    if len(labels) == 2:
        what = f"the score for {quoted(labels[positive])}"
    for ratio in RATIOS.keys() & features[0].keys():
        what = f"the logarithm of the {RATIOS[ratio]}"
    caption = (
        f"What drives it: what each adds to {what}, per unit of your column and per standard "
        "deviation. These are associations, not causes."
    )
    return _table(" ".join([caption, *level_remarks(model.summary)]), feature_table(features))


def _driver_name(feature: Summary) -> str:
    if "class" not in feature:
        return str(feature["name"])
    side = "for" if feature["weight"] > 0.0 else "against"
    return f"{short(feature['name'], _LONGEST_CELL // 2)}, {side} {feature['class']}"


def _classes_caption(held: Summary) -> str:
    threshold = held.get("threshold")
    return "Each line is a true class." + (
        f" {quoted(held['positive_class'])} is predicted from a probability of {number(threshold)}."
        if threshold
        else ""
    )


def _stability(fit: TableFit, features: list[Summary]) -> tuple[Section, Any] | None:
    model = fit.model
    if not features or "weight" not in features[0]:
        return None
    position = {feature.name: k for k, feature in enumerate(model._features())}
    columns = np.array([position[each["name"]] for each in features])
    try:
        halves = weights_on_halves(model.estimator, fit.data, fit.encoded, fit.n_rows, columns)
    except ValueError:  # there are too few rows, or groups, to halve
        return None
    if not len(halves):
        return None
    coef = np.atleast_2d(to_dense(model.estimator.coef_))[:, columns]
    where = np.abs(coef).argmax(axis=0), np.arange(len(columns))
    ratios = halves[:, where[0], where[1]] / coef[where]
    names = list(map(_driver_name, features))
    effects = np.array([each["effect"] for each in features])
    kept = (ratios > 0.0).sum(axis=0)
    lead = (
        f"Of the {count(len(names), 'strongest driver')}, {(kept == len(halves)).sum()} kept their "
        f"direction in all {len(halves)} fits on random halves of the rows."
    )
    lines = [[each, f"{n} of {len(halves)}"] for each, n in zip(names, kept, strict=True)]
    table = _table("Fits that kept the column, with the same sign.", [["driver", "fits"], *lines])
    section = Section("stability", "How stable the drivers are", lead, ("stability",), table)
    return section, Picture("stability", (names, effects, ratios * effects))


def _table(caption: str, rows: list[list[str]]) -> Table:
    headings, *lines = ([short(cell, _LONGEST_CELL) for cell in row] for row in rows)
    return Table(caption, headings, [True] + [False] * (len(headings) - 1), lines)
