"""The columns that a query returns, from those of the raw scores."""

import numpy as np

from marginfit.estimators.families.base import LOG, LOGIT
from marginfit.io.export.decision import Affine, Decision
from marginfit.io.export.predictor import Predictor
from marginfit.io.export.sql.syntax import Query, Step, case, joined, literal, number


def regress(scores: list[str], model: Predictor) -> dict[str, str]:
    if len(scores) == 1:
        return {"prediction": _mean(scores[0], model)}
    return {f"prediction_{k}": _mean(score, model) for k, score in enumerate(scores, 1)}


def classify(query: Query, scores: list[str], decision: Decision) -> dict[str, str]:
    """A model without probabilities gives its decision function in their place."""
    labels, winners = (
        list(map(literal, decision.classes.tolist())),
        _mapped(decision.winner, scores),
    )
    if decision.is_binary:
        label = case([(f"{winners[0]} > 0", labels[1]), (f"{winners[0]} <= 0", labels[0])])
        if decision.log_odds is None:
            return {"prediction": label, "score": _mapped(decision.scores, scores)[0]}
        (odds,) = _mapped(decision.log_odds, scores)
        stem, by_class = "probability", [_sigmoid(f"(0 - {odds})"), _sigmoid(odds)]
    else:
        winner = query.define(Step.WINNER, "winner", _first_highest(winners))
        label = case(enumerate(labels), of=winner)
        stem, by_class = "score", _mapped(decision.scores, scores)
        if decision.log_odds is not None:
            odds_by_class = _mapped(decision.log_odds, scores)
            stem, by_class = "probability", _softmax(query, odds_by_class, winner)
    others = {f"{stem}_{decision.classes[k]}": by_class[k] for k in decision.order}
    return {"prediction": label} | others


def _mean(score: str, model: Predictor) -> str:
    link = model.family.link
    if link is LOGIT:
        return _sigmoid(score)
    mean = f"EXP({score})" if link is LOG else score
    bounds = (("<", model.floor), (">", model.ceiling))
    held = [
        (f"{mean} {side} {number(end)}", number(end)) for side, end in bounds if end is not None
    ]
    return case(held, mean)


def _sigmoid(odds: str) -> str:
    return f"1 / (1 + EXP(0 - {odds}))"


def _mapped(affine: Affine, scores: list[str]) -> list[str]:
    if affine.slope == 1.0 and not np.any(affine.shift):
        return scores
    pairs = zip(scores, np.zeros(len(scores)) + affine.shift, strict=True)
    return [f"({number(affine.slope)} * {score} + {number(shift)})" for score, shift in pairs]


def _first_highest(values: list[str]) -> str:
    """Its position. Standard SQL had no GREATEST until 2023, and SQLite has none."""
    branches = [
        (joined("AND", [f"{value} >= {later}" for later in values[k + 1 :]]), k)
        for k, value in enumerate(values[:-1])
    ]
    return case([*branches, (f"{values[-1]} IS NOT NULL", len(values) - 1)])


def _softmax(query: Query, odds: list[str], winner: str) -> list[str]:
    top = query.define(Step.TOP, "top", case(enumerate(odds), of=winner))
    powers = [f"EXP({each} - {top})" for each in odds]
    total = query.define(Step.TOTAL, "total", joined("+", powers))
    return [f"{power} / {total}" for power in powers]
