"""Linear problems for methods that small data would not get: any solver, and interpolated paths."""

from unittest import mock

import numpy as np

import marginfit
from marginfit.solvers import ranking
from marginfit.solvers.linear import registry
from stress.problems import BLOCKS, draw

LOOSE_PATH = np.geomspace(2.0, 0.7, 22)


def draw_for_any_solver(seed):
    rng = np.random.default_rng([seed, 5])
    while (problem := draw(int(rng.integers(2**40)))).is_kernel or problem.storage in BLOCKS:
        pass
    if "path" in problem.traits:
        problem.params["tol"] = float(10.0 ** rng.uniform(-4, -2))
    problem.traits.append(f"solver {rng.integers(1000)}")
    return problem


def fit_by_any_solver(problem):
    """With a random solver first, of those that accept it; or as an inner point of a fine path."""
    model, ranked = getattr(marginfit, problem.model)(**problem.params), ranking.ranked
    choice, data = int(problem.traits[-1].split()[1]), (problem.stored(), problem.y)

    def with_any_first(solvers, stated, only=None):
        candidates = [solver for solver in solvers if solver.accepts(stated)]
        return [candidates[choice % len(candidates)], *ranked(solvers, stated, only)]

    if "path" not in problem.traits:
        with mock.patch.object(ranking, "ranked", with_any_first):
            model.fit(*data, sample_weight=problem.weights)
        return model, model.certificate_.converged
    index, name = choice % len(LOOSE_PATH), "C" if "C" in problem.params else "alpha"
    grid = problem.params[name] * (LOOSE_PATH / LOOSE_PATH[index]) ** (-1 if name == "C" else 1)
    solvers = registry.PATH_SOLVERS
    with mock.patch.object(registry, "PATH_SOLVERS", solvers[choice % len(solvers) :]):
        path = marginfit.fit_path(model, *data, grid=grid, sample_weight=problem.weights)
    return path.estimator(index), all(each.converged for each in path.certificates)
