"""LIBSVM's model file, and the range file with which svm-scale prepares rows for it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from marginfit.io.export.decision import Decision
from marginfit.io.export.numbering import Numbering, line
from marginfit.io.export.predictor import Exported, Predictor
from marginfit.runtime.arrays import Array, Floats, Indices, to_dense

_TYPES = {
    "SVC": "c_svc",
    "NuSVC": "nu_svc",
    "OneClassSVM": "one_class",
    "SVR": "epsilon_svr",
    "NuSVR": "nu_svr",
}
_ROUNDING, _VISIBLE_ERROR = 5e-6, 5e-4  # of six digits; of a score, as a share of the largest
_TRIED_ENTRIES = 2**20


class _Expansion(NamedTuple):
    """In scikit-learn's layout, which is LIBSVM's but for the sign of two classes."""

    vectors: Any
    dual_coef: Floats
    n_support: Array
    intercept: Floats


def to_libsvm(model: Predictor, path: Path) -> Exported:
    numbering, decision = Numbering.of(model), model.decision
    expansion = _weights_as_vectors(model) if model.kernel == "linear" else _stored(model.estimator)
    origin = _origin(model, expansion.vectors)
    if origin.any():
        ones = sp.csr_array(np.ones((expansion.vectors.shape[0], 1)))
        expansion = expansion._replace(vectors=expansion.vectors - ones @ sp.csr_array([origin]))
    if decision is None or not model.family.has_target:
        header = line("rho", -expansion.intercept)
    elif decision.is_binary:
        expansion = _second_class_first(expansion)
        header = _two_classes(decision, expansion, numbering.labels)
    else:
        header = _many_classes(model.estimator, expansion, numbering.labels)
    lines = [
        line("svm_type", _TYPES[model.name]),
        _kernel(model.estimator._kernel),
        line("nr_class", len(expansion.dual_coef) + 1),
        line("total_sv", expansion.vectors.shape[0]),
        header,
        line("SV"),
        *_vector_lines(expansion, numbering.indices),
    ]
    files, notes = {path: "".join(lines).encode()}, [*numbering.notes, *_on_labels(model)]
    ranges = path.with_name(f"{path.name}.range")
    if model.kernel != "linear" and model.scaling.changes_values:
        files[ranges] = _ranges(model, numbering.indices, origin).encode()
        notes.append(f"The model takes scaled rows. First run: svm-scale -r {ranges} ROWS > SCALED")
        return Exported(files, [*notes, *_on_digits(model.estimator, origin)])
    if ranges.exists():
        notes.append(f"{ranges} is not for this model, which takes its rows unscaled. Delete it.")
    if model.kernel == "rbf" and numbering.indices[-1] > model.width:
        notes.append(
            "The training file skips some indices. The model ignores those, but svm-predict counts "
            "them in a row's distances: leave them out of new rows."
        )
    return Exported(files, notes)


def _stored(estimator: Any) -> _Expansion:
    dual_coef, vectors = to_dense(estimator.dual_coef_), sp.csr_array(estimator.support_vectors_)
    if not (hasattr(estimator, "landmarks_") and len(dual_coef) > 1):
        return _Expansion(vectors, dual_coef, estimator.n_support_, estimator.intercept_)
    # A vector serves only the pairs of its class, so each class but the last gets all landmarks.
    others, count = len(estimator.classes_) - 1, vectors.shape[0]
    first, second = np.triu_indices(others + 1, 1)
    table = np.zeros((others, others, count))
    table[second - 1, first] = dual_coef
    copies, counts = sp.vstack([vectors] * others, format="csr"), np.array([count] * others + [0])
    return _Expansion(copies, table.reshape(others, -1), counts, estimator.intercept_)


def _weights_as_vectors(model: Predictor) -> _Expansion:
    """Each pair's weights, on unscaled columns, stand as one support vector of its first class."""
    weights, intercept = model.scaling.fold(*model.linear_weights())
    n_classes = max(len(model.estimator.n_support_), 2)
    first, second = np.triu_indices(n_classes, 1)
    dual_coef = np.eye(n_classes - 1)[:, second - 1]
    counts = np.bincount(first, minlength=n_classes)
    return _Expansion(sp.csr_array(weights), dual_coef, counts, intercept)


def _second_class_first(expansion: _Expansion) -> _Expansion:
    """In LIBSVM a positive score speaks for the first label."""
    vectors, dual_coef, n_support, intercept = expansion
    order = np.roll(np.arange(vectors.shape[0]), n_support[1])
    return _Expansion(vectors[order], dual_coef[:, order], n_support[::-1], intercept)


