"""A primal-dual interior point (Mehrotra, 1992), and its Newton steps.

The loss is one block of hinges, or two for a tube; an L1 part is two more, as
|w| = max(w, 0) + max(−w, 0); and each side of the bounds is a block of hard ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers import tuning
from marginfit.solvers.linear.direct.cholesky import CholeskyStep
from marginfit.solvers.linear.direct.woodbury import WoodburyStep
from marginfit.solvers.linear.hessian import Hessian
from marginfit.solvers.linear.interior_point.hinges import Hinges
from marginfit.solvers.linear.model import Model, Step, StepRule

_TO_BOUNDARY = 0.99


class _OnColumns(NamedTuple):
    columns: Indices
    hinges: Hinges
    ends: Floats | None  # of hard hinges


class Iterate:
    def __init__(self, problem: LinearProblem, correctors: int = 0) -> None:
        """Gondzio's (1996) ``correctors`` lengthen a step, and pay where a factor is dear."""
        self._correctors = correctors
        self._model: Model | None = None
        self._problem, design, loss = problem, problem.design, problem.loss.slacks
        assert loss is not None
        assert problem.penalty.groups is not None
        is_wide = design.n_columns > min(max(3 * design.n_rows, 500), tuning.MAX_FACTOR_SIDE)
        self._rule: StepRule = (
            WoodburyStep(keeps_duals=True) if is_wide else CholeskyStep(Hessian(problem.rows))
        )
        self._l1, bounds, _ = problem.penalty.groups
        lower, upper = (
            np.full((2, len(self._l1)), [[-np.inf], [np.inf]]) if bounds is None else bounds
        )
        slack = loss.typical_slack
        product = float(loss.cost.mean()) * slack**loss.p
        n_bounded = max(int(np.count_nonzero(np.isfinite(lower) | np.isfinite(upper))), 1)
        inset = slack * np.sqrt(design.n_rows / design.positive_squares) / n_bounded
        inset = np.minimum(inset, (upper - lower) / 2.0)
        self.weights = weights = np.clip(0.0, lower + inset, upper - inset)
        self._scores = design.matvec(weights)
        self._on_rows = [
            Hinges.soft(signs, signs * (self._scores - ends), cost, loss.p, np.array(slack))
            for signs, ends, cost in loss.hinges()
        ]
        self._on_columns: list[_OnColumns] = []
        # A weight that cannot change its sign has a linear L1 term.
        self._l1_slope = self._l1 * (1.0 * (lower >= 0.0) - (upper <= 0.0))
        kinked = np.flatnonzero((self._l1 > 0.0) & (self._l1_slope == 0.0))
        for sign, ends in ((1.0, lower), (-1.0, upper)):
            if len(bounded := np.flatnonzero(np.isfinite(ends))):
                signs, margins = np.full(len(bounded), sign), sign * (weights - ends)[bounded]
                hard = Hinges.hard(signs, margins, product)
                self._on_columns.append(_OnColumns(bounded, hard, ends[bounded]))
            if len(kinked):
                l1, signs = self._l1[kinked], np.full(len(kinked), sign)
                soft = Hinges.soft(signs, sign * weights[kinked], l1, 1.0, product / l1)
                self._on_columns.append(_OnColumns(kinked, soft, None))
        self._kinked = kinked
        self._blocks = [*self._on_rows, *(each.hinges for each in self._on_columns)]

    def move_towards(self, weights: Floats, duals: Floats, share: float) -> None:
        """A warm start, from most of the way to a near solution (Skajaa et al., 2013)."""
        design, loss = self._problem.design, self._problem.loss.slacks
        assert loss is not None
        scores = design.matvec(weights)
        descent = design.rmatvec(duals) - self._problem.penalty.l2 * weights
        for block, (_, ends, _) in zip(self._on_rows, loss.hinges(), strict=True):
            block.move_towards(scores - ends, duals, share)
        for columns, hinges, bound in self._on_columns:
            if bound is None:  # the two hinges of |w| share its slope
                l1 = hinges.signs * self._l1[columns]
                own = (l1 - np.clip(descent[columns], -abs(l1), abs(l1))) / 2.0
                hinges.move_towards(weights[columns], own, share)
            else:
                hinges.move_towards(weights[columns] - bound, 0.0 * bound, share)
        self.weights += share * (weights - self.weights)
        self._scores += share * (scores - self._scores)

    def objective(self) -> float:
        return self._problem.objective(self.weights, self._scores)

    def complementarity(self, length: float = 0.0) -> float:
        return sum(block.complementarity(length) for block in self._blocks)

    def relative_gap(self) -> float:
        return float(np.divide(self.complementarity(), self.objective()))

    def duals(self) -> Floats:
        return np.asarray(np.sum([block.duals for block in self._on_rows], axis=0))

    def predict_and_correct(self) -> bool:
        """Take one step, if its equations can be solved."""
        gap, n_pairs = self.complementarity(), sum(block.n_pairs for block in self._blocks)
        for block in self._blocks:
            block.aim_at(0.0)
        if (predictor := self._newton_step()) is None:
            return False
        target = np.divide(self.complementarity(min(predictor[1], 1.0)), gap) ** 3 * gap / n_pairs
        for block in self._blocks:
            block.aim_at(target)
        if (corrector := self._newton_step()) is None:
            return False
        step, longest = self._lengthened(*corrector, target)
        length = min(1.0, _TO_BOUNDARY * longest)
        self.weights = self.weights + length * step.direction
        self._scores += length * step.change
        for block in self._blocks:
            block.advance(length)
        return True

    def rounded(self) -> Floats:
        """Interior weights never reach zero or a bound. Those that tend to one are put there.

        A weight's distance and its multiplier's have a product that tends to 0. In units of the
        objective, the smaller of the two is the one that vanishes.
        """
        weights, l1, objective = self.weights.copy(), self._l1, self.objective()
        norms = np.sqrt(self._problem.design.positive_squares)
        unit = np.where(l1 > 0.0, l1, norms * np.linalg.norm(self.duals()))
        soft = [each.hinges.duals for each in self._on_columns if each.ends is None]
        kinked, spare = self._kinked, l1[self._kinked] - np.abs(np.sum(soft, axis=0))
        share = objective / max(min(len(kinked), len(self._scores)), 1)  # of one weight in use
        vanishing = kinked[np.abs(weights[kinked]) * unit[kinked] ** 2 < share * spare]
        if self._model and self._correctors:
            weights += self._compensation(weights, vanishing)
        weights[vanishing] = 0.0
        for columns, hinges, ends in self._on_columns:
            if ends is not None:
                is_tight = hinges.surplus * unit[columns] ** 2 < objective * np.abs(hinges.duals)
                weights[columns[is_tight]] = ends[is_tight]
        return np.asarray(weights)

    def _compensation(self, weights: Floats, vanishing: Indices) -> Floats | float:
        """A step that takes these weights nearly to zero, and leaves the scores on their kinks."""
        assert self._model is not None
        descent = np.zeros_like(weights)
        descent[vanishing] = -(self._model.l2 * weights)[vanishing]
        step = self._rule.step(replace(self._model, correlations=descent))
        return step.direction if step and np.isfinite(step.direction).all() else 0.0

    def _lengthened(self, step: Step, longest: float, target: float) -> tuple[Step, float]:
        for _ in range(self._correctors if longest < _TO_BOUNDARY else 0):
            moves = [block.move.copy() for block in self._blocks]
            for block in self._blocks:
                block.recentre(min(1.0, 1.3 * longest + 0.2), target)
            if (trial := self._newton_step()) is None or trial[1] <= longest:
                for block, move in zip(self._blocks, moves, strict=True):
                    block.move = move
                break
            step, longest = trial
        return step, longest

    def _newton_step(self) -> tuple[Step, float] | None:
        """The step in the weights and the scores, and the greatest length that it allows."""
        design, penalty = self._problem.design, self._problem.penalty
        (duals, curvature), *other_side = (block.linearise() for block in self._on_rows)
        for more_duals, more_curvature in other_side:
            duals, curvature = duals + more_duals, curvature + more_curvature
        descent = design.rmatvec(duals) - penalty.l2 * self.weights - self._l1_slope
        ridge = penalty.l2.copy()
        for columns, hinges, _ in self._on_columns:
            column_duals, column_curvature = hinges.linearise()
            descent[columns] += column_duals
            ridge[columns] += column_curvature
        damping, rows = 1e-20 * float(curvature.mean()), DiagonalCurvature(curvature)
        model = Model(
            self._problem.rows, penalty, ridge, np.zeros_like(ridge), descent, rows, damping, 1e-4
        )
        self._model = model
        if (step := self._rule.step(model)) is None or not np.isfinite(step.direction).all():
            return None
        lengths = [block.follow(step.change) for block in self._on_rows]
        lengths += [each.hinges.follow(step.direction[each.columns]) for each in self._on_columns]
        return step, min(lengths)
