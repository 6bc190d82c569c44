"""A primal-dual interior-point method (Mehrotra, 1992) for a power loss with p < 2.

Each step costs more than one of the method of multipliers, but their number hardly depends on
the conditioning. The loss is one block of hinges, or two for a tube; an L1 part is two more, as
|w| = max(w, 0) + max(−w, 0); and ``positive`` is a block of hard ones.
"""

import numpy as np

from marginfit.problem.bounds import Bounds
from marginfit.problem.losses.curvature import RowCurvature
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.penalties.elastic_net import Penalty
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.interior_point.hinges import Hinges
from marginfit.solvers.linear.steps.model import Model, Stepper
from marginfit.solvers.watchdog import Watchdog

_TO_BOUNDARY = 0.99
_PATIENCE = 20


class InteriorPoint:
    def __init__(self, bounds: Bounds, stepper: Stepper, budget: Budget) -> None:
        self._referee, self._stepper, self._effort = bounds, stepper, budget
        self._problem = problem = bounds.problem
        loss, penalty, design = problem.loss, problem.penalty, problem.design
        assert isinstance(loss, PowerLoss)
        room = loss.typical_slack
        product = float(loss.cost.mean()) * room**loss.p
        bounded = np.flatnonzero(penalty.positive)
        self._weights = problem.zero_weights()
        self._weights[bounded] = room * np.sqrt(design.n_rows / design.positive_squares[bounded])
        self._weights /= max(len(bounded), 1)
        self._scores = design.matvec(self._weights)
        self._on_rows = [
            Hinges.soft(signs, signs * (self._scores - ends), loss.cost, loss.p, np.array(room))
            for signs, ends in loss.sides()
        ]
        self._on_columns: list[tuple[Indices, Hinges]] = []
        if len(bounded):
            self._on_columns.append((bounded, Hinges.hard(self._weights[bounded], product)))
        if len(kinked := np.flatnonzero((penalty.l1 > 0.0) & ~penalty.positive)):
            l1, ones = penalty.l1[kinked], np.ones(len(kinked))
            for signs in (ones, -ones):
                self._on_columns.append((kinked, Hinges.soft(signs, 0 * l1, l1, 1.0, product / l1)))
        self._blocks = [*self._on_rows, *(block for _, block in self._on_columns)]

    def run(self) -> None:
        bounds, watchdog = self._referee, Watchdog(_PATIENCE)
        n_pairs = sum(block.n_pairs for block in self._blocks)
        gap = self._complementarity(0.0)
        while self._effort.allows_step():
            if (probe := self._direction(0.0)) is None:
                break
            centring = np.divide(self._complementarity(min(probe[2], 1.0)), gap) ** 3
            if (found := self._direction(centring * gap / n_pairs)) is None:
                break
            direction, change, longest = found
            length = min(1.0, _TO_BOUNDARY * longest)
            self._weights = self._weights + length * direction
            self._scores += length * change
            for block in self._blocks:
                block.advance(length)
            gap = self._complementarity(0.0)
            objective = self._problem.objective(self._weights, self._scores)
            if not (0.0 < gap < np.inf and objective > 0.0):
                break
            self._effort.show(gap / objective)
            if gap <= 3.0 * max(bounds.tol, 1e-9) * objective:
                self._offer(objective)
                if bounds.converged:
                    return
                watchdog.note(certified=1.0 - np.divide(bounds.dual, bounds.primal))
            watchdog.note(gap=max(gap, 1e-13 * objective))
            if watchdog.has_stalled(hopeless=gap <= 1e-13 * objective):
                break
        self._offer(self._problem.objective(self._weights, self._scores))

    def _complementarity(self, length: float) -> float:
        return sum(block.complementarity(length) for block in self._blocks)

    def _direction(self, target: float) -> tuple[Floats, Floats, float] | None:
        """Newton's step in the weights and the scores, and the greatest length that it allows."""
        design, penalty = self._problem.design, self._problem.penalty
        (duals, curvature), *other_side = (block.linearise(target) for block in self._on_rows)
        for more_pull, more_curvature in other_side:
            duals, curvature = duals + more_pull, curvature + more_curvature
        descent = design.rmatvec(duals) - penalty.l2 * self._weights - penalty.l1 * penalty.positive
        ridge = penalty.l2.copy()
        for columns, block in self._on_columns:
            column_pull, column_curvature = block.linearise(target)
            descent[columns] += column_pull
            ridge[columns] += column_curvature
        zero = np.zeros_like(ridge)
        smooth = Penalty(zero, ridge, zero > 0.0)
        damping = 1e-20 * float(curvature.mean())
        model = Model(design, smooth, zero, descent, RowCurvature(curvature), damping, 1e-4)
        if (step := self._stepper.step(model)) is None or not np.isfinite(step.direction).all():
            return None
        lengths = [block.follow(step.change) for block in self._on_rows]
        lengths += [block.follow(step.direction[columns]) for columns, block in self._on_columns]
        return step.direction, step.change, min(lengths)

    def _offer(self, objective: float) -> None:
        """Interior weights are never exactly zero. Those that are bound for zero are put there."""
        penalty, weights = self._problem.penalty, self._weights.copy()
        held = np.zeros_like(weights)
        for columns, block in self._on_columns:
            held[columns] += block.duals
        # Each weight's distance from zero and its multiplier's from its bound have a product that
        # tends to 0. In units of the objective, the smaller of the two is the one that vanishes.
        norms = np.sqrt(self._problem.design.positive_squares)
        duals = np.sum([block.duals for block in self._on_rows], axis=0)
        force = np.where(penalty.l1 > 0.0, penalty.l1, norms * np.linalg.norm(duals))
        spare = np.where(penalty.positive, held, penalty.l1 - np.abs(held))
        weights[np.abs(weights) * force < objective * spare / force] = 0.0
        self._referee.offer_primal(weights)
        self._referee.offer_dual(duals, weights)