def _two_classes(decision: Decision, expansion: _Expansion, labels: Array) -> str:
    """A threshold moves rho, and probB takes that move back out of the probabilities."""
    moved = decision.winner.bias
    header = line("rho", -expansion.intercept - moved) + line("label", labels[::-1])
    if (log_odds := decision.log_odds) is not None:
        header += line("probA", -log_odds.slope)
        header += line("probB", log_odds.slope * (moved - log_odds.bias))
    return header + line("nr_sv", expansion.n_support)


def _many_classes(estimator: Any, expansion: _Expansion, labels: Array) -> str:
    header = line("rho", -expansion.intercept) + line("label", labels)
    if estimator.probA_.size:
        header += line("probA", estimator.probA_) + line("probB", estimator.probB_)
    return header + line("nr_sv", expansion.n_support)


def _kernel(kernel: Any) -> str:
    if kernel.name == "linear":
        return line("kernel_type linear")
    if kernel.name == "rbf":
        return line("kernel_type rbf") + line("gamma", kernel.gamma)
    shape = line("degree", int(kernel.degree)) + line("gamma", kernel.gamma)
    return line("kernel_type polynomial") + shape + line("coef0", kernel.coef0)


def _vector_lines(expansion: _Expansion, indices: Indices) -> Iterator[str]:
    vectors = expansion.vectors.copy()
    vectors.sum_duplicates()  # which also sorts the indices, as LIBSVM needs
    for row, coefficients in enumerate(expansion.dual_coef.T):
        own = slice(*vectors.indptr[row : row + 2])
        cells = zip(indices[vectors.indices[own]].tolist(), vectors.data[own].tolist(), strict=True)
        yield line(coefficients, " ".join(f"{index}:{value}" for index, value in cells))


def _origin(model: Predictor, vectors: Any) -> Floats:
    """The scaled row that svm-scale is to write as 0.

    It writes six digits, which must not be spent on a column's distance from 0. An RBF kernel is
    the same from any origin. A column whose range includes 0 keeps that, and so stays sparse.
    """
    if not (model.kernel == "rbf" and model.scaling.changes_values and vectors.shape[0]):
        return np.zeros(model.width)
    lows, highs = to_dense(vectors.min(axis=0)), to_dense(vectors.max(axis=0))
    origin: Floats = np.clip(0.0, lows, highs).ravel()
    return origin


def _on_digits(estimator: Any, origin: Floats) -> list[str]:
    """Score some support vectors as they are, and with the error that six digits may have."""
    count = len(estimator.support_)
    if not count:
        return []
    length = 1 + _TRIED_ENTRIES // max(len(origin), count)
    rows = to_dense(estimator.support_vectors_[:: 1 + count // length])
    errors = np.random.default_rng(0).uniform(-_ROUNDING, _ROUNDING, rows.shape)
    exact, rounded = (
        estimator._scores_from(estimator._grams(each))
        for each in (rows, rows + (rows - origin) * errors)
    )
    if (error := np.abs(rounded - exact).max()) <= _VISIBLE_ERROR * np.abs(exact).max():
        return []
    return [
        f"svm-scale writes six digits, which moves this model's scores by about {error:.1g}. "
        "Export it as onnx, or centre its columns, as StandardScaler does, and fit again."
    ]


def _ranges(model: Predictor, indices: Indices, origin: Floats) -> str:
    """svm-scale maps each range onto 0 to 1, and does not clip what lies outside it."""
    lows = model.scaling.centre + origin * model.scaling.scale
    highs = lows + model.scaling.scale
    return "x\n0 1\n" + "".join(map(line, indices, lows, highs))


def _on_labels(model: Predictor) -> list[str]:
    """Where svm-predict, with or without -b 1, has another rule for the label than the model."""
    decision, estimator = model.decision, model.estimator
    if model.has_pairs and estimator.probA_.size:
        return ["The model predicts the likeliest class. Pass -b 1, or svm-predict counts votes."]
    if model.has_pairs and estimator.break_ties:
        return [
            "Where the votes of the pairs tie, svm-predict names the first class, and this model "
            "the one with the larger scores. ONNX gives this model's label there too."
        ]
    if decision and decision.is_binary and decision.log_odds and not decision.names_the_likeliest:
        return [
            "With -b 1, svm-predict names the likelier class, whatever the model's threshold or "
            "class weights. Take the labels from a run without -b 1."
        ]
    return []
