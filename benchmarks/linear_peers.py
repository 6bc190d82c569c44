"""One adapter per library: from a case and its data to ``solve(tol) -> (w, b)``.

An adapter returns None for a problem that its library cannot state.
"""

import importlib
from functools import partial

import numpy as np
import scipy.sparse as sp

NO_LIMIT = 10**7


def solver_of(model, X, y):
    def solve(tol):
        model.set_params(tol=tol).fit(X, y)
        return np.ravel(model.coef_), np.ravel(model.intercept_)[0]

    return solve


def lasso(module, case, X, y, **options):
    model = module.Lasso(alpha=1.0 / (case.C * len(y)), fit_intercept=case.intercept, **options)
    return solver_of(model, X, y)


def marginfit(case, X, y):
    import marginfit

    if case.loss == "squares":
        return lasso(marginfit, case, X, y)
    shared = {"penalty": "l1" if case.is_l1 else "l2", "C": case.C, "fit_intercept": case.intercept}
    if case.loss == "logistic":
        return solver_of(marginfit.LogisticRegression(**shared), X, y)
    return solver_of(marginfit.LinearSVC(p=case.p, **shared), X, y)


def scikit_learn(case, X, y):
    from sklearn import linear_model, svm

    if case.loss == "squares":
        return lasso(linear_model, case, X, y, max_iter=NO_LIMIT)
    shared = {"C": case.C, "fit_intercept": case.intercept, "max_iter": NO_LIMIT}
    if case.loss == "logistic":
        solver = "lbfgs" if not case.is_l1 else "saga" if case.intercept else "liblinear"
        model = linear_model.LogisticRegression(l1_ratio=float(case.is_l1), solver=solver, **shared)
        return solver_of(model, X, y)
    if case.p not in (1.0, 2.0) or (case.is_l1 and case.p == 1.0):
        return None
    loss = "hinge" if case.p == 1.0 else "squared_hinge"
    # A large constant column brings its penalised intercept near to a free one.
    model = svm.LinearSVC("l1" if case.is_l1 else "l2", loss, intercept_scaling=100.0, **shared)
    return solver_of(model, X, y)


def liblinear(case, X, y):
    numbers = {
        ("logistic", 1.0, False): 0,
        ("logistic", 1.0, True): 6,
        ("hinge", 1.0, False): 3,
        ("hinge", 2.0, False): 1 if X.shape[1] > X.shape[0] else 2,
        ("hinge", 2.0, True): 5,
    }
    if case.intercept or (number := numbers.get((case.loss, case.p, case.is_l1))) is None:
        return None
    from liblinear.liblinearutil import train

    rows = sp.csr_matrix(X)

    def solve(tol):
        model = train(y, rows, ["-q", "-s", str(number), "-c", str(case.C), "-e", str(tol)])
        w = np.ctypeslib.as_array(model.w, (model.nr_feature,)) * model.get_labels()[0]
        return np.pad(w, (0, X.shape[1] - len(w))), 0.0

    return solve


def working_sets(name, case, X, y):
    """celer and skglm, which share scikit-learn's interface."""
    if not case.is_l1 or case.loss == "hinge":
        return None
    module, X = importlib.import_module(name), X.tocsc() if sp.issparse(X) else X
    if case.loss == "squares":
        return lasso(module, case, X, y, max_iter=1000)
    if name == "celer":
        return None if case.intercept else solver_of(module.LogisticRegression(C=case.C), X, y)
    alpha = 1.0 / (case.C * len(y))
    return solver_of(module.SparseLogisticRegression(alpha, fit_intercept=case.intercept), X, y)


def lbfgs(case, X, y):
    if case.loss != "hinge" or case.p == 1.0 or case.is_l1:
        return None
    from scipy.optimize import minimize

    def expand(point):
        w, b = point[:-1], point[-1]
        slack = np.maximum(1.0 - y * (X @ w + b), 0.0)
        rate = case.C * slack ** (case.p - 1.0)
        slope = -case.p * rate * y
        return rate @ slack + w @ w / 2.0, np.append(w + slope @ X, slope.sum() * case.intercept)

    def solve(tol):
        start, limits = np.zeros(X.shape[1] + 1), {"maxiter": NO_LIMIT, "maxfun": NO_LIMIT}
        point = minimize(expand, start, method="L-BFGS-B", jac=True, tol=tol, options=limits).x
        return point[:-1], point[-1]

    return solve


def clarabel(case, X, y):
    """Through CVXPY, and only on the hinge with an intercept, where there is little else."""
    if case.loss != "hinge" or not case.intercept or case.p != 1.0:
        return None
    import cvxpy as cp

    def solve(tol):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        loss = case.C * cp.sum(cp.pos(1.0 - cp.multiply(y, X @ w + b)))
        goal = cp.Minimize(loss + (cp.norm1(w) if case.is_l1 else cp.sum_squares(w) / 2.0))
        cp.Problem(goal).solve(cp.CLARABEL, tol_gap_rel=tol, tol_feas=tol)
        return w.value, b.value

    return solve


ADAPTERS = {
    "marginfit": marginfit,
    "scikit-learn": scikit_learn,
    "LIBLINEAR": liblinear,
    "celer": partial(working_sets, "celer"),
    "skglm": partial(working_sets, "skglm"),
    "L-BFGS": lbfgs,
    "Clarabel": clarabel,
}
