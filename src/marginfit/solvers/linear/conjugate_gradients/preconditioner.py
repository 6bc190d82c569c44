"""What conjugate gradients need of a preconditioner, and the plainest one."""

import numpy as np

from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.runtime.vectors import product, update
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.model import Model

# On text, the Hessian's full diagonal is a worse preconditioner than none (Hsia, Chiang and Lin,
# 2018). A small share of it still evens out columns in raw units.
_DIAGONAL_SHARE = 0.01


class Preconditioner:
    """A cheap stand-in for the inverse of a model's Hessian: here, of a diagonal matrix.

    A subclass that keeps X in a form of its own may also take the Hessian's products from that.
    """

    name = "diagonal"
    robustness = Robustness.ITERATIVE
    most_products = 500  # in one step
    rounds_products = False  # if so, a step that needs more hands the problem over

    @staticmethod
    def accepts(problem: LinearProblem) -> bool:
        return True

    @staticmethod
    def cost(problem: LinearProblem) -> float:
        return costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def right_side(self, model: Model) -> Floats:
        """Of Newton's equations, as a new array. Each step begins with this call."""
        self._ridge = model.ridge()
        return np.ascontiguousarray(model.descent())

    def build(self, model: Model) -> float:
        """Make the stand-in, and return the number of products after which to make it again."""
        diagonal = model.rows.sum(_shared_diagonal, model.curvature)
        self._inverse = 1.0 / (self._ridge + _DIAGONAL_SHARE * diagonal)
        return 0.0

    def apply(self, residual: Floats) -> Floats:
        return product(self._inverse, residual)

    def hessian_times(self, model: Model, search: Floats) -> tuple[Floats, Floats | None]:
        """(XᵀDX + diag(ridge))·search, and X·search if that is found on the way."""
        moved = model.scores(search)
        image = model.rows.sum(Block.hessian_times, model.curvature, moved)
        update(image, 1.0, 1.0, product(self._ridge, search))
        return image, moved

    def is_enough(self, model: Model, residual: Floats, share_left: float, fall: float) -> bool:
        """``share_left`` is of the first squared residual, and ``fall`` is the model's so far."""
        return share_left <= model.accuracy**2

    def step(self, model: Model, solution: Floats, change: Floats | None) -> tuple[Floats, Floats]:
        """The step in the weights and in the scores, for a solution of the equations."""
        return solution, model.scores(solution) if change is None else change


def _shared_diagonal(block: Block, curvature: Curvature) -> Floats:
    """The Hessian's diagonal, as one column that several scores share."""
    if curvature.diagonal.ndim == 1:
        return block.hessian_diagonal(curvature)
    return block.design.gram_diagonal(mean_of_scores(curvature.diagonal))[:, None]


def mean_of_scores(curvature: Floats) -> Floats:
    first, *others = (curvature[:, k] for k in range(curvature.shape[1]))
    return sum(others, first) / (1.0 + len(others))


def with_common_shift(solved: Floats, common: Floats, l2: Floats) -> Floats:
    """Only the penalty resists a shift of all of a softmax's scores, so that part is solved apart.

    ``common`` is each column's mean residual, and ``solved`` is the solution for the rest.
    """
    solved -= solved.mean(axis=1, keepdims=True)
    solved += np.divide(common, l2, out=np.zeros(l2.shape), where=l2 > 0.0)
    return solved
