"""An inexact minimiser of a model with an L1 part, by coordinate descent on the columns.

It needs no Hessian, so it serves working sets too large for one. The order is shuffled at each
sweep: on columns that all correlate, as common words do, a fixed order is far slower.
"""

import math
from typing import NamedTuple

import numpy as np

from marginfit.matrix.base import Segments
from marginfit.matrix.columns import matrix_of_columns
from marginfit.matrix.design import Design
from marginfit.matrix.segments import add_segment, dot_segment
from marginfit.problem.losses.curvature import Curvature
from marginfit.problem.penalties.norms import Groups
from marginfit.runtime.arrays import EPSILON, Array, Floats, Indices
from marginfit.runtime.jit import compiled, helper
from marginfit.runtime.threads import checkpoint, cores, in_parts, stripe_of
from marginfit.solvers.linear.model import Model, Step
from marginfit.solvers.linear.working_sets.active_set import ActiveSet

_SWEEPS_PER_FULL_SWEEP = 4
_VISIT_OVERHEAD = 16  # in entries
# A column is unsettled if it gains this many times the mean for each of its entries.
_UNSETTLED_GAIN = 3.0
# Work on such columns may take this share of a sweep.
_EXTRA_WORK, _MAX_EXTRA_VISITS = 0.3, 30
_SWEEPS_PER_BLOCK, _LARGEST_BLOCK = 16, 300
# A class visits the columns that are within this share of entering it.
_NEAR = 0.6
# Threads share a sparse sweep in rounds. Each reads so many entries a round for each row of X, and
# there are at least so many rounds for each thread (L1 fits on 20 Newsgroups).
_ROUND_WORK_PER_ROW, _ROUNDS_PER_THREAD, _MOST_THREADS, _LEAST_ROUND_WORK = 3, 4, 4, 20_000
# A shared sweep is undone if the model falls by less than this share of what its moves promise.
_LEAST_FALL = 0.5


class _Coordinates(NamedTuple):
    """The terms of the model in the weights of one score."""

    weights: Floats
    descent: Floats
    ridge: Floats
    l1: Floats
    bounds: Floats | None

    def take(self, chosen: Indices) -> "_Coordinates":
        weights, descent, ridge, l1, bounds = self
        bounds = None if bounds is None else bounds.take(chosen, axis=1)
        return _Coordinates(weights[chosen], descent[chosen], ridge[chosen], l1[chosen], bounds)


