"""A block of hinges as an interior-point method sees them.

Each is c ξᵖ with a slack ξ ≥ 0 (multiplier ν) and a surplus t = ξ + r ≥ 0 (multiplier α), where
the margin r = sign · (value − end). A *hard* hinge is the bound r ≥ 0, with no slack. Newton's
equations for ξ, t, α and ν are eliminated, which leaves a dual variable and a curvature.
"""

from __future__ import annotations

import numpy as np

from marginfit.problem.losses.slack import marginal
from marginfit.runtime.arrays import Floats
from marginfit.runtime.jit import compiled, loop_helper

# The rows of a point, and of a move.
_SURPLUS, _ALPHA, _SLACK, _NU = range(4)
_SPREAD = 10.0


class Hinges:
    def __init__(self, signs: Floats, cost: Floats, p: float, point: Floats) -> None:
        self.signs, self._cost, self._p, self._point = signs, cost, p, point
        self.move = np.zeros_like(point)
        self._terms = np.empty((7, len(signs)))
        self.n_pairs = point.size // 2

    @classmethod
    def soft(cls, signs: Floats, margins: Floats, cost: Floats, p: float, inset: Floats) -> Hinges:
        """Start with both the slack and the surplus at least ``inset`` above zero."""
        slack = np.maximum(-margins, 0.0) + inset
        surplus, rate = slack + margins, cost * p * slack ** (p - 1.0)
        alpha = rate * slack / (slack + surplus)
        return cls(signs, cost, p, np.array([surplus, alpha, slack, rate - alpha]))

    @classmethod
    def hard(cls, signs: Floats, margins: Floats, product: float) -> Hinges:
        return cls(signs, np.ones_like(margins), 1.0, np.array([margins, product / margins]))

    def move_towards(self, values: Floats, duals: Floats, share: float) -> None:
        """Go this share of the way to a point on the boundary, whose values less their ends and
        whose dual variables are given."""
        margins, alpha = self.signs * values, np.maximum(self.signs * duals, 0.0)
        slack = np.maximum(-margins, 0.0)
        spare = np.maximum(self._cost * self._p * slack ** (self._p - 1.0) - alpha, 0.0)
        there = np.array([slack + margins, alpha, slack, spare])[: len(self._point)]
        self._point += share * (there - self._point)

    @property
    def surplus(self) -> Floats:
        surplus: Floats = self._point[_SURPLUS]
        return surplus

    @property
    def duals(self) -> Floats:
        duals: Floats = self.signs * self._point[_ALPHA]
        return duals

    def complementarity(self, length: float = 0.0) -> float:
        """Σ αt + νξ after a move of this length: the duality gap of a feasible point."""
        return _complementarity(self._point, self.move, length)

    def aim_at(self, target: float) -> None:
        """Aim every product at ``target``. The second-order terms of the last move are allowed
        for, until ``advance`` clears it."""
        self._targets = target - self.move[::2] * self.move[1::2]

    def recentre(self, length: float, target: float) -> None:
        """Also correct the products that would be far from it after a move of this length."""
        moved = self._point + length * self.move
        products, low, high = moved[::2] * moved[1::2], target / _SPREAD, target * _SPREAD
        self._targets += np.maximum(np.clip(products, low, high) - products, -high)

    def linearise(self) -> tuple[Floats, Floats]:
        """The dual variables and curvature of a step to those aims."""
        duals, curvature = np.empty((2, len(self.signs)))
        rows = self.signs, self._cost, self._point, self._terms, duals, curvature
        _linearise(self._p, self._targets, *rows)
        return duals, curvature

    def follow(self, change: Floats) -> float:
        """Work out the move that goes with a change in the values; return its greatest length."""
        return 1.0 / max(_follow(self.signs, change, self._point, self._terms, self.move), 1e-9)

    def advance(self, length: float) -> None:
        self.move *= length
        self._point += self.move
        self.move.fill(0.0)


@compiled
def _complementarity(point: Floats, move: Floats, length: float) -> float:
    total = 0.0
    for pair in range(len(point) // 2):
        a, b, da, db = point[2 * pair], point[2 * pair + 1], move[2 * pair], move[2 * pair + 1]
        for i in range(a.size):
            total += (a[i] + length * da[i]) * (b[i] + length * db[i])
    return total


@loop_helper
def _linearise_pair(targets: Floats, point: Floats, terms: Floats, row: int) -> None:
    """The multiplier after a move d of its variable will be aim − ratio · d."""
    value, multiplier, ratio, aim = point[row], point[row + 1], terms[row], terms[row + 1]
    for i in range(value.size):
        inverse = 1.0 / value[i]
        ratio[i] = multiplier[i] * inverse
        aim[i] = targets[i] * inverse


@compiled
def _linearise(
    p: float,
    targets: Floats,
    signs: Floats,
    cost: Floats,
    point: Floats,
    terms: Floats,
    duals: Floats,
    curvature: Floats,
) -> None:
    for pair in range(len(point) // 2):
        _linearise_pair(targets[pair], point, terms, 2 * pair)
    ratio, aim, slack_ratio, slack_aim = terms[0], terms[1], terms[2], terms[3]
    if len(point) == 2:
        for i in range(signs.size):
            duals[i], curvature[i] = signs[i] * aim[i], ratio[i]
        return
    # The slack's own term joins its multiplier: α = c p ξ^(p−1) − ν.
    slack = point[_SLACK]
    for i in range(signs.size):
        duals[i], curvature[i] = cost[i], 0.0
    if p > 1.0:
        for i in range(signs.size):
            duals[i] = cost[i] * p * marginal(slack[i], p)
            curvature[i] = (p - 1.0) * duals[i] / slack[i]
    for i in range(signs.size):
        coupling, rate = slack_ratio[i] + curvature[i], duals[i] - slack_aim[i]
        inverse = 1.0 / (ratio[i] + coupling)
        duals[i] = signs[i] * (coupling * aim[i] + ratio[i] * rate) * inverse
        curvature[i] = ratio[i] * coupling * inverse
        terms[4, i], terms[5, i] = (aim[i] - rate) * inverse, ratio[i] * inverse
        terms[6, i] = coupling * inverse


@compiled
def _follow(signs: Floats, change: Floats, point: Floats, terms: Floats, move: Floats) -> float:
    """Return the largest share of itself that any variable loses."""
    if len(point) == 2:
        for i in range(signs.size):
            move[_SURPLUS, i] = signs[i] * change[i]
    else:
        for i in range(signs.size):
            move[_SLACK, i] = terms[4, i] - terms[5, i] * signs[i] * change[i]
            move[_SURPLUS, i] = terms[4, i] + terms[6, i] * signs[i] * change[i]
    for pair in range(len(point) // 2):
        row = 2 * pair
        for i in range(signs.size):
            move[row + 1, i] = terms[row + 1, i] - terms[row, i] * move[row, i] - point[row + 1, i]
    worst = 0.0
    for row in range(len(point)):
        for i in range(signs.size):
            if -move[row, i] > worst * point[row, i]:
                worst = -move[row, i] / point[row, i]
    return worst
