"""The terms of one set of rows, in three steps: lines and levels, then curves, then pairs."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from marginfit.estimators.state import copy_with
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.tables import limits
from marginfit.tables.columns.calendar_parts import CALENDAR
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.expansion import inverse_frequencies
from marginfit.tables.columns.related_rows import variation_within
from marginfit.tables.columns.text import values_of
from marginfit.tables.terms.encoder import TermEncoder
from marginfit.tables.terms.evidence import Estimate, Evidence
from marginfit.tables.terms.likelihood import Likelihood
from marginfit.tables.terms.pairs import pair_scores
from marginfit.tables.terms.priors import Number, Prior, of_levels, of_pair, of_words
from marginfit.tables.terms.term import Axis, Term

# The intervals of a curve, and of each side of a pair. A pair with a high score gets more.
_CURVE_INTERVALS, _PAIR_INTERVALS, _FINE_INTERVALS, _HIGH_SCORE = 64, 16, 32, 50.0
# Pairs join in rounds, so that each round sees what the last one left. These are shares of all.
_ROUNDS = (1 / 6, 1 / 3, 1 / 2)
_LEAST_SCORE, _MOST_PAIR_NODES = 1.0, 10_000
# A new term's variance, as a share of one row's noise.
_FIRST_LINE, _FIRST_CURVE, _FIRST_PAIR = 0.05, 0.02, 0.01
# A feature of a curve or a pair is dropped if the data says less about it, beside the prior.
_LEAST_INFORMATION, _MOST_FEATURES = 0.02, 2_500


@dataclass(frozen=True)
class CandidateTerms:
    """What terms may be made of, as some training rows have it."""

    numbers: list[Number]
    levels: list[Prior]  # of categories, and of the parts of dates
    trends: list[bool]  # for each number, whether it tells the time
    texts: tuple[int, ...]
    idf: tuple[Floats, ...]
    correlations: Floats  # of each column, between two rows of a group

    @classmethod
    def of(cls, data: Dataset, extremes: Floats | None = None) -> Self:
        """The knots reach any ``extremes``: each column's least and greatest value."""
        schema, values, numbers, axes = data.schema, values_of(data.X), [], []
        values = values if extremes is None else np.vstack([values, extremes])
        dates, texts = (getattr(schema, kind, None) or {} for kind in ("dates", "texts"))
        for column, (name, levels) in enumerate(zip(schema.columns, schema.levels, strict=True)):
            if levels:
                axes.append(Axis(column, n_levels=len(levels)))
            elif name not in texts:
                numbers.append(Number.of(column, values[:, column]))
            for part in dates[name].parts if name in dates else ():
                axes.append(Axis(column, n_levels=len(CALENDAR[part]), part=part))
        trends = (~data.quantities[[each.column for each in numbers]]).tolist()
        idf = tuple(map(inverse_frequencies, getattr(data.X, "counts", ())))
        places = tuple(map(schema.columns.index, texts))
        return cls(
            numbers, list(map(of_levels, axes)), trends, places, idf, _intraclass_correlations(data)
        )

    @cached_property
    def curves(self) -> list[Prior | None]:
        return [
            number.bends(_CURVE_INTERVALS) if is_trend else number.curve(_CURVE_INTERVALS)
            for number, is_trend in zip(self.numbers, self.trends, strict=True)
        ]

    @cached_property
    def sides(self) -> list[Prior]:
        """What a pair may be made of: the numbers, and then the levels."""
        return [each.side_of_pair(_PAIR_INTERVALS) for each in self.numbers] + self.levels

    def fine_side(self, position: int) -> Prior:
        if position >= len(self.numbers):
            return self.sides[position]
        return self.numbers[position].side_of_pair(_FINE_INTERVALS)

    def encoder(self, terms: list[Term]) -> TermEncoder:
        """Terms with no axis are the texts'."""
        scales = tuple(term.basis.diagonal() for term in terms if not term.axes)
        return TermEncoder(tuple(term for term in terms if term.axes), self.texts, self.idf, scales)


