"""The reference fits. To store today's results: python tests/reference/fits.py [NAME ...]"""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from sklearn import datasets
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

import marginfit as mf

STORED = Path(__file__).with_name("fits.json")
TIGHT_TOL = 1e-9
MOST_VALUES = 24


def blocks(X, store=np.asarray):
    return da.from_array(X, (-(-len(X) // 5), -1)).map_blocks(store, meta=store(X[:0]))


LOCAL = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": partial(np.asarray, dtype=np.float32),
    "csr": sp.csr_array,
    "csc": sp.csc_array,
}
DASK = {"dask": blocks, "dask-csr": partial(blocks, store=sp.csr_array), "dask-reread": blocks}
STORAGES = LOCAL | DASK


@cache
def synthetic(n_rows, n_columns, n_classes=0, density=1.0):
    """X is exact in float32, so every storage holds the same problem. No classes: regression."""
    random = np.random.RandomState(0)  # unlike Generator, its stream never changes
    shape = n_rows, n_columns
    X = np.zeros(shape, np.float32)
    filled = random.random_sample(shape) < density
    X[filled] = random.normal(0.3, 1.0, filled.sum())
    X = X.astype(np.float64)
    coef = random.normal(size=(n_columns, max(n_classes, 1)))
    coef[1::3] = 0.0
    scores = X @ coef
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    scores += 0.5 * random.normal(size=scores.shape)
    return X, scores.argmax(axis=1) if n_classes else 2.0 + scores[:, 0]


def data(*arguments):
    return partial(synthetic, *arguments)


def two_targets():
    X, y = line()
    return X, np.column_stack([y, X[:, 0] - y])


def repeated_columns():
    X, y = line()
    return np.tile(X, 2), y


def repeated_rows():
    X, y = synthetic(1500, 4, 2)
    return np.vstack([X, X[:600]]), np.append(y, y[:600])


def gram():
    X, y = two()
    return rbf_kernel(X, gamma=0.2), y


line, two, three = data(150, 8, 0, 0.6), data(150, 8, 2, 0.6), data(150, 8, 3, 0.6)
wide_line, wide_two = data(30, 300), data(30, 300, 2)
text_line, text_two = data(1200, 3000, 0, 0.003), data(1200, 3000, 2, 0.003)
wine = partial(datasets.load_wine, return_X_y=True)
cancer = partial(datasets.load_breast_cancer, return_X_y=True)
FACTORS = np.array([0.0, 0.5, 1.0, 1.0, 2.0, 1.0, 3.0, 1.0])


@dataclass(frozen=True)
class Case:
    model: Any
    data: Callable
    storages: Any = ("C",)
    grid: Any = None  # makes it a path
    weighted: bool = False
    unique: bool = True  # whether only one model is optimal
    tol: float = TIGHT_TOL


rbf = partial(mf.SVC, gamma=0.2)


def with_target(make):
    return lambda: (line()[0], make(line()[1]))


counts, amounts = with_target(lambda y: np.round(np.abs(y))), with_target(np.exp)
shares = with_target(lambda y: np.round(1 / (1 + np.exp(-y)), 1))
survival = with_target(lambda y: np.column_stack([np.exp(y).round(1), np.arange(len(y)) % 4 > 0]))
tasks = with_target(lambda y: np.column_stack([y, y > 2.0]))

CASES = {
    # Each loss and penalty, in every storage.
    "hinge": Case(mf.LinearSVC(p=1), two, [*LOCAL, "dask"], weighted=True),
    "hinge, L1": Case(mf.LinearSVC("l1", p=1, C=0.2), two, LOCAL, unique=False),
    "hinge, p=1.5, elastic net": Case(mf.LinearSVC("elasticnet", p=1.5, C=0.1), two, STORAGES),
    "squared hinge, three classes": Case(mf.LinearSVC(class_weight="balanced"), three, STORAGES),
    "tube": Case(mf.LinearSVR(epsilon=0.2), line, LOCAL, weighted=True),
    "tube, p=3": Case(mf.LinearSVR(p=3, epsilon=0.2), line, STORAGES),
    "logistic": Case(mf.LogisticRegression(), two, STORAGES, weighted=True),
    "logistic, L1": Case(mf.LogisticRegression(C=0.2, l1_ratio=1), two, STORAGES),
    "multinomial": Case(mf.LogisticRegression(), three, STORAGES, weighted=True),
    "multinomial, elastic net": Case(mf.LogisticRegression(C=0.2, l1_ratio=0.5), three, STORAGES),
    "lasso": Case(mf.Lasso(0.05), line, STORAGES, weighted=True),
    "elastic net, two targets": Case(mf.ElasticNet(0.05), two_targets, STORAGES),
    "ridge": Case(mf.Ridge(3.0), line, STORAGES, weighted=True),
    # Options that change the dual's constraints.
    "hinge, no intercept": Case(mf.LinearSVC(p=1, fit_intercept=False), two, ["C", "csr"]),
    "hinge, positive": Case(mf.LinearSVC(p=1.2, positive=True), two, ["C", "csr"]),
    "hinge, a free column": Case(mf.LinearSVC(p=1, penalty_factor=FACTORS), two, ["C", "csr"]),
    "lasso, a free column": Case(mf.Lasso(0.05, penalty_factor=FACTORS), line, ["C", "dask"]),
    "lasso, positive": Case(mf.Lasso(0.01, positive=True), line, ["C", "csc"]),
    "logistic, no penalty": Case(mf.LogisticRegression(C=np.inf), two, ["C", "csr"]),
    # Shapes and settings that each call for another linear solver.
    "a tube that holds every target": Case(mf.LinearSVR(epsilon=50.0), line, unique=False),
    "least squares of least norm": Case(mf.Ridge(0.0), repeated_columns, ["C", "csr"]),
    "wide, ridge": Case(mf.Ridge(), wide_line, LOCAL),
    "wide, hinge": Case(mf.LinearSVC(p=1), wide_two, ["C", "csr"]),
    "wide, logistic": Case(mf.LogisticRegression(), wide_two, ["C", "csr"]),
    "wide, lasso": Case(mf.Lasso(0.02), wide_line, LOCAL),
    "wide, hinge, L1": Case(mf.LinearSVC("l1", p=1), wide_two, unique=False),
    "text, hinge": Case(mf.LinearSVC(p=1), text_two, ["csr", "csc"]),
    "text, hinge, p=2.5": Case(mf.LinearSVC(p=2.5), text_two, ["csr"]),
    "text, tube": Case(mf.LinearSVR(p=2, epsilon=0.1), text_line, ["csr"]),
    "text, ridge": Case(mf.Ridge(), text_line, ["csr"]),
    "text, logistic": Case(mf.LogisticRegression(), text_two, ["csr", "csc"]),
    "text, logistic, elastic net": Case(mf.LogisticRegression(l1_ratio=0.5), text_two, ["csr"]),
    "text, elastic net": Case(mf.ElasticNet(1e-3), text_line, ["csr", "csc"]),
    "text, three classes, elastic net": Case(
        mf.LogisticRegression(l1_ratio=0.5), data(1200, 3000, 3, 0.003), ["csr"]
    ),
    "many classes": Case(mf.LogisticRegression(), data(400, 120, 8)),
    "tall, logistic": Case(mf.LogisticRegression(), data(30_000, 120, 2), ["C", "float32"]),
    "tall, logistic, L1": Case(mf.LogisticRegression(C=0.01, l1_ratio=1), data(30_000, 120, 2)),
    "tall, sparse": Case(mf.LinearSVC(), data(20_000, 60, 2, 0.5), ["csr"]),
    "tall and narrow": Case(mf.LogisticRegression(), data(3000, 4, 2), ["C", "dask-reread"]),
    "raw units, hard margin": Case(mf.LinearSVC(p=1, C=1e3), wine),
    # Kernels.
    "rbf": Case(rbf(), two, LOCAL, weighted=True),
    "rbf, p=1.5, three classes": Case(rbf(p=1.5, class_weight={0: 2.0}), three, LOCAL),
    "rbf, repeated rows": Case(rbf(p=2), repeated_rows),
    "rbf, hard margin": Case(rbf(C=1e6), two, tol=1e-7),
    "rbf, tube": Case(mf.SVR(gamma=0.2), line, LOCAL, weighted=True),
    "laplacian, tube, p=3": Case(mf.SVR(kernel="laplacian", p=3), line, ["C", "csr"]),
    "polynomial": Case(mf.SVC(kernel="poly", coef0=1.0), two, ["C", "csr"]),
    "linear kernel": Case(mf.SVC(kernel="linear"), three, ["C", "csr"]),
    "precomputed": Case(mf.SVC(kernel="precomputed"), gram, ["C", "F"]),
    "polynomial, raw units": Case(mf.SVC(kernel="poly", degree=2, C=1e4), cancer, tol=1e-7),
    "nu, three classes": Case(mf.NuSVC(gamma=0.2), three, ["C", "csr"], weighted=True),
    "nu, tube": Case(mf.NuSVR(gamma=0.2), line, ["C", "csr"], weighted=True),
    "one class, weighted": Case(mf.OneClassSVM(nu=0.2), line, ["C", "csr"], weighted=True),
    "rbf, many rows": Case(rbf(), data(3200, 4, 2)),
    "rbf, stored kernel": Case(rbf(gamma=0.005), data(800, 200, 2)),
    "rbf, cached rows": Case(rbf(gamma=0.005, cache_size=1), data(800, 200, 2)),
    # Paths.
    "path, lasso": Case(mf.Lasso(), wide_line, LOCAL, grid=[1.0, 0.2, 0.05, 0.01]),
    "path, elastic net": Case(mf.ElasticNet(), line, ["C", "dask"], grid=[0.01, 0.5, 0.1]),
    "path, ridge": Case(mf.Ridge(), line, ["C", "csr"], grid=[100.0, 1.0]),
    "path, hinge": Case(mf.LinearSVC(p=1), two, ["C", "csr"], grid=[0.1, 1.0], weighted=True),
    "path, logistic": Case(mf.LogisticRegression(l1_ratio=1), wide_two, LOCAL, grid=[0.3, 1, 10]),
    "path, multinomial": Case(mf.LogisticRegression(l1_ratio=0.5), three, grid=[0.1, 1.0]),
    "path, rbf": Case(rbf(gamma=0.005), data(800, 200, 2), grid=[0.5, 2.0, 8.0]),
    "path, rbf, tube": Case(mf.SVR(p=2, gamma=0.2), line, grid=[0.1, 1.0, 10.0]),
    # Other losses, groups and bounds.
    "poisson": Case(mf.PoissonRegressor(alpha=0.01, l1_ratio=0.5), counts, ["C", "csr", "dask"]),
    "negative binomial": Case(
        mf.NegativeBinomialRegressor(theta=2, alpha=0.01), counts, ["C", "csr"]
    ),
    "binomial": Case(mf.BinomialRegressor(alpha=0.01), shares, ["C", "csr"], weighted=True),
    "gamma": Case(mf.GammaRegressor(alpha=0.1), amounts, ["C", "csr"], weighted=True),
    "tweedie": Case(mf.TweedieRegressor(power=1.3, alpha=0.1), counts, ["C", "csr"]),
    "quantile": Case(mf.QuantileRegressor(quantile=0.8, alpha=0.1, l1_ratio=0.5, p=1.5), line),
    "cox": Case(mf.CoxRegression(0.05, l1_ratio=0.5), survival, ["C", "csr"], weighted=True),
    "ridge classifier": Case(mf.RidgeClassifier(), three, ["C", "csr"]),
    "ridge, bounded": Case(mf.Ridge(lower_bounds=0.01, upper_bounds=0.2), line, ["C", "csr"]),
    "multi-task lasso": Case(mf.MultiTaskLasso(0.05), tasks, ["C", "csr"]),
    "multi-task elastic net": Case(mf.MultiTaskElasticNet(0.05), tasks),
    "nu classifier": Case(mf.NuSVC(nu=0.5, gamma=0.2), two),
    "nu regressor": Case(mf.NuSVR(gamma=0.2), line),
    "one class": Case(mf.OneClassSVM(gamma=0.2), line),
    # Priors and tuning.
    "MAP regressor": Case(mf.MAPRegressor(mf.Laplace(0.1), noise_std=0.5), line, ["C", "csr"]),
    "MAP regressor, tuned": Case(mf.MAPRegressor(mf.Gaussian(), tune="both"), line),
    "MAP classifier": Case(mf.MAPClassifier(mf.Gaussian(0.5)), three, ["C", "csr"]),
    "LassoCV": Case(mf.LassoCV(alphas=[0.3, 0.005, 0.1, 1e-4], cv=3), line, ["C", "csc"]),
    "ElasticNetCV": Case(mf.ElasticNetCV(l1_ratio=[0.2, 0.9], alphas=[0.3, 0.02], cv=3), line),
    "RidgeCV": Case(mf.RidgeCV([1e-3, 0.5, 100.0]), line, ["C", "csr"]),
    "LogisticRegressionCV": Case(mf.LogisticRegressionCV(Cs=[0.01, 1.0, 100.0], cv=3), three),
    "PathCV": Case(mf.PathCV(rbf(), {"p": [1, 2]}, grid=[0.01, 1.0, 100.0], cv=3), two),
    "StabilitySelection": Case(mf.StabilitySelection(mf.Lasso(), grid=[0.1], n_picks=4), line),
}


def fit(case, storage, tol=None):
    """The fitted models: one, or a path's. Without ``tol``, at the estimator's default."""
    (X, y), model = case.data(), clone(case.model)
    if tol is not None:
        getattr(model, "estimator", model).set_params(tol=tol)
    X = STORAGES[storage](X)
    weights = {"sample_weight": np.arange(len(y)) % 7 / 3.0} if case.weighted else {}
    with (
        dask.config.set(scheduler="synchronous"),
        mock.patch("distributed.system.MEMORY_LIMIT", 1 if storage == "dask-reread" else 2**32),
    ):
        if case.grid is None:
            return [model.fit(X, y, **weights)]
        path = mf.fit_path(model, X, y, grid=case.grid, **weights)
    return [path.estimator(index) for index in range(len(path))]


def values(case, model):
    """An even sample of the weights, or of a kernel model's decision values.

    Intercepts are taken about their mean, if there are several: a softmax ignores a shift.
    """
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "frequencies_"):
        return model.frequencies_
    if hasattr(model, "dual_coef_"):
        scores = getattr(model, "decision_function", model.predict)
        return scores(case.data()[0][:MOST_VALUES]).ravel()[:MOST_VALUES]
    coef, intercept = model.coef_.ravel(), np.ravel(getattr(model, "intercept_", []))
    if hasattr(model, "predict_proba") and len(intercept) > 1:
        intercept = intercept - intercept.mean()
    return np.append(coef[:: -(-len(coef) // MOST_VALUES)], intercept)


def record(case):
    for model in fit(case, next(iter(case.storages)), case.tol):
        entry = {}
        if certificate := getattr(model, "certificate_", None):
            assert certificate.converged
            entry |= {"primal": certificate.primal, "dual": certificate.dual}
        if case.unique:
            entry["values"] = [float(f"{value:.7g}") for value in values(case, model)]
        yield entry


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=CASES, help="by default, every case")
    fits = json.loads(STORED.read_text()) if STORED.exists() else {}
    fits |= {name: list(record(CASES[name])) for name in parser.parse_args().names}
    lines = (f"{json.dumps(name)}: {json.dumps(fits[name])}" for name in CASES)
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
