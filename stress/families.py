"""The unkind problems of ``problems``, restated with other losses, bounds and offsets."""

import numpy as np

from stress.problems import draw

MODELS = ["PoissonRegressor", "GammaRegressor", "TweedieRegressor", "QuantileRegressor"]


def draw_family(seed):
    rng = np.random.default_rng([seed, 2])
    while (problem := draw(int(rng.integers(2**40)))).is_kernel:
        pass
    is_new = not problem.is_classifier and rng.random() < 0.85
    if is_new:
        _change_loss(rng, problem)
    elif problem.model == "LinearSVC" and rng.random() < 0.2:
        kept = ("fit_intercept", "positive", "penalty_factor")
        problem.model, strength = "RidgeClassifier", problem.params["C"]
        problem.params = {name: problem.params[name] for name in kept if name in problem.params}
        problem.params["alpha"] = 1.0 / strength
    has_bounds = rng.random() < 0.4
    if has_bounds:
        _add_bounds(rng, problem)
    if rng.random() < 0.5 or not (is_new or has_bounds):
        level = rng.choice([0.0, 3.0, -20.0]) * problem.params.get("fit_intercept", True)
        problem.offset = level + rng.normal(size=len(problem.y))
        problem.traits.append("offsets")
    return problem


def _change_loss(rng, problem):
    params, y = problem.params, problem.y
    problem.model, strength = str(rng.choice(MODELS)), params.pop("C", None)
    for name in ("p", "epsilon", "penalty"):
        params.pop(name, None)
    params.setdefault("alpha", 1.0 / (strength or 1.0))
    params.setdefault("l1_ratio", 0.0)
    if problem.model == "QuantileRegressor":
        params["quantile"] = float(rng.choice([0.5, 0.01, 0.99, rng.uniform()]))
        params["p"] = float(rng.choice([1.0, 1.0, 1.0, 1.01, 2.0, rng.uniform(1, 4)]))
        return
    if problem.model == "TweedieRegressor":
        params["power"] = float(rng.choice([1.5, 1.01, 1.99, rng.uniform(1, 2)]))
    means = np.exp(rng.choice([0.3, 1.0, 3.0]) * (y - y.mean()) / (y.std() or 1.0))
    counts = rng.poisson(means * rng.choice([0.2, 1.0, 30.0, 1e6])).astype(float)
    counts[0] += 1.0
    if problem.model != "PoissonRegressor":
        amounts = rng.gamma(rng.choice([0.3, 20.0]), size=len(y)) * 10.0 ** rng.uniform(-3, 6)
        counts = amounts * (means if problem.model == "GammaRegressor" else counts)
    problem.y = counts
    # With few counts above 0, an unpenalised column can leave no minimum, and nothing to audit.
    if "penalty_factor" in params and np.count_nonzero(counts * problem.weights) < len(y) / 2:
        params["penalty_factor"][params["penalty_factor"] == 0.0] = 1.0


def _add_bounds(rng, problem):
    """In units in which the weights that they force keep the scores of a usual size."""
    X = problem.X - problem.X.mean(axis=0) * problem.params.get("fit_intercept", True)
    sizes = np.maximum(np.abs(X).max(axis=0), 1e-9 * np.abs(problem.X).max(axis=0))
    width = X.shape[1]
    ends = np.sort(rng.normal(size=(2, width)), axis=0) / np.where(sizes > 0, sizes, 1.0)
    ends *= (rng.random((2, width)) < 0.8) / np.sqrt(width)
    lower, upper = np.sort(ends, axis=0)
    problem.params.pop("positive", None)
    problem.params["lower_bounds"] = np.where(rng.random(width) < 0.5, lower, -np.inf)
    problem.params["upper_bounds"] = np.where(rng.random(width) < 0.5, upper, np.inf)
