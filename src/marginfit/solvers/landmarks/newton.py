"""A Newton step on landmarks, by conjugate gradients. They read only the rows with curvature."""

from dataclasses import replace

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.block import Block
from marginfit.problem.landmarks.matrix import matrix_of
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.landmarks.preconditioner import Preconditioner
from marginfit.solvers.linear.model import Model, Step, StepRule

# A step aims at this accuracy until its products have cost as much as so many passes over the rows.
_BEST_ACCURACY, _PASSES_TO_SPEND = 0.05, 2.0


class NewtonStep(StepRule):
    """``accuracy`` is the share of the gradient that a step may leave, if products are slow."""

    def __init__(self, preconditioner: Preconditioner, accuracy: float) -> None:
        self._preconditioner, self._accuracy = preconditioner, accuracy

    def step(self, model: Model) -> Step:
        preconditioner = self._preconditioner
        preconditioner.update(model)
        descent = model.correlations - preconditioner.landmarks.gradient(model.weights)
        residual = preconditioner.on_features(descent)
        search, solution = preconditioner.apply(residual), np.zeros_like(residual)
        size = first_size = float(residual @ search)
        n_cheap = _PASSES_TO_SPEND * preconditioner.products_per_pass
        while size > (_BEST_ACCURACY if n_cheap > 0.0 else self._accuracy) ** 2 * first_size:
            checkpoint()
            n_cheap -= 1.0
            product = self._hessian_times(model, search)
            if not (curvature := float(search @ product)) > 0.0:
                break
            solution += size / curvature * search
            residual -= size / curvature * product
            if preconditioner.is_stale:
                break
            scaled = preconditioner.apply(residual)
            size, before = float(residual @ scaled), size
            search = scaled + size / before * search
        direction = preconditioner.as_weights(solution)
        return Step(direction, model.scores(direction), float(residual[:-1] @ residual[:-1]) / 2.0)

    def _hessian_times(self, model: Model, search: Floats) -> Floats:
        preconditioner = self._preconditioner
        preconditioner.count_product()
        weights = preconditioner.as_weights(search)
        product = model.rows.sum(_curved_product, model.curvature, weights, preconditioner.is_rough)
        of_penalty = np.append(search[:-1], preconditioner.damping * search[-1])
        return preconditioner.on_features(product) + of_penalty


def _curved_product(block: Block, curvature: Curvature, weights: Floats, is_rough: bool) -> Floats:
    curved = np.flatnonzero(curvature.diagonal)
    design = Design(replace(matrix_of(block).take_rows(curved), is_rough=is_rough), intercept=True)
    return design.rmatvec(curvature.diagonal[curved] * design.matvec(weights))
