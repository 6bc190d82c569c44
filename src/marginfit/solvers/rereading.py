"""Fewer passes over an X that is too large to hold, so that each pass reads its files again.

The sums over rows that Newton's method and the referee are about to ask for are rehearsed, and so
share one reading. A wrong guess costs time and nothing else: a sum that was taken ahead serves
only the very same expression.
"""

import math

import numpy as np

from marginfit.matrix.dask.matrix import RowBlocks
from marginfit.matrix.dask.row_array import Batch, rehearsal
from marginfit.problem.bounds import Bounds
from marginfit.problem.feasibility import rounding_of_sums
from marginfit.problem.losses.base import Expansion, Smooth
from marginfit.problem.losses.curvature import RowCurvature
from marginfit.runtime.arrays import Floats
from marginfit.solvers.linear.newton.line_search import slope_and_bend
from marginfit.solvers.linear.steps.model import Model, Step

# Up to this width a Hessian costs about as much as the reading, so one in vain does no harm.
_NARROW = 200


class Foresight:
    """Each method is told what comes next. On any other X it does nothing."""

    def __init__(self, bounds: Bounds) -> None:
        self._problem, self._tol = bounds.problem, bounds.tol
        storage = self._problem.design.matrix
        self._is_reread = isinstance(storage, RowBlocks) and storage.is_reread
        self._batches: dict[str, Batch] = {}

    def opening(self, smooth: Smooth, scores: Floats) -> None:
        """The first expansion, and the model there."""
        if self._is_reread:
            with rehearsal() as self._batches["opening"]:
                self._ask_for_model(smooth.expand(scores))

    def model(self, here: Expansion) -> None:
        if self._is_reread:
            with rehearsal() as self._batches["model"]:
                self._ask_for_model(here)

    def step(self, here: Expansion, scores: Floats, model: Model, step: Step) -> None:
        """A full step on the loss itself: then the certificate if it is short, else a new model."""
        if not self._is_reread:
            return
        loss = self._problem.loss
        objective = here.value + model.penalty.value(model.weights)
        # Each step squares the error.
        is_last = np.vdot(step.direction, model.descent()) <= math.sqrt(self._tol) * objective
        with rehearsal() as self._batches["step"]:
            moved = scores + step.change
            there, duals = loss.expand(moved), here.duals - model.curvature.apply(step.change)
            if not model.is_exact:
                np.vdot(here.duals, step.change), slope_and_bend(there, step.change)
                np.vdot(loss.clip(duals), moved)
            if is_last or model.is_exact:
                self._ask_for_certificate(duals, model.weights + step.direction)
            else:
                loss.dual_value(loss.clip(duals))
                self._ask_for_model(there)

    def offer(self, duals: Floats, weights: Floats) -> None:
        if self._is_reread:
            with rehearsal() as self._batches["offer"]:
                self._ask_for_certificate(duals, weights)

    def _ask_for_model(self, here: Expansion) -> None:
        design = self._problem.design
        design.rmatvec(here.duals), here.curvature.diagonal.sum()
        if isinstance(here.curvature, RowCurvature) and design.n_columns <= _NARROW:
            here.curvature.hessian(design)

    def _ask_for_certificate(self, duals: Floats, weights: Floats) -> None:
        design, loss = self._problem.design, self._problem.loss
        clipped = loss.clip(duals)
        design.rmatvec(clipped), rounding_of_sums(clipped), loss.dual_value(clipped)
        loss.value(design.matvec(weights)), loss.cost.sum()
