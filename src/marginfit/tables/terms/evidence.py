"""How large and how smooth each term is, by the evidence (Wood and Fasiolo, 2017).

The weights minimise loss + Σ wⱼ²/(2vⱼ). Each variance vⱼ is a sum of shapes, and each shape's size
is multiplied by the squares of its weights over their degrees of freedom, until the two agree.
The Hessian is formed only for the features that the data says most about, and the others count by
their diagonal. It gives the degrees of freedom, and preconditions Newton's steps.

Rows in groups say less about a column that is alike within each group. Its weights' noise is larger
by 1 + ρ(D − 1), where ρ is that intraclass correlation and D the design effect (Moulton, 1986).
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dtrtri

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.linear.conjugate_gradients.sampled_rows import draw_rows
from marginfit.solvers.linear.direct.cholesky import factorise
from marginfit.tables.terms.likelihood import Likelihood
from marginfit.tables.terms.matrix import TermMatrix, block_diagonal
from marginfit.tables.terms.priors import Prior

_MOST_IN_HESSIAN, _LEAST_INFORMATION = 800, 0.1
_SAMPLED_ROWS = 6_000
_PRODUCTS, _HALVINGS = 6, 20
# The sizes of one kind of shape are taken to be log-normal, with this standard deviation.
_SPREAD = 3.0
_LARGEST_CHANGE = np.log(100.0)


@dataclass(frozen=True)
class Estimate:
    """One term, or one text's words, as far as it has been fitted."""

    prior: Prior
    sizes: Floats  # of each shape
    weights: Floats
    information: Floats  # of each weight: the data's precision over the prior's

    @property
    def variances(self) -> Floats:
        return np.asarray(self.sizes @ np.array(list(self.prior.shapes.values())))


