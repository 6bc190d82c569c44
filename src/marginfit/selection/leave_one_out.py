"""The exact leave-one-out residuals of ridge regression, for many alphas from one decomposition.

With H the matrix that maps y to the fitted values, leaving row i out turns its residual rᵢ into
rᵢ / (1 − Hᵢᵢ). Rows are scaled by the roots of their weights and penalised columns by those of
their factors, and the unpenalised columns are projected out. What is left is a plain ridge.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh, null_space, svd

from marginfit.estimators.linear.task import LinearTask
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.runtime.threads import checkpoint

_BLOCK_ENTRIES = 2**18
# A row whose leverage under the unpenalised columns is this near to 1 is fitted by them alone.
_FULL_LEVERAGE = 1e-10

# Some rows, and their residuals in the shape (n_rows, n_targets, n_alphas).
Block = tuple[slice, Floats]


def left_out_residuals(task: LinearTask, alphas: Floats) -> Iterator[Block]:
    """Each row's target, less its prediction by the model of all the other rows."""
    roots = np.sqrt(task.row_weights)
    targets = np.column_stack([column for column, _ in task.centred_targets]) * roots[:, None]
    method = _by_columns if task.design.n_columns < task.design.n_rows else _by_rows
    for rows, residuals in method(task, roots, targets, alphas):
        yield rows, residuals / roots[rows, None, None]


def _by_columns(
    task: LinearTask, roots: Floats, targets: Floats, alphas: Floats
) -> Iterator[Block]:
    """Two passes over blocks of rows. QR keeps the digits that XᵀX would lose in raw units."""
    design, free, width = task.design, task.factor == 0.0, task.design.n_columns

    def scaled(rows: slice) -> Floats:
        return design.dense_rows(rows.start, rows.stop) * roots[rows, None]

    triangle, projected = np.empty((0, width)), np.empty((0, targets.shape[1]))
    for rows in _blocks(design.n_rows, max(4 * width, _BLOCK_ENTRIES // width)):
        stacked = np.block([[triangle, projected], [scaled(rows), targets[rows]]])
        triangle, projected = np.hsplit(np.linalg.qr(stacked, mode="r")[:width], [width])

    # X times ``basis`` is orthonormal and spans the unpenalised columns. X times ``axes`` is
    # orthogonal to that, and holds the principal components of the penalised ones.
    basis = np.eye(width)[:, free] @ _orthonormaliser(triangle[:, free])
    axes = np.eye(width)[:, ~free] / np.sqrt(task.factor[~free])
    axes -= basis @ ((triangle @ basis).T @ (triangle @ axes))
    _, sizes, turn = svd(triangle @ axes, full_matrices=False)
    axes = axes @ turn.T
    inverse = 1.0 / (sizes[:, None] ** 2 + alphas)
    fixed_weights = (triangle @ basis).T @ projected
    shrunk_weights = _outer_rows((triangle @ axes).T @ projected, inverse)

    for rows in _blocks(design.n_rows, _BLOCK_ENTRIES // max(width, shrunk_weights.shape[1])):
        block = scaled(rows)
        fixed, components = block @ basis, block @ axes
        room = _check_room(1.0 - (fixed**2).sum(axis=1))[:, None] - components**2 @ inverse
        fitted = (components @ shrunk_weights).reshape(len(block), -1, len(alphas))
        yield rows, ((targets[rows] - fixed @ fixed_weights)[..., None] - fitted) / room[:, None]


def _by_rows(task: LinearTask, roots: Floats, targets: Floats, alphas: Floats) -> Iterator[Block]:
    """I − H = alpha · U (Λ + alpha)⁻¹ Uᵀ, in which nothing cancels even if the fit is exact."""
    design, free = task.design, task.factor == 0.0
    scale = np.divide(1.0, task.factor, out=np.zeros(len(free)), where=~free)
    gram = design.local.row_gram(scale[: design.n_features]) * roots * roots[:, None]
    if free.any():
        fixed = design.take_columns(np.flatnonzero(free)).dense_rows(0, design.n_rows)
        fixed = fixed * roots[:, None]
        rest = null_space((fixed @ _orthonormaliser(fixed)).T)
        _check_room((rest**2).sum(axis=1))
        values, vectors = eigh(rest.T @ gram @ rest)
        vectors = rest @ vectors
    else:
        values, vectors = eigh(gram)
    inverse = 1.0 / (np.maximum(values, 0.0)[:, None] + alphas)
    weights = _outer_rows(vectors.T @ targets, inverse)
    for rows in _blocks(design.n_rows, _BLOCK_ENTRIES // weights.shape[1]):
        residuals = (vectors[rows] @ weights).reshape(-1, targets.shape[1], len(alphas))
        yield rows, residuals / (vectors[rows] ** 2 @ inverse)[:, None]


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
    kept = sizes > 64.0 * max(columns.shape) * EPSILON
    transform: Floats = turn[kept].T / sizes[kept] / norms[:, None]
    return transform


def _check_room(room: Floats) -> Floats:
    if room.min() < _FULL_LEVERAGE:
        raise ValueError(
            "The intercept and the unpenalised columns fit some row exactly whatever its target, "
            "so the other rows cannot predict it. Use more than 1 sample, penalise rare columns, "
            "or give cv a number of folds."
        )
    return room
