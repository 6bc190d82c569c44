"""Which formats can hold a model. A refusal names the cause, and only those that can."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from marginfit.estimators.families.base import IDENTITY
from marginfit.io.export.predictor import Predictor
from marginfit.tables import limits
from marginfit.tables.messages import quote

FORMATS = {
    "sql": "SQL",
    "onnx": "ONNX",
    "libsvm": "LIBSVM's format",
    "liblinear": "LIBLINEAR's format",
    "weights": "a table of weights",
}
_OF_NUMBERS = {"libsvm", "liblinear"}
_OF_TEXT = "In Python, you can export model.estimator and give it the rows of model.transform."
_OF_CURVES = "A model that is fitted with linear terms has weights; this one has effects()."


class _Obstacle(NamedTuple):
    cause: str
    formats: set[str]  # that it rules out
    other_cure: str = ""


def check_format(model: Predictor, format: str) -> None:
    obstacles = list(_obstacles(model))
    ruled_out = set().union(*(each.formats for each in obstacles))
    if format not in ruled_out:
        return
    cause, _, other_cure = next(each for each in obstacles if format in each.formats)
    others = " or ".join(name for name in FORMATS if name not in ruled_out)
    cure = f"Export it as {others}." if others else "No format holds it."
    raise ValueError(f"{cause}, which {FORMATS[format]} cannot hold.\n{cure} {other_cure}".strip())


def _obstacles(model: Predictor) -> Iterator[_Obstacle]:
    this, decision = f"This {model.name}", model.decision
    if model.has_terms:
        yield _Obstacle("The model has curves or pairs", {*_OF_NUMBERS, "weights"}, _OF_CURVES)
    yield from _of_columns(model)
    if model.takes_offset:
        yield _Obstacle(f"{this} was fitted with an offset", _OF_NUMBERS)
    if not model.is_kernel_machine:
        yield _Obstacle(f"{this} has weights and no support vectors", {"libsvm"})
    if model.kernel != "linear":
        lacking = {"libsvm"} if model.kernel == "laplacian" else set()
        cause = f"{this} has the kernel {model.kernel!r}"
        yield _Obstacle(cause, {"sql", "liblinear", "weights", *lacking})
    if model.has_pairs:
        yield _Obstacle(f"{this} votes between pairs of classes", {"sql", "liblinear"})
    if model.has_pairs and decision and np.ptp(decision.winner.bias):
        yield _Obstacle(f"{this} shifts the votes of rare or weighted classes", {"libsvm"})
    if decision and decision.is_multilabel:
        yield _Obstacle(f"{this} predicts several labels", {"sql", "liblinear"})
    if decision is None and model.family.link is not IDENTITY:
        cause = f"{this} predicts the exponential or the logistic function of its score"
        yield _Obstacle(cause, {"liblinear"})
    n_scores = 1 if model.is_kernel_machine else len(model.linear_weights()[1])
    if decision is None and n_scores > 1:
        yield _Obstacle(f"{this} predicts several targets", {"liblinear"})
    if n_scores > limits.SQL_SCORES:
        yield _Obstacle(f"The model has over {limits.SQL_SCORES:,} classes or targets", {"sql"})


def _of_columns(model: Predictor) -> Iterator[_Obstacle]:
    if model.table is None:
        return
    schema, auxiliary = model.table._schema, model.table._auxiliary
    for name in getattr(schema, "texts", None) or ():
        cause = f"The column {quote(name)} has free text"
        yield _Obstacle(cause, {*_OF_NUMBERS, "sql", "onnx"}, _OF_TEXT)
    kinds = dict.fromkeys(getattr(schema, "dates", None) or (), "dates")
    kinds |= {k: "categories" for k, own in zip(schema.columns, schema.levels, strict=True) if own}
    kinds |= {name: "an offset" for name in (auxiliary.offset, auxiliary.exposure) if name}
    for name, kind in kinds.items():
        yield _Obstacle(f"The column {quote(name)} has {kind}", _OF_NUMBERS)