class Evidence:
    """``matrix`` has the features of the ``estimates``, unscaled, in the likelihood's order."""

    def __init__(
        self,
        estimates: Sequence[Estimate],
        intercept: Floats,
        matrix: TermMatrix,
        likelihood: Likelihood,
        correlations: Floats,  # ρ, for each estimate
    ) -> None:
        self._estimates, self._matrix = estimates, matrix
        self._design = Design(matrix, intercept=True)
        shapes = [each.prior.shapes for each in estimates]
        blocks = [sp.csr_array(np.column_stack(list(each.values()))) for each in shapes]
        self._shapes = block_diagonal(blocks)
        self._kinds = np.unique([kind for each in shapes for kind in each], return_inverse=True)[1]
        self._sizes = np.concatenate([each.sizes for each in estimates])
        self.weights = np.concatenate([*(each.weights for each in estimates), intercept[None]])
        self.scores = self._design.matvec(self.weights)
        self.likelihood, self.expansion = likelihood, likelihood.expand(self.scores)
        self.freedom = 1.0  # of each score
        self._correlations = np.repeat(correlations, [len(each.weights) for each in estimates])

    @property
    def dispersion(self) -> float:
        return self.likelihood.dispersion(self.expansion, self.freedom)

    def maximise(self, hessians: int, updates: int) -> Self:
        """With so many ``updates`` of the sizes for each Hessian."""
        for _ in range(hessians):
            self.likelihood = self.likelihood.rounded_at(self.scores)
            self.expansion = self.likelihood.expand(self.scores)
            self._form_hessian()
            inflation = self._inflation()
            for _ in range(updates):
                self._factorise()
                self._step()
                self._update_sizes(inflation)
        return self.at_strength(1.0)

    def at_strength(self, strength: float) -> Self:
        """A copy that is fitted with all variances divided by it."""
        other = copy(self)
        other._factorise(strength)
        other._step()
        other._step()
        return other

    def estimates(self) -> list[Estimate]:
        by_weight = np.cumsum([len(each.weights) for each in self._estimates])
        by_size = np.cumsum([len(each.sizes) for each in self._estimates])
        parts = zip(
            self._estimates,
            np.split(self._sizes, by_size)[:-1],
            np.split(self.weights, by_weight)[:-1],
            np.split(self._diagonal / self._precisions[:-1], by_weight)[:-1],
            strict=True,
        )
        return [Estimate(each.prior, *own) for each, *own in parts]

    @property
    def _variances(self) -> Floats:
        return np.asarray(self._shapes @ self._sizes)

    def _inflation(self) -> Floats | float:
        """Of the noise in each weight. Weights that are still 0 have used no freedom."""
        if not self._correlations.any():
            return 1.0
        self._factorise()
        is_fitted = self.weights[:-1].reshape(len(self._correlations), -1).any(axis=1)
        freedom = (self._correlations * self._freedoms[:-1])[is_fitted].sum()
        effect = self.likelihood.design_effect(self.expansion, freedom)
        return 1.0 + self._correlations * (effect - 1.0)

    def _form_hessian(self) -> None:
        curvature = self.likelihood.row_curvature(self.expansion)
        self._diagonal = self._matrix.rough_diagonal(curvature)
        information = self._variances * self._diagonal
        best = np.argsort(-information, kind="stable")[:_MOST_IN_HESSIAN]
        chosen = np.sort(best[information[best] > _LEAST_INFORMATION])
        heavy = Design(self._matrix.take_columns(chosen), intercept=True)
        order = np.random.default_rng(0).permutation(len(curvature))  # a table may have a period
        drawn = np.empty_like(curvature)
        drawn[order], spacing = draw_rows(curvature[order], _SAMPLED_ROWS)
        self._hessian = heavy.gram(drawn, rough=True)
        # A feature that few of the drawn rows have must not pass for one with no curvature.
        sizes = np.append(self._diagonal[chosen] / curvature.sum(), 0.0)
        self._hessian[np.diag_indices(len(sizes))] += 0.1 * spacing * sizes
        self._chosen: Indices = np.append(chosen, self._matrix.shape[1])

    def _factorise(self, strength: float = 1.0) -> None:
        checkpoint()
        self._precisions = np.append(strength / self._variances, 0.0)
        ridge = self._precisions[self._chosen] + 1e-6 * self._hessian.diagonal()
        self._root = dtrtri(factorise(self._hessian, ridge))[0]
        self._posterior = 1.0 / (np.append(self._diagonal, 1.0) + self._precisions)
        self._posterior[self._chosen] = np.einsum("ij,ij->i", self._root, self._root)
        self._freedoms = np.maximum(1.0 - self._posterior * self._precisions, 0.0)
        self.freedom = float(self._freedoms.sum())

    def _precondition(self, residual: Floats) -> Floats:
        solved = (residual.T * self._posterior).T
        solved[self._chosen] = self._root @ (self._root.T @ residual[self._chosen])
        return np.asarray(solved)

    def _penalised(self, weights: Floats) -> Floats:
        return np.asarray((weights.T * self._precisions).T)

    def _step(self) -> None:
        """One of Newton's, by a few conjugate gradients and a line search."""
        design, curvature, unit = self._design, self.expansion.curvature, self.likelihood.unit
        residual = design.rmatvec(self.expansion.duals) - self._penalised(self.weights)
        search = self._precondition(residual)
        size = np.vdot(residual, search)
        enough = 0.01 * max(float(size), 10.0 * self.dispersion)
        step, change = np.zeros_like(search), np.zeros_like(self.scores)
        for _ in range(_PRODUCTS):
            moved = design.matvec(search)
            product = design.rmatvec(curvature.apply(moved)) / unit + self._penalised(search)
            if not (bend := np.vdot(search, product)) > 0.0:
                break
            step += size / bend * search
            change += size / bend * moved
            residual -= size / bend * product
            solved = self._precondition(residual)
            size, before = np.vdot(residual, solved), size
            if size <= enough:
                break
            search = solved + size / before * search
        value = self.expansion.value + np.vdot(self.weights, self._penalised(self.weights)) / 2.0
        for length in 0.5 ** np.arange(_HALVINGS):
            weights, scores = self.weights + length * step, self.scores + length * change
            expansion = self.likelihood.expand(scores)
            if expansion.value + np.vdot(weights, self._penalised(weights)) / 2.0 <= value:
                self.weights, self.scores, self.expansion = weights, scores, expansion
                return

    def _update_sizes(self, inflation: Floats | float) -> None:
        precisions, weights = self._precisions[:-1], self.weights[:-1]
        noise = self.dispersion * inflation
        squares = (weights**2).reshape(len(weights), -1).sum(axis=1) * precisions / noise
        freedoms = self.likelihood.n_free_scores * self._freedoms[:-1]
        found = self._sizes * ((squares * precisions) @ self._shapes) + 1e-9
        expected = self._sizes * ((freedoms * precisions) @ self._shapes) + 1e-9
        logs = np.log(self._sizes)
        own = logs + np.log(found / expected).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        certainty = expected / 2.0
        trust = 1.0 / (1.0 / certainty + _SPREAD**2)
        usual = np.bincount(self._kinds, trust * own) / np.bincount(self._kinds, trust)
        self._sizes = np.exp(own + (usual[self._kinds] - own) / (1.0 + certainty * _SPREAD**2))
