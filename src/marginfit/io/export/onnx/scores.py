"""The nodes for an estimator's raw scores: a column for each target or class."""

from functools import partial
from itertools import pairwise

import numpy as np

from marginfit.io.export.onnx import pairs
from marginfit.io.export.onnx.batches import by_batches
from marginfit.io.export.onnx.graph import Value, check_size
from marginfit.io.export.onnx.terms import term_scores
from marginfit.io.export.predictor import Predictor
from marginfit.problem.kernel.functions import Kernel
from marginfit.runtime.arrays import Floats, to_dense

# ‖x − z‖² = ‖x‖² + ‖z‖² − 2x·z is a matrix product, but beyond this γ‖z‖² it errs by over 1e-12.
_LARGEST_EXPANDED_SQUARE = 1e3
# Exponentials that underflow take four times as long. This one is 1e-261.
_LEAST_EXPONENT = -600.0
# A batch's temporaries should stay in the cache, but a matrix product needs some rows to be fast.
_BATCH_ENTRIES, _FEWEST_ROWS = 2**16, 16
_SHORTEST_LAST_AXIS = 32  # onnxruntime pays for each run along it


def raw_scores(X: Value, model: Predictor) -> Value:
    """Where pairs of classes vote, the columns are those of `pairs.class_scores`."""
    if model.has_terms:
        return term_scores(X, model)
    if model.kernel == "linear" and not model.has_pairs:
        return X.dot(*model.linear_weights())
    estimator = model.estimator
    per_row = len(estimator.support_) + len(estimator.intercept_)
    most_rows = _FEWEST_ROWS + _BATCH_ENTRIES // per_row
    if not model.has_pairs:
        return by_batches(X, most_rows, 1, partial(_decisions, model))

    def class_scores(batch: Value) -> Value:
        return pairs.class_scores(_decisions(model, batch), estimator)

    return by_batches(X, most_rows, pairs.count_columns(estimator), class_scores)


def _decisions(model: Predictor, X: Value) -> Value:
    """A kernel machine's decision values, in a column for each of its problems."""
    if model.kernel == "linear":
        return X.dot(*model.linear_weights())
    estimator = model.estimator
    check_size(8 * len(estimator.support_) * model.width)
    vectors, dual_coef = to_dense(estimator.support_vectors_), to_dense(estimator.dual_coef_)
    intercept: Floats = estimator.intercept_
    if not model.has_pairs or hasattr(estimator, "landmarks_"):
        return _expansion(X, estimator._kernel, vectors, dual_coef) + intercept
    # A class's kernel values serve all the pairs that it is in.
    classes = [slice(*ends) for ends in pairwise([0, *np.cumsum(estimator.n_support_)])]
    sums = X.graph.side_by_side(
        [_expansion(X, estimator._kernel, vectors[own], dual_coef[:, own]) for own in classes]
    )
    (first, second), others = np.triu_indices(len(classes), 1), len(classes) - 1
    both = sums.take(first * others + second - 1) + sums.take(second * others + first)
    return both + intercept


def _expansion(X: Value, kernel: Kernel, vectors: Floats, dual_coef: Floats) -> Value:
    if not len(vectors):
        return X.dot(np.zeros((len(dual_coef), vectors.shape[1])))
    if kernel.name == "poly":
        return _power(X.dot(kernel.gamma * vectors, kernel.coef0), kernel.degree).dot(dual_coef)
    if kernel.name == "laplacian":
        return _by_differences(X, kernel, vectors, dual_coef)
    # Distances do not depend on the origin, but their errors do, so it is a central vector.
    central = np.square(vectors - np.median(vectors, axis=0)).sum(axis=1).argmin()
    centred, moved = vectors - vectors[central], X - vectors[central]
    squares = kernel.gamma * np.square(centred).sum(axis=1)
    near = squares <= _LARGEST_EXPANDED_SQUARE
    products = moved.dot(2.0 * kernel.gamma * centred[near], -squares[near])
    sums = _exp(products - (moved * moved).sum() * kernel.gamma).dot(dual_coef[:, near])
    if near.all():
        return sums
    return sums + _by_differences(X, kernel, vectors[~near], dual_coef[:, ~near])


def _by_differences(X: Value, kernel: Kernel, vectors: Floats, dual_coef: Floats) -> Value:
    """Each row takes as much memory as all the vectors, so the batches are shorter still."""
    is_wide = vectors.shape[1] >= _SHORTEST_LAST_AXIS

    def distances(batch: Value) -> Value:
        steps = batch.reshape(1, -1) - vectors if is_wide else batch.reshape(-1, 1) - vectors.T
        terms = steps.apply("Abs") if kernel.name == "laplacian" else steps * steps
        return terms.sum(2 if is_wide else 1, keepdims=False)

    found = by_batches(X, 1 + _BATCH_ENTRIES // vectors.size, len(vectors), distances)
    return _exp(found * -kernel.gamma).dot(dual_coef)


def _exp(exponents: Value) -> Value:
    return exponents.apply("Max", _LEAST_EXPONENT).apply("Exp")


def _power(base: Value, degree: int) -> Value:
    """By squaring: above degree 3, onnxruntime's Pow takes as long as fifty products."""
    if degree <= 3:
        return base.apply("Pow", float(degree))
    even = _power(base * base, degree // 2)
    return even * base if degree % 2 else even
