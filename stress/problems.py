"""Random problems that are meant to be unkind. A seed decides everything about one."""

from dataclasses import dataclass, field

import dask.array as da
import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel

MODELS = {
    "LinearSVC": 4,
    "LinearSVR": 3,
    "LogisticRegression": 3,
    "ElasticNet": 2,
    "Ridge": 1,
    "SVC": 3,
    "SVR": 2,
}
STORAGES = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "csr": sp.csr_array,
    "csc": sp.csc_array,
}
# Dask blocks, held in memory or made again at each pass.
BLOCKS = {"dask": np.asarray, "dask-csr": sp.csr_array, "dask-reread": np.asarray}


@dataclass
class Problem:
    model: str
    storage: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    params: dict = field(default_factory=dict)
    traits: list = field(default_factory=list)
    gram: np.ndarray | None = None
    offset: np.ndarray | None = None
    strata: np.ndarray | None = None
    theta: float | None = None  # at which a negative binomial model is certified

    @property
    def is_kernel(self):
        return self.model in ("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM")

    @property
    def is_classifier(self):
        return self.model in ("LinearSVC", "LogisticRegression", "RidgeClassifier", "SVC", "NuSVC")

    @property
    def power(self):
        """That of the Tweedie distribution, if the loss is its deviance."""
        named = {"PoissonRegressor": 1.0, "GammaRegressor": 2.0}
        return named.get(self.model, self.params.get("power"))

    @property
    def has_outcomes(self):
        """Whether the loss is the deviance of successes and failures."""
        return self.model in ("BinomialRegressor", "NegativeBinomialRegressor")

    @property
    def is_large_kernel(self):
        """Whether the kernel has too many entries for the audit's extended arithmetic."""
        return "large" in self.traits and self.params.get("kernel", "linear") != "linear"

    def stored(self):
        """X as the estimator is to receive it."""
        if self.gram is not None:
            return self.gram
        if self.params.get("kernel") == "precomputed":
            return rbf_kernel(self.X - self.X.mean(axis=0), gamma=self.params["gamma"])
        if self.storage in BLOCKS:
            n_rows, store = len(self.X), BLOCKS[self.storage]
            heights = 1, n_rows // 5, 0, n_rows // 3, 1, n_rows - n_rows // 5 - n_rows // 3 - 2
            blocks = da.from_array(self.X, (heights, -1))
            return blocks.map_blocks(store, meta=store(self.X[:0]))
        return STORAGES[self.storage](self.X)

    def __str__(self):
        shown = {k: f"{v:.3g}" if isinstance(v, float) else v for k, v in self.params.items()}
        shown |= {name: "..." for name, value in shown.items() if isinstance(value, np.ndarray)}
        settings = ", ".join(f"{name}={value}" for name, value in shown.items())
        return f"{self.model}({settings}) {self.storage} {self.X.shape} {' '.join(self.traits)}"


def draw(seed, may_be_large=True):
    rng, route = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    traits = []

    def has(trait, chance):
        traits.extend([trait] * (rng.random() < chance))
        return trait in traits

    model = str(rng.choice(np.repeat(list(MODELS), list(MODELS.values()))))
    n, d = int(rng.integers(6, 120)), int(rng.integers(1, 16))
    if has("wide", 0.15):
        n, d = int(rng.integers(6, 30)), int(rng.integers(100, 400))
    if route.random() < 0.02 * may_be_large:  # enough for float32 kernel values, or sampled rows
        traits.append("large")
        n, d = int(route.integers(520, 700) * (1 if model in ("SVC", "SVR") else 6)), d % 20 + 32
    X = _columns(rng, has, n, d)
    problem = Problem(model, str(rng.choice(list(STORAGES))), X, np.empty(n), np.ones(n))
    problem.y = _target(rng, has, X, problem.is_classifier)
    _spoil_rows(rng, has, problem)
    if has("scales", 0.35):
        X *= 10.0 ** rng.uniform(-6, 6, d)
    if problem.storage == "float32":
        X[:] = X.astype(np.float32)
    problem.params, problem.traits = _parameters(rng, problem), traits
    if not problem.is_kernel and route.random() < 0.1:
        problem.storage = str(route.choice(list(BLOCKS)))
    if route.random() < (0.5 if model == "ElasticNet" or "large" in traits else 0.1):
        traits.append("path")
    return problem


