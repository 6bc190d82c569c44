"""The unkind problems, restated so that what matters is a small difference of large numbers."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from stress.audit import audit, extended
from stress.families import draw_family
from stress.groups import audit_grouped, draw_grouped


def _tall(rng, source):
    while {"wide", "large"} & {*(problem := source(int(rng.integers(2**40)))).traits}:
        pass
    problem.storage = "rows" if problem.storage == "float32" else problem.storage
    return problem


def draw_dependent(seed):
    """Two more columns with no penalty, whose difference follows the target."""
    rng = np.random.default_rng([seed, 4])
    is_grouped = rng.random() < 0.3
    problem = _tall(rng, draw_grouped if is_grouped else draw_family)
    (n, d), params = problem.X.shape, problem.params
    ranks = problem.y.reshape(n, -1)[:, 0].argsort().argsort()
    delay = rng.choice([0.0, 1.0, 3.0]) * ranks / n + rng.exponential(size=n)
    unit, start = 10.0 ** rng.choice([0, 0, 3, 9]), rng.choice([1.7e9, 3e7])
    sent = unit * (start + rng.uniform(0, 3e7, n))
    problem.X = np.c_[problem.X, sent, sent + unit * 10.0 ** rng.uniform(-5.5, 1) * delay]
    if params.pop("positive", False):
        params["lower_bounds"] = np.zeros(d)
    params["penalty_factor"] = np.r_[params.get("penalty_factor", np.ones(d)), 0.0, 0.0]
    ends = {
        "lower_bounds": [-np.inf, rng.choice([0.0, -np.inf])],
        "upper_bounds": [np.inf, np.inf],
        "feature_groups": [d, d + 1],
    }
    params |= {name: np.r_[params[name], ends[name]] for name in ends if name in params}
    problem.traits += ["timestamps"] + ["grouped"] * is_grouped
    return problem


def audit_dependent(problem, model):
    """The difference is exact, so the audit can take it as a column, and the conic solver copes."""
    X, coef = problem.X.copy(), extended(model.coef_)
    X[:, -1] -= X[:, -2]
    coef[..., -2] += coef[..., -1]
    same = SimpleNamespace(coef_=coef, intercept_=model.intercept_)
    return (audit_grouped if "grouped" in problem.traits else audit)(replace(problem, X=X), same)


def draw_offsets(seed):
    """The intercept, a column or the target itself takes back most of the offset."""
    rng = np.random.default_rng([seed, 5])
    problem = _tall(rng, draw_family)
    (n, d), size = problem.X.shape, 10.0 ** rng.uniform(5, 13)
    problem.params["fit_intercept"], problem.offset = True, rng.normal(size=n)
    is_additive = not (problem.is_classifier or problem.power)
    trait = str(
        rng.choice(["level", *["column"] * (not problem.power), *["target"] * 2 * is_additive])
    )
    if trait == "level":
        problem.offset += size
    elif trait == "column":
        problem.X[:, 0] = size * rng.normal(size=n)
        problem.offset -= problem.X[:, 0]
        for name in ("positive", "lower_bounds", "upper_bounds"):
            problem.params.pop(name, None)
        problem.params.setdefault("penalty_factor", np.ones(d))[0] = 0.0
    else:
        shrink = float(size * 10.0 ** rng.uniform(-14, -9) / (problem.y.std() or 1.0))
        problem.y = size + problem.offset + shrink * problem.y
        if "epsilon" in problem.params:
            problem.params["epsilon"] *= shrink
    problem.traits.append(f"cancelled-{trait}")
    return problem
