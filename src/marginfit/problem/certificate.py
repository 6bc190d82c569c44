"""The certificate: two bounds on the optimum, and the only rule that calls a fit converged."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from marginfit._stored import Storable

# How far rounding alone can push a dual value above the primal one, relative to the latter.
_ROUNDING_EXCESS = 1e-9


@dataclass(frozen=True, kw_only=True)
class Certificate(Storable):
    """Proof of how near a fitted model is to the optimum: ``dual ≤ optimum ≤ primal``.

    Attributes
    ----------
    primal : float
        The objective of the coefficients returned.
    dual : float
        The value of a feasible dual point, which no coefficients can beat.
    relative_gap : float
        ``(primal - dual) / abs(primal)``.
    converged : bool
        Whether the relative gap is within ``tol``, in every part if there are several.
    solver : str
        The method that was used. For information only: names may change.
    problem : {"exact", "landmarks", "relaxed"}
        Whose optimum the bounds enclose: that of the objective as stated, or that of the models
        which are sums over ``landmarks_``. For a relaxed model they enclose the sum of the optima
        of its two ``parts``, the L1 fit and the refit, and say nothing of their blend.
    parts : tuple of Certificate
        One for each class, pair of classes or target, where those are separate problems.
        The bounds are then sums over the parts. Empty for a single problem.
    """

    primal: float
    dual: float
    relative_gap: float
    converged: bool
    solver: str
    parts: tuple[Certificate, ...] = field(default=(), repr=False)
    problem: str = "exact"


def certify(
    primal: float,
    dual: float,
    tol: float,
    solver: str,
    *,
    is_perfect: bool = False,
    is_signed: bool = False,
) -> Certificate:
    """Compare two bounds. A perfect fit has an optimum of 0, and so no relative gap."""
    primal = float(primal)
    if is_perfect and math.isfinite(primal):
        return _of_one_problem(primal, 0.0, 0.0, True, solver)
    # Unless the objective is signed, 0 is always a bound. One above the primal value is unsound.
    least, size = -math.inf if is_signed else 0.0, abs(primal) if is_signed else primal
    sound = least <= dual <= primal + _ROUNDING_EXCESS * size and math.isfinite(dual)
    dual = min(float(dual), primal) if sound else least
    gap = (primal - dual) / size if 0.0 < size < math.inf else math.inf
    return _of_one_problem(primal, dual, gap, bool(gap <= tol), solver)


def times(given: Certificate, factor: float) -> Certificate:
    """That of one problem, for its objective times a positive factor."""
    primal, dual = factor * given.primal, factor * given.dual
    return _of_one_problem(primal, dual, given.relative_gap, given.converged, given.solver)


def _of_one_problem(
    primal: float, dual: float, gap: float, converged: bool, solver: str
) -> Certificate:
    """A frozen class's constructor takes as long as solving a point of a small path."""
    certificate = object.__new__(Certificate)
    fields = vars(certificate)
    fields["primal"], fields["dual"], fields["relative_gap"] = primal, dual, gap
    fields["converged"], fields["solver"] = converged, solver
    fields["parts"], fields["problem"] = (), "exact"
    return certificate


def combine(parts: Sequence[Certificate]) -> Certificate:
    """The certificate of a fit that is several separate problems."""
    if len(parts) == 1:
        return parts[0]
    primal, size = sum(part.primal for part in parts), sum(abs(part.primal) for part in parts)
    excess = sum(part.relative_gap * abs(part.primal) for part in parts)
    return Certificate(
        primal=primal,
        dual=sum(part.dual for part in parts),
        relative_gap=0.0 if size == 0.0 else excess / size if size < math.inf else math.inf,
        converged=all(part.converged for part in parts),
        solver=", ".join(dict.fromkeys(part.solver for part in parts)),
        parts=tuple(parts),
        problem=parts[0].problem,
    )
