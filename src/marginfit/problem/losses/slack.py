"""The scalar mathematics of a slack to a power, for every ``SlackLoss`` and its solvers."""

import math

from marginfit.runtime.elementary import exp, log, log1p, power
from marginfit.runtime.jit import helper

_MAX_NEWTON_STEPS = 60


def unusual(p: float) -> float | None:
    """p, or None if its powers need only products and square roots.

    Compiled loops take this beside p. Numba drops the branch that an argument of None rules out,
    so the usual exponents neither run nor compile a logarithm.
    """
    return None if p in (1.0, 1.5, 2.0, 3.0) else p


@helper
def shortfall(score: float, lower: float, upper: float) -> float:
    """The signed step from a score to its interval."""
    return min(max(score, lower), upper) - score


@helper
def usual_marginal(slack: float, p: float) -> float:
    whole = 1.0 if p == 1.0 else slack if p == 2.0 else slack * slack
    return (math.sqrt(slack) if p == 1.5 else whole) if slack > 0.0 else 0.0


@helper
def usual_slack_at(share: float, p: float) -> float:
    return math.sqrt(share) if p == 3.0 else share * share if p == 1.5 else share


@helper
def has_closed_form(p: float) -> bool:
    return p == 1.0 or p == 1.5 or p == 2.0 or p == 3.0


@helper
def marginal(slack: float, p: float) -> float:
    """ξ^(p−1), and 0 at ξ = 0."""
    return usual_marginal(slack, p) if has_closed_form(p) else power(slack, p - 1.0)


@helper
def slack_at(share: float, p: float) -> float:
    """The ξ with ξ^(p−1) = share, for p > 1. Infinite where that overflows."""
    return usual_slack_at(share, p) if has_closed_form(p) else power(share, 1.0 / (p - 1.0))


@helper
def log_prox_start(log_v: float, log_k: float, p: float) -> float:
    """An upper bound on log ξ: neither ξ nor kξ^(p−1) can exceed v."""
    return min(log_v, (log_v - log_k) / (p - 1.0))


@helper
def log_prox_step(t: float, log_v: float, log_k: float, p: float) -> float:
    """Newton's step down on log(eᵗ + k e^((p−1)t)) = log v, which is convex and increasing."""
    other = log_k + (p - 1.0) * t
    ratio = exp(-abs(t - other))
    slope = 1.0 + (p - 1.0) * ratio if t > other else ratio + (p - 1.0)
    return (max(t, other) + log1p(ratio) - log_v) * (1.0 + ratio) / slope


@helper
def closed_prox(v: float, k: float, p: float) -> tuple[float, float]:
    """``prox`` for the exponents that have a closed form, v ≥ 0 and k > 0."""
    if p == 1.0:
        return max(v - k, 0.0), min(v, k)
    if p == 1.5:
        root = 2.0 * v / (k + math.sqrt(k * k + 4.0 * v))
        return root * root, k * root
    if p == 2.0:
        return v * (1.0 / (1.0 + k)), v * (k / (1.0 + k))
    slack = 2.0 * v / (1.0 + math.sqrt(1.0 + 4.0 * k * v))
    return slack, k * slack * slack


@helper
def prox(v: float, k: float, p: float) -> tuple[float, float]:
    """Split v > 0 into ξ and kξ^(p−1). Each part is accurate even when it is tiny."""
    if has_closed_form(p):
        return closed_prox(v, k, p)
    log_v, log_k = log(v), log(k)
    t = log_prox_start(log_v, log_k, p)
    for _ in range(_MAX_NEWTON_STEPS):
        step = log_prox_step(t, log_v, log_k, p)
        t -= step
        if step < 1e-8:
            break
    return exp(t), exp(log_k + (p - 1.0) * t)
