"""The Hessian of a sample of rows, as in Falkon (Rudi, Carratino and Rosasco, 2017).

It is in the weights of the centred features (K_xz − centre)·W, followed by their intercept. The
blocks see only coefficients, so no landmarks × landmarks matrix travels to them or from them.
Rows are drawn by their leverage, which a few random directions estimate.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg.blas import dtrsv

from marginfit.matrix.rows import PerRow
from marginfit.matrix.triangular import times_upper
from marginfit.problem.block import Block
from marginfit.problem.landmarks.landmarks import Landmarks
from marginfit.problem.landmarks.matrix import LandmarkMatrix, Source, matrix_of, stack
from marginfit.problem.landmarks.sampling import draw, total_and_count
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint, sum_of_stripes
from marginfit.solvers.linear.direct.cholesky import factorise, solve_with
from marginfit.solvers.linear.model import Model

# A sample costs about so many products with the Hessian, within these numbers of rows a landmark.
_PRODUCTS_PER_SAMPLE, _FEWEST_ROWS, _MOST_ROWS = 4.0, 4.0, 40.0
# All rows are far better than most of them, and are taken up to so many times that number.
_WORTH_ALL_ROWS = 1.5
# It is kept until those products have cost so many times as much. That grows with each new one.
_FIRST_REUSE, _REUSE_GROWTH, _MOST_REUSE = 0.7, 1.6, 2.5
# In the multiply-adds of a kernel value: a sampled row, the factor and the solves of one product.
_ROW_WORK, _FACTOR_WORK, _SOLVE_WORK = 3.0, 2.0, 250.0
_DIRECTIONS, _LEAST_LEVERAGE = 3, 0.1
# With no leverages yet, each landmark counts as this share of a sampled row.
_LANDMARK_SHARE = 0.2
# Times the total curvature, the most error in the features and in their sums that float32 may add.
_MOST_NOISE, _MOST_SUM_ERROR = 2.0, 10.0
_ROWS_AT_ONCE = 2048


class Preconditioner:
    """Vectors "on features" are in its coordinates. ``is_rough`` says whether float32 will do."""

    def __init__(self, landmarks: Landmarks) -> None:
        self.landmarks, self._random = landmarks, np.random.default_rng(0)
        self._factor: Floats | None = None
        self.centre, self.allows_float32 = landmarks.gram.mean(axis=0), True
        self.restart()

    def restart(self) -> None:
        """For other rows. The factor is kept until the next one, to find their leverages."""
        self._leverages: PerRow | None = None
        self._work_left, self._reuse = 0.0, _FIRST_REUSE

    def update(self, model: Model) -> None:
        """Each step begins with this call."""
        landmarks, width = self.landmarks, len(self.landmarks)
        curvature = model.rows.keep(Block.field, model.curvature, "diagonal")
        total, n_curved = model.rows.sum(total_and_count, curvature)
        self.damping = model.damping * model.design.n_rows
        self._total = total + self.damping
        row_work, solve_work = 2.0 * landmarks.work * width, _SOLVE_WORK * width**2
        self._product_work = n_curved * row_work + solve_work
        self.products_per_pass = (model.design.n_rows * row_work + solve_work) / self._product_work
        self.is_rough = (
            self.allows_float32
            and total * landmarks.float32_noise < _MOST_NOISE
            and total * landmarks.gram.diagonal().max() * 2.0**-24 < _MOST_SUM_ERROR
        )
        if self._work_left <= 0.0:
            self._build(model, curvature, total, n_curved)

    def count_product(self) -> None:
        self._work_left -= self._product_work

    @property
    def is_stale(self) -> bool:
        """Whether its products have cost twice the work after which it was to be made again."""
        return self._work_left < -self._work_allowed

    def on_features(self, correlations: Floats) -> Floats:
        centred = correlations[:-1] - correlations[-1] * self.centre
        return np.append(self.landmarks.whitened(centred), correlations[-1])

    def as_weights(self, on_features: Floats) -> Floats:
        coefficients = self.landmarks.coefficients(on_features[:-1])
        return np.append(coefficients, on_features[-1] - self.centre @ coefficients)

    def apply(self, residual: Floats) -> Floats:
        assert self._factor is not None
        return np.append(solve_with(self._factor, residual[:-1]), residual[-1] / self._total)

    def _build(self, model: Model, curvature: PerRow, total: float, n_curved: int) -> None:
        landmarks, width = self.landmarks, len(self.landmarks)
        affordable = _PRODUCTS_PER_SAMPLE * self._product_work / (_ROW_WORK * width**2)
        size = min(affordable, _MOST_ROWS * width, landmarks.most_sampled_rows)
        size = max(size, _FEWEST_ROWS * width)
        size = n_curved if n_curved <= _WORTH_ALL_ROWS * size else size
        has_leverages = n_curved > size and self._factor is not None
        importance = self._by_leverage(model, curvature) if has_leverages else curvature
        sample = draw(model.rows, importance, size, 0, _given, curvature)
        X, weights = sample.X, sample.counts * sample.values[0]
        if n_curved > size and not has_leverages:
            X = stack([X, landmarks.rows])
            weights = np.append(weights, np.full(width, _LANDMARK_SHARE * total / size))
        source = Source(X, landmarks.kernel, landmarks.rows)
        matrix = LandmarkMatrix(source, np.arange(len(weights)), self.is_rough)
        self.centre = matrix.rmatvec(weights) / (weights.sum() or 1.0)
        self._factor = factorise(self._hessian(matrix, weights), 1.0)
        work = width**2 * (_ROW_WORK * len(weights) + _FACTOR_WORK * width)
        self._work_left = self._work_allowed = self._reuse * work
        self._reuse = min(_REUSE_GROWTH * self._reuse, _MOST_REUSE)

    def _by_leverage(self, model: Model, curvature: PerRow) -> PerRow:
        """A row's leverage φᵀH⁻¹φ is its mean squared score under weights of covariance H⁻¹."""
        normals = self._random.normal(size=(_DIRECTIONS, len(self.landmarks)))
        directions = [self.as_weights(np.append(dtrsv(self._factor, g), 0.0)) for g in normals]
        squares = model.rows.keep(_squared_scores, directions)
        mean = model.rows.sum(Block.dot, squares, curvature) / self._total
        self._leverages = model.rows.keep(_averaged, self._leverages, squares, mean or 1.0)
        return model.rows.keep(_importance, curvature, self._leverages)

    def _hessian(self, matrix: LandmarkMatrix, weights: Floats) -> Floats:
        landmarks, width = self.landmarks, len(self.landmarks)
        whitener = landmarks.whitener_in_float32 if self.is_rough else landmarks.whitener
        centre, roots = (each.astype(whitener.dtype) for each in (self.centre, np.sqrt(weights)))

        def stripe(start: int, stop: int) -> Floats:
            hessian = np.zeros((width, width))
            for first in range(start, stop, _ROWS_AT_ONCE):
                checkpoint()
                last = min(first + _ROWS_AT_ONCE, stop)
                values = matrix.dense_rows(first, last).astype(whitener.dtype, copy=False)
                values -= centre
                features = times_upper(values, whitener)
                features *= roots[first:last, None]
                hessian += features.T @ features
            return hessian

        return sum_of_stripes(stripe, len(weights), len(weights) * width**2 / 1000.0)


def _given(_: Block, values: Floats) -> tuple[Floats]:
    return (values,)


def _squared_scores(block: Block, directions: list[Floats]) -> Floats:
    matrix = replace(matrix_of(block), is_rough=True)
    squares = sum((matrix.matvec(weights[:-1]) + weights[-1]) ** 2 for weights in directions)
    return np.asarray(squares)


def _averaged(_: Block, before: Floats | None, squares: Floats, mean: float) -> Floats:
    return squares / mean if before is None else (squares / mean + before) / 2.0


def _importance(_: Block, curvature: Floats, leverages: Floats) -> Floats:
    return curvature * (leverages + _LEAST_LEVERAGE)