class _Sweeps:
    """For one score. A shift of all rows follows each move, which centres the columns.

    ``step`` ends with that shift, which is the intercept's step if there is one.
    """

    def __init__(
        self, design: Design, columns: Indices, terms: _Coordinates, curvature: Floats,
        *, may_shift: bool,
    ) -> None:  # fmt: skip
        self._count, self.roots = len(columns) - design.intercept, np.sqrt(curvature)
        self._segments = design.matrix.scaled_columns(columns[: self._count], self.roots)
        self._terms, self._shift_descent = terms, terms.descent[self._count :].sum()
        total = curvature.sum() + terms.ridge[self._count :].sum()
        self._shift_diagonal = total if may_shift and total > 0.0 else np.inf
        self._means, self._diagonal = np.zeros(len(columns)), terms.ridge.copy()
        _measure(*self._segments, self.roots, self._shift_diagonal, self._means, self._diagonal)
        self.step = np.zeros(self._count + 1)
        self.start_from(np.zeros(design.n_rows))
        self._lengths = np.diff(self._segments.starts) + _VISIT_OVERHEAD
        self._gains, self._work = np.zeros(self._count), 0.0
        self._may_share = self._segments.positions is not None

    def start_from(self, image: Floats) -> None:
        """``image`` is √D times the change of the scores, without the shift."""
        self.image = image
        self.step[-1] = (self._shift_descent - self.roots @ image) / self._shift_diagonal

    def sweep(self, done: int, shuffler: np.random.Generator) -> tuple[float, float]:
        """The gain, and the largest violation met, in the sweep after so many."""
        if done:
            self._revisit(done, shuffler)
        if done % _SWEEPS_PER_FULL_SWEEP == 0:
            order = np.arange(self._count)
        else:
            order = (self._terms.weights[: self._count] + self.step[:-1]).nonzero()[0]
        self._gains, self._work = np.zeros(self._count), float(self._lengths[order].sum())
        order = shuffler.permutation(order)
        if (violation := self._visit_on_threads(order)) is None:
            violation = self._visit(order)
        return float(self._gains.sum()), violation

    def _revisit(self, done: int, shuffler: np.random.Generator) -> None:
        """Short columns that still move, such as near duplicates, get many cheap extra visits."""
        gains, lengths, allowed = self._gains, self._lengths, _EXTRA_WORK * self._work
        if done % _SWEEPS_PER_BLOCK == 0:
            slowest = np.argsort(-gains / lengths)[:_LARGEST_BLOCK]
            if len(slowest := slowest[np.cumsum(lengths[slowest]) <= allowed]) > 1:
                self._solve_block(np.sort(slowest))
        unsettled = (gains * self._work > _UNSETTLED_GAIN * gains.sum() * lengths).nonzero()[0]
        visits = min(int(allowed / max(lengths[unsettled].sum(), 1)), _MAX_EXTRA_VISITS)
        self._visit(np.tile(shuffler.permutation(unsettled), visits))

    def _visit(self, order: Indices) -> float:
        centring = self._diagonal, self._means, self._shift_diagonal
        state = self._gains, self.step, self.image
        return _sweep(self._segments, *self._terms, *centring, order, *state)

    def _visit_on_threads(self, order: Indices) -> float | None:
        """Each thread moves its own columns, and sees the others' moves only after each round.

        Meanwhile it takes them to be like its own, as in CoCoA+ (Ma et al., 2015), but less
        cautiously. None means that nothing has changed.
        """
        shares = self._work / max(_ROUND_WORK_PER_ROW * len(self.image), _LEAST_ROUND_WORK)
        parts = min(cores(), _MOST_THREADS, int(math.sqrt(shares / _ROUNDS_PER_THREAD)))
        if parts < 2 or not self._may_share:
            return None
        rounds = min(int(shares / parts), 2 * _ROUNDS_PER_THREAD * parts)
        work = np.append(0, self._lengths[order].cumsum())
        edges = work.searchsorted(np.linspace(0, work[-1], rounds * parts + 1))
        image, boost = np.append(self.image, self.step[-1]), (1.0 + parts) / 2.0
        given = self._segments, *self._terms, self._diagonal, self._means, self._shift_diagonal
        copies, found = np.empty((parts, len(image))), np.empty(len(order))
        for first in range(0, rounds * parts, parts):
            state = self.step, image, copies, found
            _sweep_apart(parts, *given, boost, order, edges[first:], *state)
            _join(parts, copies, boost, image)
        moves = found - self.step[order]
        gains = self._diagonal[order] * moves * moves
        if not self._fall(order, moves, image) >= _LEAST_FALL * gains.sum() / 2.0:
            self._may_share = False
            return None
        self.image[:], self.step[-1] = image[:-1], image[-1]
        self.step[order], self._gains[order], l1 = found, gains, self._terms.l1[order]
        return float((self._diagonal[order] * np.abs(moves) / np.where(l1, l1, np.inf)).max())

    def _fall(self, columns: Indices, moves: Floats, image: Floats) -> float:
        """Of the model, after moves that give this image, which ends with the shift."""
        weights, descent, ridge, l1, _ = self._terms.take(columns)
        step = self.step[columns]
        fall = moves @ (descent - ridge * (step + moves / 2.0))
        fall -= l1 @ (np.abs(weights + step + moves) - np.abs(weights + step))
        fall -= (image[:-1] - self.image) @ (image[:-1] + self.image) / 2.0
        if self._shift_diagonal < np.inf:
            fall += self._shift_diagonal * (image[-1] ** 2 - self.step[-1] ** 2) / 2.0
        return float(fall)

    def _solve_block(self, block: Indices) -> None:
        """Minimise exactly over a few columns on which sweeps crawl."""
        part = matrix_of_columns([self._segments.take(block)], len(self.image))
        weights, descent, ridge, l1, bounds = self._terms.take(block)
        means, step = self._means[block], self.step[block]
        hessian = part.gram(np.ones(len(self.image)), ones=False, rough=False)
        hessian -= np.outer(means, means / self._shift_diagonal)
        descent -= ridge * step + means * self.step[-1] + part.rmatvec(self.image)
        move = ActiveSet(hessian, ridge, bounds).minimise(descent, weights + step, l1)
        if move is not None:
            self.step[block] = np.where(move == -(weights + step), -weights, step + move)
            self.step[-1] -= move @ means / self._shift_diagonal
            self.image += part.matvec(move)