def _columns(rng, has, n, d):
    X = rng.normal(size=(n, d))
    if has("sparse", 0.3):
        X *= rng.random((n, d)) < 0.3
    if has("integers", 0.1):
        X = X.round()
    if has("offset", 0.15):
        X[:, rng.integers(d)] += 10.0 ** rng.uniform(0, 4)
    if d > 1 and has("duplicate-column", 0.2):
        X[:, 1] = X[:, 0]
    if d > 3 and has("collinear", 0.2):
        X[:, 3] = X[:, 0] - 2.0 * X[:, 2]
    if has("constant-column", 0.2):
        X[:, -1] = rng.choice([0.0, 1.0, -3.5])
    return X


def _target(rng, has, X, is_classifier):
    n, d = X.shape
    signal = (X - X.mean(axis=0)) @ (rng.normal(size=d) * (rng.random(d) < max(0.5, 2 / d)))
    signal += 0.0 if has("noiseless", 0.15) and signal.std() > 0 else rng.normal(size=n)
    if not is_classifier:
        return (signal + rng.choice([0.0, 10.0])) * 10.0 ** rng.choice([0, 0, 0, -2, 2])
    rank = signal.argsort().argsort()
    if has("lone-row", 0.1):
        return (rank == n - 1).astype(int)
    return rank * (3 if has("three-classes", 0.2) else 2) // n


def _spoil_rows(rng, has, problem):
    X, y, n = problem.X, problem.y, len(problem.y)
    # The first row of each class keeps its label and its weight, so that no class is lost.
    kept = np.unique(y, return_index=True)[1] if problem.is_classifier else [0]
    others = np.setdiff1d(np.arange(n), kept)
    if has("duplicate-rows", 0.2):
        copies, sources = rng.choice(others, n // 4), rng.integers(n, size=n // 4)
        X[copies], y[copies] = X[sources], y[sources]
    if has("contradictory-rows", 0.2):
        X[rng.choice(others, n // 6)] = X[rng.integers(n, size=n // 6)]
    if has("weights", 0.3):
        problem.weights = 10.0 ** rng.uniform(-1, 1, n)
    if has("zero-weights", 0.2):
        problem.weights[rng.choice(others, n // 4)] = 0.0


def _parameters(rng, problem):
    model, strength = problem.model, float(10.0 ** rng.uniform(-6, 6))
    params = {"alpha": 1.0 / strength} if model in ("ElasticNet", "Ridge") else {"C": strength}
    if "SV" in model:
        usual = [1.0, 1.0, 1.0, 1.01, 1.5, 2.0, 3.0, 10.0]
        params["p"] = float(rng.choice([*usual, rng.uniform(1, 2), rng.uniform(1, 10)]))
    if model.endswith("SVR"):
        params["epsilon"] = float(rng.choice([0.0, 0.1, 1.0]) * problem.y.std())
    if problem.is_kernel:
        kernel = str(rng.choice(["rbf", "rbf", "laplacian", "poly", "linear", "precomputed"]))
        spread = problem.X.shape[1] * problem.X.var() or 1.0
        gamma = float(10.0 ** rng.uniform(-1.5, 1.5) / spread)
        if kernel == "laplacian":
            gamma = float(np.sqrt(gamma / problem.X.shape[1]))
        params |= {"kernel": kernel, "gamma": gamma}
        return params | (
            {"degree": int(rng.integers(2, 4)), "coef0": 1.0} if kernel == "poly" else {}
        )
    if model != "Ridge":
        params["l1_ratio"] = float(rng.choice([0.0, 1.0, rng.uniform()]))
    if "SV" in model:
        params["penalty"] = "elasticnet"
    if rng.random() < 0.2:
        params["fit_intercept"] = False
    if rng.random() < 0.15:
        params["positive"] = True
    if rng.random() < 0.2:
        factor = 10.0 ** rng.uniform(-1, 1, problem.X.shape[1])
        # An unpenalised column can leave a log-loss with no minimum, and nothing to audit.
        if model != "LogisticRegression":
            factor[rng.integers(len(factor), size=2)] = 0.0
        params["penalty_factor"] = factor
    return params
