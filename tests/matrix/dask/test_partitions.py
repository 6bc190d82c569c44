"""Blocks on Dask answer the calls of ``Rows`` as one block in memory does."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from marginfit import Ridge
from marginfit.estimators.dask.inputs import line_up
from marginfit.estimators.linear.task import LinearTask, squared_error
from marginfit.problem.block import Block

_rng = np.random.default_rng(0)
X, Y, WEIGHTS = _rng.normal(size=(30, 4)), _rng.normal(size=30), _rng.normal(size=4)


@pytest.fixture
def made():
    """Gains an entry whenever a block of X is made."""
    return []


@pytest.fixture
def rows(made, monkeypatch):
    def make(block):
        made.append(len(block))
        return block

    monkeypatch.setattr("marginfit.estimators.dask.inputs.memory_for_blocks", lambda: 0)
    blocks = da.from_array(X, ((5, 0, 15, 10), 4)).map_blocks(make, meta=X[:0])
    model = Ridge(fit_intercept=False)
    task = LinearTask.on_dask(model, line_up(model, blocks, Y, None, None))
    made.clear()
    return task.rows.map(squared_error, task.cost(1.0))


def test_kept_values_and_their_sum_share_one_pass(rows, made):
    duals = rows.keep(Block.duals, rows.keep(Block.scores, WEIGHTS))
    assert not made
    assert_allclose(rows.sum(Block.correlations, duals), 2.0 * X.T @ (Y - X @ WEIGHTS))
    assert sorted(made) == [5, 10, 15]


def test_a_sum_of_kept_values_does_not_read_x(rows, made):
    scores = rows.keep(Block.scores, WEIGHTS)
    rows.sum(Block.dot, scores, scores)
    made.clear()
    assert rows.sum(Block.value, scores) == pytest.approx(np.sum((Y - X @ WEIGHTS) ** 2))
    assert not made


def test_an_argument_may_change_after_the_call(rows):
    weights = WEIGHTS.copy()
    scores = rows.keep(Block.scores, weights)
    weights[:] = 0.0
    assert_allclose(np.concatenate(rows.each(Block.times, scores, 1.0)), X @ WEIGHTS)


def test_a_remembered_product_serves_only_its_own_columns_and_operand(rows):
    duals = rows.keep(Block.duals, rows.keep(Block.zeros))
    for columns in ([0, 1], [2, 3], [0, 1]):
        for factor in (1.0, 3.0):
            part, scaled = (
                rows.take_columns(np.array(columns)),
                rows.keep(Block.times, duals, factor),
            )
            assert_allclose(part.sum(Block.correlations, scaled), 2.0 * factor * Y @ X[:, columns])
            assert_allclose(part.design.norms, np.linalg.norm(X[:, columns], axis=0))


def test_the_whole_matrix_refuses_what_needs_its_rows(rows):
    with pytest.raises(TypeError, match="spread over Dask blocks"):
        rows.design.matvec(WEIGHTS)