class _SoftmaxSweeps:
    """One class after another, each on its own columns, with the exact coupling between them.

    A row's curvature in one class is cq(1 − q), about the mean of its other scores.
    """

    def __init__(self, model: Model, columns: Indices, terms: _Coordinates) -> None:
        assert model.curvature.as_covariance is not None
        cost, shares = model.curvature.as_covariance
        design, self._shares = model.design, shares.T.copy()
        ratios = Groups(terms.l1, terms.bounds).ratios(terms.weights, terms.descent, 1.0)
        self.entries, self.classes = [], []
        for k, own in enumerate(self._shares):
            places = np.flatnonzero(ratios[k :: len(self._shares)] > _NEAR)
            self.entries.append(entries := len(self._shares) * places + k)
            given = design, columns[places], terms.take(entries), cost * own * (1.0 - own)
            self.classes.append(_Sweeps(*given, may_shift=design.intercept))
            self.classes[-1].step[-1] = 0.0
        self._changes, self._mean = np.zeros(self._shares.shape), np.zeros(design.n_rows)

    def sweep(self, done: int, shuffler: np.random.Generator) -> tuple[float, float]:
        found = []
        for k in shuffler.permutation(len(self.classes)):
            own, shares, change = self.classes[k], self._shares[k], self._changes[k]
            _image_in_class(own.roots, shares, change, self._mean, own.step[-1], own.image)
            before, shift = own.image.copy(), own.step[-1]
            own.start_from(own.image)
            found.append(own.sweep(done, shuffler))
            moves = own.image, before, own.step[-1] - shift
            _add_moves(own.roots, shares, *moves, change, self._mean)
        gains, violations = zip(*found, strict=True)
        return sum(gains), max(violations)


def minimise_by_coordinates(model: Model, columns: Indices, max_sweeps: int) -> tuple[Step, int]:
    """The step in the columns listed, which include any intercept's; and the sweeps taken."""
    design, curvature, groups = model.design, model.curvature, model.penalty.take(columns).groups
    assert groups is not None
    weights, descent = model.weights[columns].ravel(), model.descent()[columns].ravel()
    terms = _Coordinates(weights, descent, model.ridge()[columns].ravel(), groups.l1, groups.bounds)
    sweeps: _Sweeps | _SoftmaxSweeps
    if curvature.as_covariance is None:
        may_shift = design.intercept or _ignores_shift(curvature)
        sweeps = _Sweeps(design, columns, terms, curvature.diagonal, may_shift=may_shift)
        parts = [(np.arange(len(columns)), sweeps)]
    else:
        sweeps = _SoftmaxSweeps(model, columns, terms)
        parts = list(zip(sweeps.entries, sweeps.classes, strict=True))
    shuffler = np.random.default_rng(0)
    for done in range(max_sweeps):
        checkpoint()
        gain, violation = sweeps.sweep(done, shuffler)
        if done == 0:
            goal = model.accuracy**2 * gain
        if not gain > goal:
            break
    step, direction = np.zeros(len(weights)), np.zeros(model.weights.shape)
    for entries, part in parts:
        step[entries] = part.step[: len(entries)]
    direction[columns] = step.reshape(len(columns), *direction.shape[1:])
    leftover = violation * float(groups.l1 @ np.abs(weights))
    return Step(direction[columns], design.matvec(direction), leftover), done + 1


def _ignores_shift(curvature: Curvature) -> bool:
    """If so, its diagonal bound holds about any origin, and is tightest about the mean."""
    if curvature.is_diagonal:
        return False
    image = curvature.apply(np.ones(len(curvature.diagonal)))
    return bool(np.abs(image).sum() <= math.sqrt(EPSILON) * curvature.diagonal.sum())


