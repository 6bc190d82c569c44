"""Fewer passes over an X that is too large to hold, so that each pass reads its files again.

A fit on some of the blocks gives the start, and products that are due share one reading.
Neither bears on the certificate: a product that was foreseen serves only the very same operand.
"""

from dataclasses import replace

from marginfit.matrix.design import Design
from marginfit.matrix.row_array import apply, on_some_blocks
from marginfit.matrix.row_blocks import RowBlocks
from marginfit.problem.curvature import Curvature, RowCurvature
from marginfit.problem.linear import LinearProblem
from marginfit.problem.loss import Smooth
from marginfit.runtime.arrays import Floats

_ONE_BLOCK_IN = 10
_LEAST_ROWS_PER_WEIGHT = 50
# Up to this width a Hessian costs about as much as the reading, so one in vain does no harm.
_NARROW = 200


def sample_of(problem: LinearProblem) -> LinearProblem | None:
    """The problem on an evenly spread tenth of the blocks, if its answer is worth having."""
    storage, penalty = _reread(problem.design), problem.penalty
    if storage is None or problem.is_least_squares:
        return None
    lengths = storage.blocks.lengths
    chosen = range(_ONE_BLOCK_IN // 2 - 1, len(lengths), _ONE_BLOCK_IN)
    n_rows = sum(lengths[index] for index in chosen)
    if n_rows < _LEAST_ROWS_PER_WEIGHT * penalty.l2.size:
        return None
    share = n_rows / problem.design.n_rows
    return replace(
        problem,
        design=replace(problem.design, storage=storage.some_blocks(chosen)),
        loss=on_some_blocks(problem.loss, chosen),
        penalty=replace(penalty, l1=share * penalty.l1, l2=share * penalty.l2),
    )


def foresee_opening(design: Design, smooth: Smooth, weights: Floats) -> None:
    """The pass that finds the first scores can also find the gradient and the Hessian there."""
    if (storage := _reread(design)) is None or not weights.any():
        return
    scores = storage.foresee("matvec", weights[: design.n_features])
    scores = scores + weights[-1] if design.intercept else scores
    storage.foresee("rmatvec", apply(_pull, smooth, scores))
    if weights.ndim == 1:
        foresee_hessian(design, RowCurvature(apply(_curvature, smooth, scores)))  # type: ignore[arg-type]


def foresee_hessian(design: Design, curvature: Curvature) -> None:
    storage = _reread(design)
    if storage and isinstance(curvature, RowCurvature) and design.n_columns <= _NARROW:
        storage.foresee("gram", curvature.diagonal, ones=design.intercept, rough=False)


def foresee_scores(design: Design, weights: Floats) -> None:
    if storage := _reread(design):
        storage.foresee("matvec", weights[: design.n_features])


def _reread(design: Design) -> RowBlocks | None:
    storage = design.storage
    return storage if isinstance(storage, RowBlocks) and storage.is_reread else None


def _pull(smooth: Smooth, scores: Floats) -> Floats:
    return smooth.expand(scores).pull


def _curvature(smooth: Smooth, scores: Floats) -> Floats:
    return smooth.expand(scores).curvature.diagonal
