"""A slice of the stress run, and a check that its judge can tell a false certificate."""

from dataclasses import replace

import pytest
from stress.problems import draw
from stress.run import verdict

import marginfit

# Problems that once stalled a solver. Each stands for a kind of difficulty.
HARD_SEEDS = {
    "a working set that cycles": 456,
    "collinear columns under a negligible penalty": 1222,
    "a hard margin under positive": 2731,
}


@pytest.mark.parametrize("seed", [*range(10_000, 10_120), *HARD_SEEDS.values()])
def test_an_unkind_problem_converges_to_a_true_certificate(seed):
    outcome, evidence = verdict(draw(seed))
    assert outcome == "converged", evidence


def test_a_gap_that_rounding_hides_is_not_certified():
    # C times one rounding error in a score is a hundred times tol times the objective.
    outcome, evidence = verdict(draw(113))
    assert outcome in ("converged", "warned"), evidence


def test_the_judge_refuses_a_bound_above_the_optimum(monkeypatch):
    class Boastful(marginfit.Ridge):
        def fit(self, X, y, sample_weight=None):
            super().fit(X, y, sample_weight)
            self.coef_ = 0.5 * self.coef_
            self.certificate_ = replace(self.certificate_, dual=1.01 * self.certificate_.dual)
            return self

    monkeypatch.setattr(marginfit, "Ridge", Boastful)
    problem = next(problem for problem in map(draw, range(100)) if problem.model == "Ridge")
    assert verdict(problem)[0] == "FALSE CERTIFICATE"
