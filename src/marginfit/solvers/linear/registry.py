"""Every solver of a linear problem, and of a path."""

from marginfit.problem.linear.problem import LinearProblem
from marginfit.solvers.base import Solver
from marginfit.solvers.linear.conjugate_gradients.heavy_columns import HeavyColumns
from marginfit.solvers.linear.conjugate_gradients.method import ConjugateGradients
from marginfit.solvers.linear.conjugate_gradients.preconditioner import Preconditioner
from marginfit.solvers.linear.conjugate_gradients.row_space import RowSpace
from marginfit.solvers.linear.conjugate_gradients.sampled_rows import SampledRows, SharedHessian
from marginfit.solvers.linear.conjugate_gradients.schur import Schur
from marginfit.solvers.linear.conjugate_gradients.sketch import Sketch
from marginfit.solvers.linear.conjugate_gradients.softmax import SoftmaxBlocks
from marginfit.solvers.linear.direct.cholesky import Cholesky
from marginfit.solvers.linear.direct.svd import Svd
from marginfit.solvers.linear.direct.woodbury import CholeskyOnRows
from marginfit.solvers.linear.dual_descent.method import DualDescent
from marginfit.solvers.linear.interior_point.method import InteriorPoint
from marginfit.solvers.linear.interior_point.screened import ScreenedInteriorPoint
from marginfit.solvers.linear.newton.method import WithMultipliers
from marginfit.solvers.linear.path.base import PathSolver
from marginfit.solvers.linear.path.covariance import CovariancePath
from marginfit.solvers.linear.path.screening import ScreenedPath
from marginfit.solvers.linear.proximal_gradient import ProximalGradient
from marginfit.solvers.linear.working_sets.method import WorkingSets

_PRECONDITIONERS = [
    HeavyColumns,
    SampledRows,
    SharedHessian,
    Preconditioner,
    Sketch,
    RowSpace,
    SoftmaxBlocks,
    Schur,
]
_NEWTON = [
    Cholesky(rough=True),
    Cholesky(),
    CholeskyOnRows(),
    *map(ConjugateGradients, _PRECONDITIONERS),
    Svd(),
    WorkingSets(),
    WorkingSets(exact=True),
    ProximalGradient(),
]
SOLVERS: list[Solver[LinearProblem]] = [
    *_NEWTON,
    DualDescent(),
    InteriorPoint(),
    WithMultipliers(_NEWTON),
    ScreenedInteriorPoint(),
]
# In order: each goes on where the last one ends.
PATH_SOLVERS: list[PathSolver] = [CovariancePath(), ScreenedPath()]
