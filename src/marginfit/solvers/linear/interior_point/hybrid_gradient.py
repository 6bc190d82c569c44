"""The primal-dual hybrid gradient method, restarted and with Halpern's anchor (Lu and Yang, 2024).

It takes only products with X. It is slow to converge, but soon tells which columns matter.
"""

import math

import numpy as np

from marginfit.matrix.columns import matrix_of_columns
from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint

_POWER_STEPS, _SAFETY = 5, 1.1
_REBALANCING = 0.8


class HybridGradient:
    def __init__(self, problem: LinearProblem, weights: Floats, duals: Floats) -> None:
        assert problem.loss.slacks is not None
        self._problem, self._loss = problem, problem.loss.slacks
        self.weights, self.duals = weights, self._loss.clip(duals)
        design, cost = problem.design, self._loss.cost
        # Centred columns take the largest singular value away, which allows longer steps.
        self._means = design.rmatvec(cost) / cost.sum() * design.intercept
        self._means[design.n_features :] = 0.0
        squares = design.gram_diagonal(cost)
        self.squares = np.maximum(squares - cost.sum() * self._means**2, 1e-6 * squares + 1e-300)
        self._balance = 1.0 / self._loss.typical_slack ** (2.0 - self._loss.p)
        self._top = np.random.default_rng(0).normal(size=design.n_rows)

    def run(self, columns: Indices, count: int) -> None:
        """So many steps in some columns, which hold all that are in use."""
        loss, penalty = self._loss, self._problem.penalty.take(columns)
        design, means = self._take(columns), self._means[columns]

        def scores_of(weights: Floats) -> Floats:
            return design.matvec(weights) - means @ weights

        def correlations_of(duals: Floats) -> Floats:
            return design.rmatvec(duals) - means * duals.sum()

        squares, top = self.squares[columns], self._top
        for _ in range(_POWER_STEPS):
            image = scores_of(correlations_of(loss.cost * top) / squares)
            top = image / (largest := math.sqrt((loss.cost * image) @ image))
        self._top, length = top, 1.0 / math.sqrt(_SAFETY * largest)
        sigma, steps = length * self._balance, length / (self._balance * squares)
        shrinkage, row_steps = 1.0 / (1.0 + steps * penalty.l2), sigma * loss.cost
        first_weights, first_duals = self.weights[columns], self.duals
        first_weights[-1] += means @ first_weights
        weights, duals = first_weights, first_duals
        for k in range(1, count + 1):
            checkpoint()
            target = shrinkage * (weights + steps * correlations_of(duals))
            moved = penalty.prox(target, shrinkage * steps)
            reflected = 2.0 * moved - weights
            moved_duals = loss.envelope(sigma, duals / row_steps).expand(scores_of(reflected)).duals
            weights = (k * reflected + first_weights) / (k + 1)
            duals = (k * (2.0 * moved_duals - duals) + first_duals) / (k + 1)
        # The two steps are balanced by how far each side has travelled.
        primal = squares @ (moved - first_weights) ** 2
        dual = (moved_duals - first_duals) ** 2 @ (1.0 / loss.cost)
        if primal > 0.0 and dual > 0.0:
            self._balance = self._balance ** (1.0 - _REBALANCING) * (dual / primal) ** (
                _REBALANCING / 2
            )
        moved[-1] -= means @ moved
        self.weights, self.duals = np.zeros_like(self.weights), moved_duals
        self.weights[columns] = moved

    def _take(self, columns: Indices) -> Design:
        """Stored by columns, so that no weight of zero is read."""
        design = self._problem.design
        features = columns[: len(columns) - design.intercept]
        segments = design.local.scaled_columns(features, np.ones(design.n_rows))
        return Design(matrix_of_columns([segments], design.n_rows), design.intercept)
