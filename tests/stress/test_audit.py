"""The audit against objectives worked out by hand, at sizes where float64 would lose them."""

from types import SimpleNamespace

import numpy as np
import pytest

from marginfit import Certificate
from stress.audit import audit
from stress.problems import Problem
from stress.run import falsehood

TOL = 1e-6


def two_rows(coef, intercept, centre=0.0, **params):
    """An L1 hinge on the rows centre ∓ 1. With costs of at least 1 its optimum is 1, at w = 1."""
    X, y = centre + np.array([[-1.0], [1.0]]), np.array([0, 1])
    problem = Problem("LinearSVC", "rows", X, y, np.ones(2), {"p": 1, "l1_ratio": 1} | params)
    (finding,) = audit(problem, SimpleNamespace(coef_=[[coef]], intercept_=[intercept]))
    return finding


def claim(primal, dual):
    return Certificate(primal=primal, dual=dual, relative_gap=0.0, converged=True, solver="")


def test_scores_on_timestamps_are_exact():
    centre, coef = 2.0**52 + 1, 1 + 2.0**-52  # their product is 2⁵² + 2 + 2⁻⁵²
    finding = two_rows(coef, -(2.0**52 + 3), centre, C=2.0**60, p=2)
    assert finding.objective == pytest.approx(2.0**60 * (1 - 2.0**-51) ** 2, rel=1e-16, abs=0)


@pytest.mark.parametrize("centre", [0.0, 1.7e12])
@pytest.mark.parametrize("weight", [1.0, 1e16])
def test_the_reference_is_near_the_optimum(centre, weight):
    finding = two_rows(0.0, 1.0, centre, class_weight={1: weight})
    assert finding.objective == 2.0
    assert 1.0 <= finding.best_known <= 1.0 + TOL


def test_a_heavy_row_does_not_excuse_a_light_one():
    finding = two_rows(0.0, 1.0, class_weight={1: 1e16})
    assert "not perfect" in falsehood(claim(2.0, 0.0), finding, TOL)


def test_a_fit_with_no_slack_and_no_penalty_is_perfect():
    finding = two_rows(1.0, 0.0, penalty_factor=np.zeros(1))
    assert falsehood(claim(0.0, 0.0), finding, TOL) is None


@pytest.mark.parametrize(
    ("primal", "dual", "fault"),
    [(1.5, 1.5, "dual value"), (1.0, 1.0, "primal value"), (1.5, 0.9, "gap")],
)
def test_each_untrue_claim_is_named(primal, dual, fault):
    assert fault in falsehood(claim(primal, dual), two_rows(1.5, 0.0), TOL)
