"""The problems that linear.py times: their data, and their objective, recomputed for each peer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_svmlight_file, make_classification
from sklearn.preprocessing import normalize, scale


class Case(NamedTuple):
    """Minimise R(w) + C Σ loss, for labels of ±1. The "squares" loss is r²/2."""

    data: Callable[[], tuple[Any, Any]]
    loss: str  # "hinge", "logistic" or "squares"
    C: float
    p: float = 1.0
    is_l1: bool = False
    # LIBLINEAR penalises its intercept, so it can only race on a case without one.
    intercept: bool = False

    def objective(self, X, y, w, b):
        scores = X @ w + b
        if self.loss == "hinge":
            losses = np.maximum(1.0 - y * scores, 0.0) ** self.p
        elif self.loss == "logistic":
            losses = np.logaddexp(0.0, -y * scores)
        else:
            losses = (y - scores) ** 2 / 2.0
        return self.C * losses.sum() + (np.abs(w).sum() if self.is_l1 else w @ w / 2.0)


def tall():
    X, y = make_classification(30_000, 60, n_informative=20, flip_y=0.1, random_state=0)
    return scale(X), y


def wide():
    X, y = make_classification(80, 4000, n_informative=10, random_state=0)
    return scale(X), y


def raw_units():
    return load_breast_cancer(return_X_y=True)


def text():
    """Rows of unit length, with words drawn by Zipf's law."""
    rng, n_rows, n_words, length = np.random.default_rng(0), 15_000, 100_000, 100
    words = (n_words ** rng.random(n_rows * length)).astype(np.int32) - 1
    rows = np.arange(n_rows, dtype=np.int32).repeat(length)
    X = normalize(sp.csr_matrix((np.log(words + 2.0), (rows, words)), shape=(n_rows, n_words)))
    scores = X @ (rng.normal(size=n_words) * (rng.random(n_words) < 0.1))
    return X, scores + 0.3 * scores.std() * rng.normal(size=n_rows) > np.median(scores)


CASES = {
    "hinge": Case(tall, "hinge", 1.0),
    "hinge-raw-units": Case(raw_units, "hinge", 1.0, intercept=True),
    "hinge-text": Case(text, "hinge", 1.0),
    "squared-hinge": Case(tall, "hinge", 1.0, p=2.0),
    "p1.5": Case(tall, "hinge", 1.0, p=1.5, intercept=True),
    "l1-hinge": Case(wide, "hinge", 1.0, is_l1=True, intercept=True),
    "logistic": Case(tall, "logistic", 1.0),
    "l1-logistic-text": Case(text, "logistic", 4.0, is_l1=True),
    "lasso": Case(wide, "squares", 1.0, is_l1=True, intercept=True),
}


def load(case, file):
    """X and y from a LIBSVM or .npz file, or else the case's own. Two classes become ±1."""
    if not file:
        X, y = case.data()
    elif file.endswith(".npz"):
        X, y = (np.load(file)[key].astype(np.float64) for key in "Xy")
    else:
        X, y = load_svmlight_file(file)
        X = sp.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)  # 32-bit, as peers need
    if len(labels := np.unique(y)) == 2:
        return X, np.where(y == labels[1], 1.0, -1.0)
    if case.loss != "squares":
        raise ValueError(f"y has {len(labels)} classes. Give a file with two.")
    return X, y
