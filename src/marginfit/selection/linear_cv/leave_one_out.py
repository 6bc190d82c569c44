"""The exact leave-one-out residuals of ridge regression, for many alphas from one decomposition.

With H the matrix that maps y to the fitted values, leaving row i out turns its residual rᵢ into
rᵢ / (1 − Hᵢᵢ). Rows are scaled by the roots of their weights and penalised columns by those of
their factors, and the unpenalised columns are projected out. What is left is a plain ridge.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh, null_space, qr, solve_triangular, svd
from scipy.linalg.lapack import dgejsv

from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.linear.task import LinearTask
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.threads import checkpoint

_BLOCK_ENTRIES, _TINY = 2**18, 1e-300
# Where 1 − Hᵢᵢ is under this share of its largest possible value, it is mostly rounding error.
_FULL_LEVERAGE = 1e-9
# An ordinary eigendecomposition or SVD keeps enough digits up to this condition number.
_MOST_CONDITION = 1e7
_ROUNDINGS = 64.0

# Some rows, and their residuals in the shape (n_rows, n_targets, n_alphas).
Residuals = tuple[slice | Indices, Floats]


def left_out_residuals(task: LinearTask, alphas: Floats) -> Iterator[Residuals]:
    """Each row's target, less its prediction by the model of all the other rows.

    It is NaN where the row's leverage is so near to 1 that only a fit without it can tell.
    """
    roots = np.sqrt(task.data.row_weights)
    centred = [rows.keep(DataBlock.residuals) for rows, _ in task.centred_targets]
    targets = np.column_stack(centred) * roots[:, None]
    method = _by_columns if task.design.n_columns < task.design.n_rows else _by_rows
    for rows, residuals in method(task, roots, targets, alphas):
        yield rows, residuals / roots[rows, None, None]


def _by_columns(
    task: LinearTask, roots: Floats, targets: Floats, alphas: Floats
) -> Iterator[Residuals]:
    """Rows of nearly full leverage, such as the only one of a level, come last."""
    design, places = task.design, np.arange(len(roots))
    fits, deferred = _Fits(task, roots, targets, alphas), []
    for rows in _blocks(len(roots), _BLOCK_ENTRIES // max(design.n_columns, fits.n_fits)):
        block = design.dense_rows(rows.start, rows.stop) * roots[rows, None]
        fixed, components, residuals = fits.at(block, targets[rows])
        divisor = _check_leverage(1.0 - (fixed**2).sum(axis=1))[:, None]
        divisor = divisor - components**2 @ fits.inverse
        divisor[divisor < _FULL_LEVERAGE] = np.nan
        residuals /= divisor[:, None]
        is_deferred = np.isnan(divisor).any(axis=1)
        deferred.append((places[rows][is_deferred], block[is_deferred], residuals[is_deferred]))
        yield places[rows][~is_deferred], residuals[~is_deferred]
    chosen, block, residuals = map(np.concatenate, zip(*deferred, strict=True))
    if len(chosen):
        is_other = ~np.isin(places, chosen)
        others = _Fits(task, roots * is_other, targets * is_other[:, None], alphas)
        if others.basis.shape == fits.basis.shape:  # they still settle the unpenalised columns
            others.fill_in(block, targets[chosen], residuals)
        yield chosen, residuals


class _Fits:
    """A fit for each target and alpha. QR keeps the digits that XᵀX would lose in raw units.

    X times ``basis`` is orthonormal and spans the unpenalised columns. X times ``axes`` is
    orthogonal to that, and holds the principal components of the penalised ones.
    """

    def __init__(self, task: LinearTask, roots: Floats, targets: Floats, alphas: Floats) -> None:
        design, free, width = task.design, task.factor == 0.0, task.design.n_columns
        triangle, projected = np.empty((0, width)), np.empty((0, targets.shape[1]))
        for rows in _blocks(design.n_rows, max(4 * width, _BLOCK_ENTRIES // width)):
            block = design.dense_rows(rows.start, rows.stop) * roots[rows, None]
            stacked = np.block([[triangle, projected], [block, targets[rows]]])
            triangle, projected = np.hsplit(np.linalg.qr(stacked, mode="r")[:width], [width])
        self.basis = basis = np.eye(width)[:, free] @ _orthonormaliser(triangle[:, free])
        axes = np.eye(width)[:, ~free] / np.sqrt(task.factor[~free])
        axes -= basis @ ((triangle @ basis).T @ (triangle @ axes))
        # A row that is left out may be huge along a small component, whatever alpha is.
        values, vectors = _gram_spectrum(triangle @ axes, alphas.min() if roots.all() else 0.0)
        self.axes, self.n_fits = axes @ vectors, targets.shape[1] * len(alphas)
        self.inverse = 1.0 / (values[:, None] + alphas)
        # A component that is only rounding would get a large weight from a tiny alpha.
        rounding = _ROUNDINGS * EPSILON * np.linalg.norm(triangle, axis=0) @ np.abs(self.axes)
        along = (triangle @ self.axes).T @ projected * (values > rounding**2)[:, None]
        self._fixed_weights = (triangle @ basis).T @ projected
        self._shrunk_weights = _outer_rows(along, self.inverse)

    def at(self, block: Floats, targets: Floats) -> tuple[Floats, Floats, Floats]:
        """Some rows in the ``basis`` and along the ``axes``, and their residuals."""
        fixed, components = block @ self.basis, block @ self.axes
        fitted = (components @ self._shrunk_weights).reshape(*targets.shape, -1)
        return fixed, components, (targets - fixed @ self._fixed_weights)[..., None] - fitted

    def fill_in(self, block: Floats, targets: Floats, left_out: Floats) -> None:
        """The unknown residuals of further rows, each under the fit that includes the others.

        The errors e of these rows have a covariance K = I + block·(XᵀX + alpha)⁻¹·blockᵀ, so those
        are (K⁻¹e)ᵢ / K⁻¹ᵢᵢ (Rasmussen and Williams, 2006, section 5.4.2). No leverage is needed.
        """
        fixed, components, errors = self.at(block, targets)
        identity = np.eye(len(block))
        for k in np.flatnonzero(np.isnan(left_out).any(axis=(0, 1))):
            checkpoint()
            root = np.hstack([components * np.sqrt(self.inverse[:, k]), fixed, identity])
            falling = np.argsort(-np.abs(root).max(axis=0))
            inverse = solve_triangular(np.linalg.qr(root.T[falling], mode="r"), identity)
            solved = inverse @ (inverse.T @ errors[..., k])
            left_out[..., k] = solved / (inverse**2).sum(axis=1, keepdims=True)


def _by_rows(
    task: LinearTask, roots: Floats, targets: Floats, alphas: Floats
) -> Iterator[Residuals]:
    """I − H = alpha · U (Λ + alpha)⁻¹ Uᵀ, in which nothing cancels even if the fit is exact."""
    rows = _ProjectedRows(task, roots)
    values, vectors = eigh(rows.gram(rows.scale))
    if values[-1] > _MOST_CONDITION * (max(values[0], 0.0) + alphas.min()):
        values, vectors = _gram_spectrum(rows.gram_root(alphas.min()), alphas.min())
    vectors = vectors if rows.basis is None else rows.basis @ vectors
    inverse = 1.0 / (np.maximum(values, 0.0)[:, None] + alphas)
    weights = _outer_rows(vectors.T @ targets, inverse)
    # Each residual's rounding error is a share of the norm of them all.
    norms = np.linalg.norm(weights, axis=0).reshape(-1, len(alphas))
    largest = (norms / np.maximum(np.linalg.norm(targets, axis=0), _TINY)[:, None]).max(axis=0)
    for block in _blocks(len(roots), _BLOCK_ENTRIES // weights.shape[1]):
        residuals = (vectors[block] @ weights).reshape(-1, targets.shape[1], len(alphas))
        divisor = vectors[block] ** 2 @ inverse
        divisor[divisor < _FULL_LEVERAGE * largest] = np.nan
        yield block, residuals / divisor[:, None]


class _ProjectedRows:
    """The scaled penalised columns A, in an orthonormal basis of what the others cannot fit."""

    def __init__(self, task: LinearTask, roots: Floats) -> None:
        self._design, self._roots, free = task.design, roots, task.factor == 0.0
        self.scale = np.divide(1.0, task.factor, out=np.zeros(len(free)), where=~free)
        self.basis: Floats | None = None
        if free.any():
            fixed = self._columns(np.flatnonzero(free))
            self.basis = null_space((fixed @ _orthonormaliser(fixed)).T)
            _check_leverage((self.basis**2).sum(axis=1))

    def gram(self, scale: Floats) -> Floats:
        """AAᵀ, if ``scale`` is the whole of ``self.scale``."""
        gram = self._design.matrix.row_gram(scale[: self._design.n_features])
        gram *= self._roots * self._roots[:, None]
        return gram if self.basis is None else self.basis.T @ gram @ self.basis

    def gram_root(self, least_alpha: float) -> Floats:
        """R with RᵀR = AAᵀ, in which large columns of A have not swamped small ones.

        Columns that are small beside alpha may share a Gram matrix. The others join by QR with
        sorted rows and pivoted columns, which is stable row by row (Cox and Higham, 1998).
        """
        squares = self._design.gram_diagonal(self._roots**2) * self.scale
        rising = np.argsort(squares)
        large = np.sort(rising[squares[rising].cumsum() > _MOST_CONDITION * least_alpha])
        small = self.scale.copy()
        small[large] = 0.0
        values, vectors = eigh(self.gram(small))
        root: Floats = (vectors * np.sqrt(np.maximum(values, 0.0))).T
        for block in _blocks(len(large), max(4 * len(root), _BLOCK_ENTRIES // len(root))):
            new = (self._columns(large[block]) * np.sqrt(self.scale[large[block]])).T
            stacked = np.vstack([root, new if self.basis is None else new @ self.basis])
            falling = np.argsort(-np.abs(stacked).max(axis=1))
            triangle, pivots = qr(stacked[falling], mode="r", pivoting=True)
            root[:, pivots] = triangle[: len(root)]
        return root

    def _columns(self, columns: Indices) -> Floats:
        design = self._design.take_columns(columns)
        return design.dense_rows(0, design.n_rows) * self._roots[:, None]


def _gram_spectrum(root: Floats, least_alpha: float) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of RᵀR, for an R that is at least as tall as wide."""
    _, sizes, turn = svd(root, full_matrices=False)
    if not sizes.size or sizes[0] <= _MOST_CONDITION * np.sqrt(sizes[-1] ** 2 + least_alpha):
        return sizes**2, turn.T
    # Jacobi's method is slower, but accurate however the rows and columns are scaled (joba=2).
    sizes, _, vectors, scaling, _, _ = dgejsv(root, joba=2, jobp=0)
    return (sizes * (scaling[0] / scaling[1])) ** 2, vectors