@helper
def _coordinate_step(
    weight: float, step: float, descent: float, curvature: float,
    l1: float, bounds: Floats | None, j: int,
) -> float:  # fmt: skip
    """The best step for weight j. It is exactly −weight where that is to become zero."""
    target = (weight + step) * curvature + descent
    is_cut = abs(target) <= l1 and l1 > 0.0
    new = -weight if is_cut else step + (descent - math.copysign(l1, target)) / curvature
    if bounds is None:
        return new
    return float(min(max(new, bounds[0, j] - weight), bounds[1, j] - weight))


@compiled
def _measure(
    values: Floats,
    positions: Array | None,
    starts: Indices,
    roots: Floats,
    shift_diagonal: float,
    means: Floats,
    diagonal: Floats,
) -> None:
    for j in range(starts.size - 1):
        square = 0.0
        for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            square += values[k] * values[k]
        if shift_diagonal < np.inf:
            means[j] = dot_segment(values, positions, starts[j], starts[j + 1], roots)
        diagonal[j] += max(square - means[j] * means[j] / shift_diagonal, 1e-13 * square)


@compiled
def _sweep(
    segments: Segments,
    weights: Floats,
    descent: Floats,
    ridge: Floats,
    l1: Floats,
    bounds: Floats | None,
    diagonal: Floats,
    means: Floats,
    shift_diagonal: float,
    order: Indices,
    gains: Floats,
    step: Floats,
    image: Floats,
) -> float:
    """Keep ``image`` = √D·X·step. Return the largest curvature · |move| / l1."""
    values, positions, starts = segments
    violation = 0.0
    for j in order:
        coupling = dot_segment(values, positions, starts[j], starts[j + 1], image)
        left = descent[j] - ridge[j] * step[j] - coupling - means[j] * step[-1]
        new = _coordinate_step(weights[j], step[j], left, diagonal[j], l1[j], bounds, j)
        move = new - step[j]
        if move != 0.0:
            add_segment(values, positions, starts[j], starts[j + 1], move, image)
            step[j] = new
            step[-1] -= move * means[j] / shift_diagonal
            gains[j] = diagonal[j] * move * move
            violation = max(violation, diagonal[j] * abs(move) / l1[j] if l1[j] > 0.0 else 0.0)
    return violation


@in_parts
def _sweep_apart(
    part: int, parts: int, segments: Segments,
    weights: Floats, descent: Floats, ridge: Floats, l1: Floats, bounds: Floats | None,
    diagonal: Floats, means: Floats, shift_diagonal: float, boost: float,
    order: Indices, edges: Indices, step: Floats, image: Floats, copies: Floats, found: Floats,
) -> None:  # fmt: skip
    """On a copy of the image and the shift, in which each move counts ``boost`` times."""
    (values, positions, starts), own, shift = segments, copies[part], image[-1]
    for i in range(image.size):
        own[i] = image[i]
    for t in range(edges[part], edges[part + 1]):
        j = order[t]
        coupling = dot_segment(values, positions, starts[j], starts[j + 1], own)
        left = descent[j] - ridge[j] * step[j] - coupling - means[j] * shift
        found[t] = _coordinate_step(weights[j], step[j], left, diagonal[j], l1[j], bounds, j)
        move = boost * (found[t] - step[j])
        if move != 0.0:
            add_segment(values, positions, starts[j], starts[j + 1], move, own)
            shift -= move * means[j] / shift_diagonal
    own[-1] = shift


@in_parts
def _join(part: int, parts: int, copies: Floats, boost: float, image: Floats) -> None:
    (start, stop), first = stripe_of(image.size, part, parts), copies[0]
    for i in range(start, stop):
        first[i] -= image[i]
    for other in range(1, parts):
        for i in range(start, stop):
            first[i] += copies[other, i] - image[i]
    for i in range(start, stop):
        image[i] += first[i] * (1.0 / boost)


@compiled
def _image_in_class(
    roots: Floats, shares: Floats, change: Floats, mean: Floats, shift: float, image: Floats
) -> None:
    for i in range(image.size):
        image[i] = roots[i] * ((change[i] - mean[i]) / max(1.0 - shares[i], EPSILON) - shift)


@compiled
def _add_moves(
    roots: Floats, shares: Floats, image: Floats, before: Floats, shift: float,
    change: Floats, mean: Floats,
) -> None:  # fmt: skip
    for i in range(image.size):
        move = (image[i] - before[i]) / max(roots[i], 1e-300) + shift
        change[i] += move
        mean[i] += shares[i] * move
