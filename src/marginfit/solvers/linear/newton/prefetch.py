"""Tells the matrix which sums over rows come next, so that they can share a pass over X.

A wrong guess costs time and nothing else. A matrix in memory ignores it all.
"""

import math

import numpy as np

from marginfit.problem.feasibility import rounding_of_sums
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.base import Expansion, Smooth
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning
from marginfit.solvers.linear.model import Model, Step


class Prefetcher:
    def __init__(self, problem: LinearProblem, tol: float) -> None:
        self._design, self._loss, self._tol = problem.design, problem.loss, tol
        self._prefetch = problem.design.matrix.prefetch
        self._held: dict[str, object] = {}

    def initial_model(self, smooth: Smooth, scores: Floats) -> None:
        self._held["initial"] = self._prefetch(lambda: self._model(*smooth.expand(scores)[1:]))

    def model(self, duals: Floats, curvature: Curvature) -> None:
        self._held["model"] = self._prefetch(lambda: self._model(duals, curvature))

    def full_step(self, here: Expansion, scores: Floats, model: Model, step: Step) -> None:
        """Then the certificate if the step is short, and else a new model."""

        def ask() -> None:
            loss, moved = self._loss, scores + step.change
            there, duals = loss.expand(moved), here.duals - model.curvature.apply(step.change)
            if not model.is_exact:
                np.vdot(here.duals, step.change), there.curvature.along(there.duals, step.change)
                np.vdot(loss.clip(duals), moved)
            objective = here.value + model.penalty.value(model.weights)
            # Each step squares the error.
            is_last = np.vdot(step.direction, model.descent()) <= math.sqrt(self._tol) * objective
            if is_last or model.is_exact:
                self._certificate(duals, model.weights + step.direction)
            else:
                loss.dual_value(loss.clip(duals))
                self._model(there.duals, there.curvature)

        self._held["step"] = self._prefetch(ask)

    def certificate(self, duals: Floats, weights: Floats) -> None:
        self._held["certificate"] = self._prefetch(lambda: self._certificate(duals, weights))

    def _model(self, duals: Floats, curvature: Curvature) -> None:
        self._design.rmatvec(duals), curvature.diagonal.sum()
        if curvature.is_diagonal and self._design.n_columns <= tuning.NARROW_IF_REREAD:
            curvature.hessian(self._design)

    def _certificate(self, duals: Floats, weights: Floats) -> None:
        design, loss = self._design, self._loss
        clipped = loss.clip(duals)
        design.rmatvec(clipped), rounding_of_sums(clipped), loss.dual_value(clipped)
        loss.value(design.matvec(weights)), loss.cost.sum()
