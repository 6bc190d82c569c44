"""Kernel problems on landmarks. Both certificates are audited, each against its own optimum."""

from dataclasses import replace
from itertools import combinations

import dask
import numpy as np

from marginfit.runtime.arrays import to_dense
from stress.audit import Part, conic_expansion, conic_point, extended, finding, gram, row_costs
from stress.problems import BLOCKS, draw


def draw_landmarks(seed):
    rng = np.random.default_rng([seed, 8])
    problem = draw(int(rng.integers(2**40)), may_be_large=False)
    while not problem.is_kernel or problem.params["kernel"] == "precomputed":
        problem = draw(int(rng.integers(2**40)), may_be_large=False)
    if rng.random() < 0.2 and problem.storage != "float32":
        problem.storage = str(rng.choice(list(BLOCKS)))
    most = min(2 * len(problem.y), 300)
    problem.params |= {"n_landmarks": int(most ** rng.random()), "random_state": seed}
    if rng.random() < 0.7:  # or else the features are held, which on many rows they are not
        problem.params["cache_size"] = 1e-6
    if rng.random() < 0.3:
        problem.traits.append("other-weights")
    return problem


def with_exact_parts(fit):
    """A fit whose certificate has its own parts, and then those of the exact problem."""

    def fit_and_bound(problem):
        model, converged = fit(problem)
        with dask.config.set(scheduler="synchronous"):
            exact = model.exact_certificate(problem.stored(), problem.y, _bounded(problem).weights)
        parts = (part for each in (model.certificate_, exact) for part in each.parts or [each])
        model.certificate_ = replace(model.certificate_, parts=tuple(parts))
        return model, converged

    return fit_and_bound


def audit_landmarks(problem, model):
    if problem.params["kernel"] == "linear":
        as_polynomial = {"kernel": "poly", "gamma": 1.0, "degree": 1, "coef0": 0.0}
        problem = replace(problem, params=problem.params | as_polynomial)
    K, other = gram(problem), _bounded(problem)
    own = [finding(problem, part) for _, part in _parts(problem, model, K)]
    return own + [_exact_finding(other, K[np.ix_(r, r)], p) for r, p in _parts(other, model, K)]


def _bounded(problem):
    """The problem that ``exact_certificate`` is asked about, which need not be the fit's."""
    if "other-weights" not in problem.traits:
        return problem
    factors = 10.0 ** np.random.default_rng(0).uniform(-2, 1, len(problem.y))
    return replace(problem, weights=factors * problem.weights)


def _parts(problem, model, K):
    """Each separate problem's rows, and the problem on the landmarks."""
    y, marks = problem.y, model.support_
    own = K[np.ix_(marks, marks)]
    if not problem.is_classifier:
        targets = [(y == y, y)]
    else:
        pairs = (
            combinations(model.classes_, 2) if len(model.classes_) > 2 else [model.classes_[::-1]]
        )
        targets = [((y == i) | (y == j), np.where(y == i, 1.0, -1.0)) for i, j in pairs]
    models = zip(targets, to_dense(model.dual_coef_), model.intercept_, strict=True)
    for (rows, target), coef, intercept in models:
        design, costs = K[rows][:, marks], row_costs(problem)[rows]
        reference = _reference(problem, design, own, target[rows])
        yield (
            rows,
            Part(
                design,
                target[rows],
                costs,
                coef,
                intercept,
                lambda a, _: a @ own @ a / 2,
                reference,
            ),
        )


def _reference(problem, design, own, y):
    size = np.sqrt(own.diagonal().astype(float))
    values, vectors = np.linalg.eigh(own.astype(float) / size / size[:, None])
    whitener = vectors[:, values > 0] / np.sqrt(values[values > 0]) / size[:, None]
    features, ones = design.astype(float) @ whitener, np.ones(whitener.shape[1])

    def reference(costs, scale):
        point = conic_point(problem, features, y, 0 * ones, ones, costs, scale)
        return point and (extended(whitener) @ point[0], point[1])

    return reference


def _exact_finding(problem, K, part):
    """The model's objective, beside the best that is known of any model in the kernel's space."""
    ours = finding(problem, part)

    def reference(costs, _):
        return conic_expansion(problem, K, part.y, costs, ours.best_known or 1.0)

    whole = Part(K, part.y, part.costs, 0.0 * part.y, 0.0, lambda b, Kb: b @ Kb / 2, reference)
    return ours._replace(best_known=min(ours.best_known, finding(problem, whole).best_known))
