"""The nodes for an estimator's raw scores: a column for each target, class or pair of classes."""

from itertools import pairwise

import numpy as np

from marginfit.io.export.onnx.graph import DOUBLE, Graph, Value, check_size
from marginfit.io.export.predictor import Predictor
from marginfit.problem.kernels import Kernel
from marginfit.runtime.arrays import Floats, to_dense

# ‖x − z‖² = ‖x‖² + ‖z‖² − 2x·z is a matrix product, but beyond this γ‖z‖² it errs by over 1e-12.
_LARGEST_EXPANDED_SQUARE = 1e3


def raw_scores(X: Value, model: Predictor) -> Value:
    if model.kernel == "linear":
        return X.dot(*model.linear_weights())
    estimator = model.estimator
    check_size(8 * len(estimator.support_) * model.width)
    vectors, dual_coef = to_dense(estimator.support_vectors_), to_dense(estimator.dual_coef_)
    intercept: Floats = estimator.intercept_
    if not model.has_pairs:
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
        base = X.dot(kernel.gamma * vectors, kernel.coef0)
        return base.apply("Pow", float(kernel.degree)).dot(dual_coef)
    # Distances do not depend on the origin, but their errors do.
    centre: Floats = vectors.mean(axis=0)
    squares = kernel.gamma * np.square(vectors - centre).sum(axis=1)
    if kernel.name == "laplacian" or squares.max() > _LARGEST_EXPANDED_SQUARE:
        return _row_by_row(X, kernel, vectors, dual_coef)
    X = X - centre
    exponents = X.dot(2.0 * kernel.gamma * (vectors - centre), -squares)
    return (exponents - (X * X).sum() * kernel.gamma).apply("Exp").dot(dual_coef)


def _row_by_row(X: Value, kernel: Kernel, vectors: Floats, dual_coef: Floats) -> Value:
    """From the differences themselves, which for all rows at once would fill the memory."""
    body = Graph(X.graph.fresh_name)
    steps = body.input(body.fresh_name("row"), DOUBLE, [vectors.shape[1]]) - vectors
    terms = steps.apply("Abs") if kernel.name == "laplacian" else steps * steps
    body.output("distances", terms.sum(keepdims=False), DOUBLE, [len(vectors)])
    distances = X.apply("Scan", body=body.proto(body.fresh_name("body")), num_scan_inputs=1)
    return (distances * -kernel.gamma).apply("Exp").dot(dual_coef)
