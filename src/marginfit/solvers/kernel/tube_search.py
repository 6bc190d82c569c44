"""ν-regression as a search over the half-width ε of an ordinary SVR (Kelley, 1960).

Its objective is the least over ε ≥ 0 of SVR's optimum plus νCS·ε. A dual point β of SVR is feasible
at every ε, and its value falls by Σ|β| for each unit of ε. So each solve gives a line that lies
under the objective, and the next ε is where a falling line meets a rising one.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from marginfit.problem.certificate import certify
from marginfit.problem.kernel.problem import KernelSolution

_MOST_SOLVES, _TOL_SHARE = 60, 0.25


class _Cut(NamedTuple):
    at_zero: float
    slope: float


def search_tube(
    solve: Callable[[float, float], KernelSolution], price: float, tol: float
) -> tuple[float, KernelSolution]:
    """The best half-width and its model, from ``solve(ε, tol)``. ``price`` is νCS."""
    falling, rising = _Cut(0.0, 0.0), _Cut(0.0, price)
    width, primal, dual = 0.0, math.inf, 0.0
    for count in range(_MOST_SOLVES):
        found = solve(width, _TOL_SHARE * tol)
        own, size = found.certificate, found.dual_norm
        if (value := own.primal + price * width) < primal or count == 0:
            primal, best_width, best = value, width, found
        if own.dual > 0.0:
            cut = _Cut(own.dual + width * size, price - size)
            falling, rising = (cut, rising) if cut.slope < 0.0 else (falling, cut)
        width = max((falling.at_zero - rising.at_zero) / (rising.slope - falling.slope or 1.0), 0.0)
        before, dual = dual, max(dual, rising.at_zero + rising.slope * width)
        certificate = certify(primal, dual, tol, own.solver)
        if certificate.converged or not dual > before:
            break
    return best_width, replace(best, certificate=certificate)
