"""The primal-dual hybrid gradient method, as a restarted Halpern iteration (Lu and Yang, 2024).

It takes only products with X. It is slow to converge, but soon tells which weights are in use.
"""

import math

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint

_POWER_STEPS, _SAFETY = 8, 1.15
_REBALANCING = 0.8


def hybrid_gradient(
    problem: LinearProblem, weights: Floats, duals: Floats, balance: float, count: int
) -> tuple[Floats, Floats, float]:
    """So many steps. ``balance`` lengthens the dual step and shortens the primal one.

    Return the point reached, and the balance that suits how far each side has travelled.
    """
    design, loss, penalty = problem.design, problem.loss.slacks, problem.penalty
    assert loss is not None
    # Centred columns take the largest singular value away, which allows longer steps.
    means: Floats = design.rmatvec(loss.cost) / loss.cost.sum() * design.intercept
    means[design.n_features :] = 0.0
    squares = design.gram_diagonal(loss.cost)
    squares = np.maximum(squares - loss.cost.sum() * means**2, 1e-6 * squares)
    squares[squares == 0.0] = squares.max() or 1.0

    def scores_of(weights: Floats) -> Floats:
        return design.matvec(weights) - float(means @ weights)

    def correlations_of(duals: Floats) -> Floats:
        return design.rmatvec(duals) - means * float(duals.sum())

    top = np.random.default_rng(0).normal(size=design.n_rows)
    for _ in range(_POWER_STEPS):
        image = scores_of(correlations_of(loss.cost * top) / squares)
        top = image / (largest := math.sqrt((loss.cost * image) @ image) or 1.0)
    length = 1.0 / math.sqrt(_SAFETY * largest)
    sigma, steps = length * balance, length / (balance * squares)
    shrinkage, row_steps = 1.0 / (1.0 + steps * penalty.l2), sigma * loss.cost
    weights = first_weights = np.append(weights[:-1], weights[-1] + means @ weights)
    first_duals = duals
    for k in range(1, count + 1):
        checkpoint()
        target = shrinkage * (weights + steps * correlations_of(duals))
        moved = penalty.prox(target, shrinkage * steps)
        reflected = 2.0 * moved - weights
        moved_duals = loss.envelope(sigma, duals / row_steps).expand(scores_of(reflected)).duals
        weights = (k * reflected + first_weights) / (k + 1)
        duals = (k * (2.0 * moved_duals - duals) + first_duals) / (k + 1)
    primal = squares @ (moved - first_weights) ** 2
    dual = (moved_duals - first_duals) ** 2 @ (1.0 / loss.cost)
    if primal > 0.0 and dual > 0.0:
        balance = balance ** (1.0 - _REBALANCING) * (dual / primal) ** (_REBALANCING / 2.0)
    moved[-1] -= means @ moved
    return moved, moved_duals, balance
