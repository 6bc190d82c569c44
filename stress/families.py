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
        _as_ridge_classifier(problem)
    has_bounds = rng.random() < 0.4
    if has_bounds:
        _add_bounds(rng, problem)
    if rng.random() < 0.5 or not (is_new or has_bounds):
        _add_offsets(rng, problem)
    return problem


def draw_outcomes(seed):
    """Negative binomial counts, shares of trials, or several labels a row."""
    rng = np.random.default_rng([seed, 3])
    while (problem := draw(int(rng.integers(2**40)))).is_kernel:
        pass
    if problem.is_classifier:
        _add_labels(rng, problem)
    else:
        _change_loss(rng, problem, ["NegativeBinomialRegressor", "BinomialRegressor"])
    if rng.random() < 0.3:
        _add_bounds(rng, problem)
    if rng.random() < 0.4:
        _add_offsets(rng, problem)
    return problem


def _add_offsets(rng, problem):
    level = rng.choice([0.0, 3.0, -20.0]) * problem.params.get("fit_intercept", True)
    problem.offset = level + rng.normal(size=len(problem.y))
    problem.traits.append("offsets")


def _as_ridge_classifier(problem):
    kept = ("fit_intercept", "positive", "penalty_factor")
    problem.model, strength = "RidgeClassifier", problem.params["C"]
    problem.params = {name: problem.params[name] for name in kept if name in problem.params}
    problem.params["alpha"] = 1.0 / strength


def _add_labels(rng, problem):
    """The first class, and labels that are in one row or in up to half."""
    if problem.model == "LinearSVC" and rng.random() < 0.2:
        _as_ridge_classifier(problem)
    others = rng.random((len(problem.y), rng.integers(1, 3))) < rng.choice([0.0, 0.1, 0.5])
    present, absent = rng.permutation(np.flatnonzero(problem.weights))[:2]
    others[present], others[absent] = True, False
    problem.y = 1 * np.column_stack([problem.y == 0, others])


def _draw_outcomes(rng, problem, means):
    """The first row has a count above 0, or a share that is neither 0 nor 1."""
    if problem.model == "BinomialRegressor":
        trials = rng.integers(1, rng.choice([2, 10, 1e6]), len(means))
        odds = means * rng.choice([0.01, 1.0, 30.0])
        shares = rng.binomial(trials, odds / (1 + odds)) / trials
        shares[0], problem.weights = 0.5, problem.weights * trials
        return shares
    theta = 10.0 ** rng.uniform(-1.5, 4)
    if rng.random() < 0.4:
        problem.params["theta"] = float(theta * 10.0 ** rng.uniform(-2, 2))
    means = means * rng.choice([0.2, 1.0, 30.0, 1e6]) * rng.gamma(theta, 1 / theta, len(means))
    return rng.poisson(means) + 1.0 * (np.arange(len(means)) == 0)


def _draw_amounts(rng, problem, means):
    counts = rng.poisson(means * rng.choice([0.2, 1.0, 30.0, 1e6])).astype(float)
    counts[0] += 1.0
    if problem.model == "PoissonRegressor":
        return counts
    amounts = rng.gamma(rng.choice([0.3, 20.0]), size=len(means)) * 10.0 ** rng.uniform(-3, 6)
    return amounts * (means if problem.model == "GammaRegressor" else counts)


def _change_loss(rng, problem, models=MODELS):
    params, y = problem.params, problem.y
    problem.model, strength = str(rng.choice(models)), params.pop("C", None)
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
    y = problem.y = (_draw_outcomes if problem.has_outcomes else _draw_amounts)(rng, problem, means)
    # With few rows inside y's range, an unpenalised column can leave no minimum to audit.
    inside = y * (1.0 - y) if problem.model == "BinomialRegressor" else y
    if "penalty_factor" in params and np.count_nonzero(inside * problem.weights) < len(y) / 2:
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
