"""A tall problem on a tenth of its rows, whose solution spares the first Newton steps on all."""

from dataclasses import fields, replace
from typing import Any, cast

import numpy as np

from marginfit.matrix.base import Matrix
from marginfit.matrix.dask.matrix import RowBlocks
from marginfit.matrix.dask.row_array import RowArray
from marginfit.problem.linear import LinearProblem

_ONE_IN = 10
_LEAST_ROWS_PER_WEIGHT = 20
# From a sample this large, one Newton step on all rows usually meets the default tol.
_AMPLE_ROWS_PER_WEIGHT = 5000
# In entries read by a product: a cheaper Hessian takes less time than the sample's Python.
_LEAST_GRAM_WORK = 2e6


def sample_of(problem: LinearProblem) -> LinearProblem | None:
    """Evenly spread rows, or blocks, under their share of the penalty; None if it would not pay."""
    design, penalty = problem.design, problem.penalty
    fewest = _LEAST_ROWS_PER_WEIGHT * penalty.l2.size
    if problem.is_least_squares or design.n_rows < _ONE_IN * fewest:
        return None
    matrix: Matrix
    parts = [getattr(problem.loss, field.name) for field in fields(cast(Any, problem.loss))]
    if isinstance(design.matrix, RowBlocks):
        chosen = range(_ONE_IN // 2 - 1, len(design.matrix.blocks.lengths), _ONE_IN)
        if not (design.matrix.is_reread and chosen):
            return None
        stride = max(design.n_rows // (_ONE_IN * _AMPLE_ROWS_PER_WEIGHT * penalty.l2.size), 1)
        matrix = design.matrix.sample(chosen, stride)
        parts = [
            p.some_blocks(chosen).every_nth_row(stride).keep() if isinstance(p, RowArray) else p
            for p in parts
        ]
    elif design.matrix.gram_work >= _LEAST_GRAM_WORK:
        matrix = design.local.every_nth_row(_ONE_IN)
        parts = [p[::_ONE_IN].copy() if isinstance(p, np.ndarray) else p for p in parts]
    else:
        return None
    share = matrix.shape[0] / design.n_rows
    return replace(
        problem,
        design=replace(design, matrix=matrix),
        loss=type(problem.loss)(*parts),
        penalty=replace(penalty, l1=share * penalty.l1, l2=share * penalty.l2),
    )
