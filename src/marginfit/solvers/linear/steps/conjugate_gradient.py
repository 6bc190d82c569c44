"""An inexact step under a smooth penalty, for a problem that is large both ways."""

import numpy as np

from marginfit.matrix.blockwise import kept
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.linear.steps.cholesky import factorise, solve_with
from marginfit.solvers.linear.steps.model import Model, Step

# On text, the Hessian's full diagonal is a worse preconditioner than none (Hsia, Chiang and Lin,
# 2018). A small share of it still evens out columns in raw units.
_DIAGONAL_SHARE = 0.01
_MAX_PRODUCTS = 500


class ConjugateGradientStepper:
    name = "conjugate gradients"
    keeps_factor = False

    def __init__(self, *, shared_gram: bool = False) -> None:
        """With ``shared_gram``, one Gram matrix preconditions every class of a multinomial."""
        self._shared_gram = shared_gram

    def step(self, model: Model) -> Step | None:
        design, curvature, ridge = model.design, model.curvature, model.ridge()
        factor, diagonal = None, ridge
        if self._shared_gram:
            gram = design.gram(_mean_of_classes(curvature.diagonal), rough=True)
            factor = factorise(gram, ridge[:, 0])
        if factor is None:
            diagonal = ridge + _DIAGONAL_SHARE * design.gram_diagonal(curvature.diagonal)

        def precondition(residual: Floats) -> Floats:
            if factor is None:
                return residual / diagonal
            return np.ascontiguousarray(solve_with(factor, residual))

        residual = model.descent()
        search = precondition(residual)
        size = first_size = float(np.vdot(residual, search))
        direction, change = np.zeros_like(residual), np.zeros_like(curvature.diagonal)
        decrease = 0.0
        for _ in range(_MAX_PRODUCTS):
            if size <= model.accuracy**2 * first_size:
                break
            checkpoint()
            moved = design.matvec(search)
            product = design.rmatvec(curvature.apply(moved))
            product += ridge * search
            if not (bend := float(np.vdot(search, product))) > 0.0:
                break
            length = size / bend
            decrease += length * size / 2.0
            direction += length * search
            change = kept(change + length * moved)
            residual -= length * product
            scaled = precondition(residual)
            size, before = float(np.vdot(residual, scaled)), size
            search *= size / before
            search += scaled
        return Step(direction, change, decrease * size / first_size if first_size else 0.0)


def _mean_of_classes(curvatures: Floats) -> Floats:
    first, *others = (curvatures[:, k] for k in range(curvatures.shape[1]))
    return sum(others, first) / (1.0 + len(others))