@dataclass(frozen=True)
class TermFit:
    """Terms and their weights, near the optimum. The estimator's own fit comes later."""

    columns: CandidateTerms
    X: Any  # the training rows, in the likelihood's order
    evidence: Evidence
    tried: frozenset[tuple[int, int]] = frozenset()  # pairs, by their places among the sides

    @classmethod
    def lines(cls, estimator: Any, data: Dataset, columns: CandidateTerms) -> Self:
        likelihood = Likelihood.of(estimator, data)
        priors = [each.line() for each in columns.numbers] + columns.levels
        priors += [of_words(len(each)) for each in columns.idf]
        scores, X = likelihood.zeros(), data.X[likelihood.order]
        estimates = _new(priors, _FIRST_LINE, likelihood, scores)
        evidence = _evidence(estimates, np.zeros(scores.shape[1:]), columns, X, likelihood)
        return cls(columns, X, evidence.maximise(3, 2))

    def with_curves(self) -> Self:
        """Each number's line becomes its curve's first feature, unless it is a trend."""
        estimates, bends = self.evidence.estimates(), []
        for place, prior in enumerate(self.columns.curves):
            if prior is None:
                continue
            line, (curve,) = estimates[place], self._new([prior], _FIRST_CURVE)
            if self.columns.trends[place]:
                bends.append(curve)
                continue
            # A curve starts with the line's feature, and ends with that of any missing cell.
            ends = [0, -1] if self.columns.numbers[place].has_gaps else [0]
            curve.weights[ends], curve.sizes[ends] = line.weights, line.sizes
            estimates[place] = curve
        return self._with(estimates + bends, hessians=2, updates=3)

    def with_pairs(self) -> Self:
        fitted, most = self, limits.PAIRS / math.sqrt(self.evidence.likelihood.n_free_scores)
        for share in _ROUNDS:
            if not (ranked := fitted.ranked_pairs[: math.ceil(share * most)]):
                break
            priors = [self._pair(*pair, score) for pair, score in ranked]
            estimates = fitted.evidence.estimates() + fitted._new(priors, _FIRST_PAIR)
            tried = fitted.tried | {pair for pair, _ in ranked}
            fitted = replace(fitted, tried=tried)._with(estimates, hessians=1, updates=4)
        return fitted

    def at_strength(self, strength: float) -> Self:
        if strength == 1.0:
            return self
        return replace(self, evidence=self.evidence.at_strength(strength))

    def gain_over(self, simpler: "TermFit") -> float:
        """In log-likelihood, less the further degrees of freedom: half the fall in AIC."""
        own, other = self.evidence, simpler.evidence
        fall = own.likelihood.expand(other.scores).value - own.expansion.value
        return fall / own.dispersion - (own.freedom - other.freedom) * own.likelihood.n_free_scores

    @cached_property
    def ranked_pairs(self) -> list[tuple[tuple[int, int], float]]:
        """Those that have not been tried, with their scores, best first."""
        places = self._strongest_sides()
        sides = [self.columns.sides[place].term for place in places]
        if len(sides) < 2:
            return []
        axes, sizes = [side.axes[0] for side in sides], np.array([s.shape[0] for s in sides])
        expansion, dispersion = self.evidence.expansion, self.evidence.dispersion
        variances = expansion.curvature.diagonal * (dispersion / self.evidence.likelihood.unit)
        scores = pair_scores(axes, values_of(self.X), expansion.duals, variances)
        is_likely = (scores > _LEAST_SCORE) & (np.outer(sizes, sizes) <= _MOST_PAIR_NODES)
        found = {(int(places[a]), int(places[b])): scores[a, b] for a, b in np.argwhere(is_likely)}
        ranked = sorted(found.items(), key=lambda item: -item[1])
        return [(pair, float(score)) for pair, score in ranked if pair not in self.tried]

    @property
    def encoder(self) -> TermEncoder:
        """Of every feature."""
        return self.columns.encoder([each.prior.term for each in self.evidence.estimates()])

    @property
    def model(self) -> Any:
        """On the features of `encoder`. It only predicts."""
        return self._model(self.evidence.weights[:-1])

    def pruned(self, growth: float = 1.0) -> tuple[TermEncoder, Any]:
        """Both of those for the features that matter on so many times the rows, each scaled."""
        estimates, terms, weights = self.evidence.estimates(), [], []
        information = [
            np.where(each.prior.is_detail, each.information, np.inf) for each in estimates
        ]
        finite = np.sort(np.concatenate([each[each < np.inf] for each in information]))
        least = max(_LEAST_INFORMATION / growth, finite[:-_MOST_FEATURES].max(initial=0.0))
        for each, own in zip(estimates, information, strict=True):
            if len(kept := np.flatnonzero(own > least)):
                scales, term = np.sqrt(each.variances[kept]), each.prior.term
                basis = sp.csr_array(term.basis[:, kept] @ sp.diags_array(scales))
                terms.append(replace(term, basis=basis))
                weights.append((each.weights[kept].T / scales).T)
        return self.columns.encoder(terms), self._model(np.concatenate(weights))

    def _model(self, weights: Floats) -> Any:
        likelihood = self.evidence.likelihood
        coef, intercept = weights.T.copy(), self.evidence.weights[-1] + likelihood.origin
        if hasattr(likelihood.model, "classes_"):
            coef, intercept = np.atleast_2d(coef), np.atleast_1d(intercept)
        intercept = intercept * likelihood.model.fit_intercept
        fitted = {"coef_": coef, "intercept_": intercept, "n_features_in_": len(weights)}
        return copy_with(likelihood.model, **fitted)

    def _strongest_sides(self) -> Indices:
        """In a table of many columns, pairs are sought among those with most effect alone."""
        sides = [each.term.axes[0].column for each in self.columns.sides]
        if len(sides) <= limits.COLUMNS_IN_PAIRS:
            return np.arange(len(sides))
        strengths = np.zeros(values_of(self.X).shape[1])
        for each in self.evidence.estimates():
            for axis in each.prior.term.axes:
                strengths[axis.column] += each.information.sum()
        return np.sort(np.argsort(-strengths[sides], kind="stable")[: limits.COLUMNS_IN_PAIRS])

    def _pair(self, first: int, second: int, score: float) -> Prior:
        if score > _HIGH_SCORE:
            return of_pair(self.columns.fine_side(first), self.columns.fine_side(second))
        return of_pair(self.columns.sides[first], self.columns.sides[second])

    def _new(self, priors: list[Prior], share: float) -> list[Estimate]:
        return _new(priors, share, self.evidence.likelihood, self.evidence.scores)

    def _with(self, estimates: list[Estimate], hessians: int, updates: int) -> Self:
        estimates = sorted(estimates, key=lambda each: not each.prior.term.axes)  # words go last
        intercept, likelihood = self.evidence.weights[-1], self.evidence.likelihood
        evidence = _evidence(estimates, intercept, self.columns, self.X, likelihood)
        return replace(self, evidence=evidence.maximise(hessians, updates))


