"""Time small fits and paths, where Python's share is largest: ``python benchmarks/small.py``.

Each library gets the loosest tolerance that brings every objective, recomputed here, within
--accuracy of the optimum. The data is generated or comes with scikit-learn. The peers are glmstar,
liblinear-official and scikit-learn, and one that is not installed is skipped.
"""

import argparse
import time
import warnings

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp
from sklearn import datasets, linear_model
from sklearn.preprocessing import scale

import marginfit as mf

TOLERANCES = [10.0 ** (-k / 2) for k in range(2, 22)]


def bundled(load):
    X, y = load(return_X_y=True)
    return np.asfortranarray(scale(X)), y


def genes(n_rows, n_columns, n_classes):
    rng = np.random.default_rng(0)
    y, means = rng.integers(0, n_classes, n_rows), rng.normal(size=(n_classes, n_columns))
    shared = 0.3 * rng.normal(size=(n_rows, 8)) @ rng.normal(size=(8, n_columns))
    X = shared + (means * (rng.random(means.shape) < 0.05))[y] + rng.normal(size=shared.shape)
    return np.asfortranarray(scale(X)), y


def survival():
    rng = np.random.default_rng(0)
    X = scale(rng.normal(size=(3000, 12)) + 0.4 * rng.normal(size=(3000, 1)))
    death, end = rng.exponential(np.exp(X @ rng.normal(size=12) / 4.0)), rng.exponential(1.5, 3000)
    return np.asfortranarray(X), np.c_[np.ceil(500.0 * np.minimum(death, end)), death < end]


def images():
    """Digits of 16 × 16 pixels, each at some place in a dark frame of 28 × 28."""
    rng, digits = np.random.default_rng(0), datasets.load_digits()
    chosen, X = rng.integers(0, len(digits.target), 5000), np.zeros((5000, 28, 28))
    corners = rng.integers(4, 8, (5000, 2))
    for frame, image, (i, j) in zip(X, digits.images[chosen], corners, strict=True):
        frame[i : i + 16, j : j + 16] = np.kron(image, np.ones((2, 2))) / 16.0
    return X.reshape(5000, -1), digits.target[chosen]


def loss(kind, y, scores):
    """The sum over rows. ``scores`` has a column for each row of ``coef_``."""
    if kind == "squares":
        return np.sum((y - scores[:, 0]) ** 2) / 2.0
    if kind == "cox":
        order = np.argsort(-y[:, 0])
        risks, ends = np.logaddexp.accumulate(scores[order, 0]), -y[order, 0]
        at_risk = risks[np.searchsorted(ends, -y[:, 0], side="right") - 1]
        return y[:, 1] @ (at_risk - scores[:, 0])
    is_own = y[:, None] == np.unique(y)
    if kind == "hinge":
        return np.sum(np.maximum(1.0 - np.where(is_own, scores, -scores), 0.0) ** 2)
    scores = np.c_[np.zeros(len(y)), scores] if scores.shape[1] == 1 else scores
    return np.sum(logsumexp(scores, axis=1) - scores[is_own])


def path(kind, model, X, y, depth):
    """A case is our fit, the peer's and the objectives. Each fit lists its (coef, intercept)."""
    first = mf.fit_path(model, X, y, grid=2).grid[0]
    alphas = np.geomspace(1.0, depth, 100) * (1.0 / (len(y) * first) if kind == "log" else first)
    grid = 1.0 / (len(y) * alphas) if kind == "log" else alphas

    def ours(tol):
        return mf.fit_path(model.set_params(tol=tol), X, y, grid=grid)

    def peer(tol):
        import glmnet
        import pandas as pd
        from glmnet.paths.fastnet import FastNetControl

        name = {"squares": "GaussNet", "cox": "CoxNet"}.get(kind)
        name = name or ("LogNet" if len(np.unique(y)) == 2 else "MultiClassNet")
        target = pd.DataFrame({"event": y[:, 0], "status": y[:, 1] > 0}) if kind == "cox" else y
        control = FastNetControl(thresh=tol**2, fdev=0.0, devmax=1.0, maxit=10**8)
        options = {"standardize": False, "fit_intercept": kind != "cox", "control": control}
        fitted = getattr(glmnet, name)(lambda_values=alphas, **options).fit(X, target)
        return [(w.T, b) for w, b in zip(fitted.coefs_, fitted.intercepts_, strict=True)]

    def objectives(fits):
        fits = fits if isinstance(fits, list) else zip(fits.coef, fits.intercept, strict=True)
        return [
            loss(kind, y, X @ np.atleast_2d(w).T + b) / len(y) + alpha * np.abs(w).sum()
            for alpha, (w, b) in zip(alphas, fits, strict=True)
        ]

    return ours, peer, objectives


