"""The search over SVR's width encloses the optimum that the ν solver finds by itself."""

import numpy as np
import pytest

from marginfit import SVR, NuSVR
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.solvers.kernel.tube_search import search_tube


@pytest.mark.parametrize("nu", [0.05, 0.5, 1.0])
@pytest.mark.parametrize("tol", [0.1, 1e-6])
def test_its_bounds_enclose_the_optimum(nu, tol):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=60)

    def solve(epsilon, tol):
        model = SVR(C=2.0, epsilon=epsilon, tol=tol).fit(X, y)
        return KernelSolution(model.dual_coef_[0], model.intercept_, model.certificate_)

    found = search_tube(solve, nu * 2.0 * len(y), tol)[1].certificate
    best = NuSVR(C=2.0, nu=nu, tol=1e-10).fit(X, y).certificate_
    assert found.converged
    assert found.dual <= best.primal
    assert best.dual <= found.primal
