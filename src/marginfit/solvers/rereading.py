"""Fewer passes over an X that is too large to hold, so that each pass reads its files again.

Products that are due share one reading. That has no bearing on the certificate: a product that
was foreseen serves only the very same operand.
"""

from marginfit.matrix.design import Design
from marginfit.matrix.row_array import apply
from marginfit.matrix.row_blocks import RowBlocks
from marginfit.problem.curvature import Curvature, RowCurvature
from marginfit.problem.loss import Smooth
from marginfit.runtime.arrays import Floats

# Up to this width a Hessian costs about as much as the reading, so one in vain does no harm.
_NARROW = 200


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