def _new(
    priors: list[Prior], share: float, likelihood: Likelihood, scores: Floats
) -> list[Estimate]:
    size = share / max(float(likelihood.row_curvature(likelihood.expand(scores)).mean()), 1e-100)
    return [
        Estimate(
            prior,
            sizes=np.full(len(prior.shapes), size),
            weights=np.zeros((prior.term.width, *likelihood.score_shape)),
            information=np.zeros(prior.term.width),
        )
        for prior in priors
    ]


def _evidence(
    estimates: list[Estimate],
    intercept: Floats,
    columns: CandidateTerms,
    X: Any,
    likelihood: Likelihood,
) -> Evidence:
    terms = [each.prior.term for each in estimates]
    by_axis = (columns.correlations[[axis.column for axis in term.axes]] for term in terms)
    correlations = np.array([each.prod() if len(each) else 0.0 for each in by_axis])
    matrix = columns.encoder(terms).transform(X)
    return Evidence(estimates, intercept, matrix, likelihood, correlations)


def _intraclass_correlations(data: Dataset) -> Floats:
    if data.groups is None:
        return np.zeros(len(data.schema.columns))
    columns = zip(values_of(data.X).T, data.schema.levels, strict=True)
    variations = [variation_within(data.groups, cells, bool(levels)) for cells, levels in columns]
    return np.array([max(1.0 - each, 0.0) for each in variations])
