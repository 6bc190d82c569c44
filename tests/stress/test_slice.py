"""A slice of the stress run, and a check that its audit can tell a false certificate."""

from dataclasses import replace

import pytest

import marginfit
from stress.cancellation import audit_dependent, draw_dependent, draw_offsets
from stress.extremes import draw_extreme
from stress.families import draw_family, draw_outcomes
from stress.groups import audit_grouped, draw_grouped, draw_survival
from stress.kernels import audit_kernel, draw_kernel
from stress.landmarks import audit_landmarks, draw_landmarks, with_exact_parts
from stress.problems import draw
from stress.run import fit, verdict

# Problems that once stalled a solver. Each stands for a kind of difficulty.
HARD_SEEDS = {
    "a working set that cycles": 456,
    "collinear columns under a negligible penalty": 1222,
    "a hard margin under positive": 2731,
    "a hard margin whose scores round to the wrong side": 113,
    "a steep tube on a polynomial of low rank": 13120,
    "a steep tube on identical rows with other targets": 6191,
}


@pytest.mark.parametrize("seed", [*range(10_000, 10_120), *HARD_SEEDS.values()])
def test_an_unkind_problem_converges_to_a_true_certificate(seed):
    outcome, evidence = verdict(draw(seed))
    assert outcome == "converged", evidence


@pytest.mark.parametrize("seed", range(25))
def test_so_does_one_with_another_loss_bounds_or_offsets(seed):
    outcome, evidence = verdict(draw_family(seed))
    assert outcome == "converged", evidence


@pytest.mark.parametrize("seed", range(15))
def test_so_does_one_with_overdispersed_counts_shares_or_labels(seed):
    outcome, evidence = verdict(draw_outcomes(seed))
    assert outcome == "converged", evidence


@pytest.mark.parametrize("seed", [*range(10_000, 10_040), 915, 2138, 3041])
def test_an_extreme_problem_gets_no_false_certificate(seed):
    outcome, evidence = verdict(draw_extreme(seed))
    assert outcome in ("converged", "warned"), evidence


# In 47 a few heavy rows have most of the slope, so their roundings do not average out.
@pytest.mark.parametrize("seed", [*range(12), 47])
def test_nor_does_one_whose_terms_cancel(seed):
    for found in verdict(draw_dependent(seed), audit_dependent), verdict(draw_offsets(seed)):
        assert found[0] in ("converged", "warned"), found[1]


# In 19 no column is near to entering; in 190 and 238 a gradient is 1e15 times its threshold;
# in 217 the terms of tied events cancel.
@pytest.mark.parametrize("seed", [*range(1, 10), 19, 124, 190, 217, 238])
def test_so_does_one_with_groups_several_targets_or_survival_times(seed):
    outcome, evidence = verdict(draw_grouped(seed), audit_grouped)
    assert outcome == "converged", evidence


# In the last three the loss is tiny, and the rounding of tied scores outweighs the penalty.
@pytest.mark.parametrize("seed", [*range(9), 489, 901, 1439])
def test_so_does_one_with_starts_strata_or_efrons_ties(seed):
    outcome, evidence = verdict(draw_survival(seed), audit_grouped)
    assert outcome == "converged", evidence


# 61 is NuSVC with a linear kernel, whose rows are reordered by class. In 617 NuSVR's tube closes,
# and in 55, 140, 312 and 750 its width has to be searched for.
@pytest.mark.parametrize("seed", [*range(6), 61, 617, 55, 140, 312, 750])
def test_so_does_a_kernel_or_nu_machine(seed):
    outcome, evidence = verdict(draw_kernel(seed), audit_kernel)
    assert outcome in ("converged", "no margin"), evidence


@pytest.mark.parametrize("seed", range(8))
def test_so_does_one_on_landmarks_and_its_exact_bound_is_true(seed):
    outcome, evidence = verdict(draw_landmarks(seed), audit_landmarks, with_exact_parts(fit))
    assert outcome == "converged", evidence


def test_the_audit_refuses_a_bound_above_the_optimum(monkeypatch):
    class Boastful(marginfit.Ridge):
        def fit(self, X, y, sample_weight=None):
            super().fit(X, y, sample_weight)
            self.coef_ = 0.5 * self.coef_
            self.certificate_ = replace(self.certificate_, dual=1.01 * self.certificate_.dual)
            return self

    monkeypatch.setattr(marginfit, "Ridge", Boastful)
    problem = next(problem for problem in map(draw, range(100)) if problem.model == "Ridge")
    assert verdict(problem)[0] == "FALSE CERTIFICATE"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_hopeless_kernel_fit_is_no_worse_than_a_constant():
    problem = draw(216)  # p = 10 on targets in the hundreds, whose pulls float64 cannot sum
    model = marginfit.SVR(**problem.params).fit(problem.stored(), problem.y)
    slack = (abs(problem.y - problem.y.mean()) - model.epsilon).clip(0)
    assert model.certificate_.primal <= model.C * (slack**model.p).sum()