def _blocks(n_rows: int, height: int) -> Iterator[slice]:
    height = max(height, 64)
    for start in range(0, n_rows, height):
        checkpoint()
        yield slice(start, min(start + height, n_rows))


def _outer_rows(left: Floats, right: Floats) -> Floats:
    """Each row is the flattened outer product of a row of ``left`` and one of ``right``."""
    products: Floats = left[:, :, None] * right[:, None, :]
    return products.reshape(len(left), left.shape[1] * right.shape[1])


def _orthonormaliser(columns: Floats) -> Floats:
    """A matrix T for which ``columns @ T`` is an orthonormal basis of their span."""
    norms = np.linalg.norm(columns, axis=0)
    norms[norms == 0.0] = 1.0
    _, sizes, turn = svd(columns / norms, full_matrices=False)
    kept = sizes > _ROUNDINGS * max(columns.shape) * EPSILON
    transform: Floats = turn[kept].T / sizes[kept] / norms[:, None]
    return transform


def _check_leverage(complement: Floats) -> Floats:
    """``complement`` is 1 less each row's leverage under the unpenalised columns."""
    if complement.min() < _FULL_LEVERAGE / 10.0:
        raise ValueError(
            "The intercept and the unpenalised columns fit some row exactly whatever its target, "
            "so the other rows cannot predict it. Use more than 1 sample, penalise rare columns, "
            "or give cv a number of folds."
        )
    return complement