def single(kind, model, peer_model, X, y, C):
    """Under an L2 penalty. With no ``peer_model``, the peer is LIBLINEAR's primal solver."""
    rows = sp.csr_matrix(X)

    def fit(estimator):
        return lambda tol: (estimator.set_params(tol=tol).fit(X, y).coef_, estimator.intercept_)

    def liblinear(tol):
        from liblinear.liblinearutil import train

        fitted = train(y, rows, f"-q -s 2 -c {C} -e {tol}")
        coef = np.zeros((fitted.nr_class, X.shape[1]))
        for k, label in enumerate(fitted.get_labels()):
            coef[label, : fitted.nr_feature] = fitted.get_decfun(k)[0]
        return coef, 0.0

    def objectives(fitted):
        w, b = fitted
        return [C * loss(kind, y, X @ np.atleast_2d(w).T + b) + np.sum(w**2) / 2.0]

    return fit(model), liblinear if peer_model is None else fit(peer_model), objectives


def cases():
    l1, cox = mf.LogisticRegression(l1_ratio=1.0), mf.CoxRegression(l1_ratio=1.0)
    yield "lasso-path", path("squares", mf.Lasso(), *bundled(datasets.load_diabetes), 1e-3)
    yield "logistic-path", path("log", l1, *bundled(datasets.load_breast_cancer), 1e-3)
    yield "wide-logistic-path", path("log", l1, *genes(62, 2000, 2), 1e-2)
    yield "wide-multinomial-path", path("log", l1, *genes(83, 2300, 4), 1e-2)
    yield "cox-path", path("cox", cox, *survival(), 1e-3)
    yield "wide-ridge", single("squares", mf.Ridge(), linear_model.Ridge(), *genes(71, 4000, 9), 1)
    softmax = mf.LogisticRegression(), linear_model.LogisticRegression(max_iter=10**4)
    yield "multinomial", single("log", *softmax, *bundled(datasets.load_wine), 1.0)
    svm = mf.LinearSVC(C=0.1, fit_intercept=False)
    yield "one-against-rest", single("hinge", svm, None, *images(), 0.1)


def seconds(fit, objectives, optima, accuracy):
    for tol in TOLERANCES:
        if np.max(np.divide(objectives(fit(tol)), optima)) <= 1.0 + accuracy:
            times = []
            while len(times) < 9 and sum(times) < 0.5:
                start = time.perf_counter()
                fit(tol)
                times.append(time.perf_counter() - start)
            return min(times)
    return np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run; by default all")
    parser.add_argument("--accuracy", type=float, default=1e-4)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, (ours, peer, objectives) in cases():
        if options.names and name not in options.names:
            continue
        goal = objectives, objectives(ours(1e-9)), options.accuracy
        own = seconds(ours, *goal)
        try:
            other = seconds(peer, *goal)
            print(f"{name:22}{1e3 * own:8.2f} ms; the peer {1e3 * other:8.2f}, {other / own:.2f}x")
        except ImportError as error:
            print(f"{name:22}{1e3 * own:8.2f} ms; the peer is skipped: {error}")


if __name__ == "__main__":
    main()
