"""A term's table, its features and the unexpanded matrix all say the same."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.interpolate import RegularGridInterpolator

from marginfit.tables.columns.text import WithWords
from marginfit.tables.terms.encoder import TermEncoder
from marginfit.tables.terms.term import Axis, Term

AGE, PRICE = Axis(0, np.array([0.0, 1.0, 4.0])), Axis(1, np.array([-1.0, 0.0, 0.5, 2.0]))
PLAN, TREND = Axis(2, n_levels=3), Axis(0, np.array([0.0, 4.0]), is_trend=True)


def term(*axes):
    shape = np.prod([axis.n_nodes for axis in axes]), 3
    return Term(axes, sp.csr_array(np.random.default_rng(0).normal(size=shape)))


def rows(n=200):
    rng = np.random.default_rng(1)
    return np.column_stack([rng.uniform(-2, 6, n), rng.uniform(-2, 3, n), rng.integers(0, 3, n)])


def scores_and_table(each, X):
    weights = np.array([1.0, -2.0, 0.5])
    return TermEncoder((each,)).transform(X) @ weights, each.table(weights)


def test_a_curve_is_linear_between_knots_and_level_beyond():
    scores, table = scores_and_table(term(AGE), X := rows())
    assert_allclose(scores, np.interp(X[:, 0], AGE.knots, table[:-1]))


def test_a_trend_goes_on():
    scores, (first, last, _) = scores_and_table(term(TREND), X := rows())
    assert_allclose(scores, first + (last - first) * X[:, 0] / 4.0)


def test_a_pair_is_bilinear():
    scores, table = scores_and_table(term(AGE, PRICE), X := rows())
    surface = RegularGridInterpolator((AGE.knots, PRICE.knots), table[:-1, :-1])
    assert_allclose(scores, surface(X[:, :2].clip([0, -1], [4, 2])))


def test_missing_cells_and_unseen_levels_have_the_last_node():
    X = np.array([[np.nan, 0, 1], [1, 0, np.nan], [np.nan, 0, np.nan]])
    scores, table = scores_and_table(term(AGE, PLAN), X)
    assert_allclose(scores, [table[-1, 1], table[1, -1], table[-1, -1]])


@pytest.mark.parametrize("n_scores", [(), (3,)])
def test_the_unexpanded_matrix_has_the_products_of_the_sparse_one(n_scores):
    rng = np.random.default_rng(2)
    values, counts = rows(), sp.csr_matrix(1.0 * rng.poisson(0.5, (200, 4)))
    values[rng.random(values.shape) < 0.1] = np.nan
    terms = term(TREND), term(PLAN), term(PLAN, PRICE), term(AGE, PRICE)
    encoder = TermEncoder(terms, (3,), (np.ones(4),), (np.arange(1.0, 5.0),))
    X = WithWords(values, (counts,))
    matrix, dense = encoder.transform(X), encoder.transform(X).tocsr().toarray()
    weights, duals = rng.normal(size=(16, *n_scores)), rng.normal(size=(200, *n_scores))
    curvature, design = rng.random(200).round(1), np.column_stack([dense, np.ones(200)])
    assert_allclose(matrix.matvec(weights), dense @ weights)
    assert_allclose(matrix.rmatvec(duals), dense.T @ duals)
    assert_allclose(matrix.gram(curvature, ones=True, rough=False), design.T * curvature @ design)
    assert_allclose(matrix.dense_rows(190, 999), dense[190:])
    assert_allclose(matrix.squares, (dense**2).sum(axis=0))
    assert_allclose(
        matrix[::3].take_columns(np.array([1, 14])).tocsr().toarray(), dense[::3, [1, 14]]
    )
