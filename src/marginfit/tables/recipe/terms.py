"""Whether a model gets curves and pairs: each fold finds its own, and held-out rows judge them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from marginfit.estimators.families.base import family_of
from marginfit.estimators.families.quantile import Quantile
from marginfit.estimators.inputs import weigh_classes
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import side_by_side, using_cores
from marginfit.selection.search.rows import SearchRows, Split
from marginfit.selection.search.scoring import held_out_scorer
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.ranges import extremes_of, limits_of, outside
from marginfit.tables.progress import progress
from marginfit.tables.recipe.held_out import WithTerms, fold_pipeline, for_classes_of
from marginfit.tables.recipe.link import (
    NO_SCORE,
    log_link_estimator,
    standard_error,
    wins,
    with_lower_ceiling,
)
from marginfit.tables.recipe.metric import (
    bounded_scoring,
    check_defined,
    check_varies,
    choose_metric,
)
from marginfit.tables.recipe.tuner import SEARCH_TOL, Tuner, search_rows
from marginfit.tables.terms.learning import CandidateTerms, TermFit
from marginfit.tables.terms.likelihood import under_l2, with_penalty

_STEPS = ("linear", "curves", "pairs")
# Multiples of the penalty that the evidence asks for. It asks for too little where rows are related
# in ways that it does not know, as in time; and for a quantile, whose fit passes through many rows
# and so hides their noise.
_STRENGTHS, _GREATER_STRENGTHS = (3.0, 1.0, 1 / 3), (100.0, 20.0, 4.0, 1.0)
# In log-likelihood: a gain that is too small to be worth a more complicated model.
_LEAST_GAIN = 2.0
_LOG_LOSS = "neg_log_loss"


@dataclass
class _Fold:
    """What was learnt from one fold's training rows, or from all the rows of the sample."""

    data: Dataset
    split: Split | None
    steps: dict[Any, list[TermFit]] = field(default_factory=dict)  # by estimator, as in `_STEPS`
    chosen: list[Any] = field(default_factory=list)  # for each step, the estimator of its link
    columns: CandidateTerms | None = None
    extremes: Floats | None = None  # of the rows that ``data`` is a sample of

    def step(self, number: int, estimator: Any = None) -> TermFit:
        estimator = estimator or self.chosen[number]
        self.columns = self.columns or CandidateTerms.of(self.data, self.extremes)
        if estimator not in self.steps:
            own = for_classes_of(self.data, estimator)
            self.steps[estimator] = [TermFit.lines(own, self.data, self.columns)]
        steps = self.steps[estimator]
        while len(steps) <= number:
            steps.append(steps[0].with_curves() if len(steps) == 1 else steps[1].with_pairs())
        return steps[number]


class TermSearch:
    """It answers as a `Tuner` does. Each fold gets the choices that did best on the other folds."""

    def __init__(self, tuner: Tuner, asked: str, positive: int) -> None:
        self._tuner, self._asked = tuner, asked
        self.sample = sample = with_lower_ceiling(tuner.sample)
        self._plain = under_l2(tuner.recipe.estimator).set_params(n_jobs=tuner.settings.jobs)
        self._plain.tol = tuner.settings.tol or self._plain.tol
        self._metric, self._scoring, self._rows = _scoring(tuner, self._plain, sample, positive)
        is_related = sample.groups is not None or sample.times is not None
        is_quantile = isinstance(family_of(self._plain), Quantile)
        self._strengths = _GREATER_STRENGTHS if is_related or is_quantile else _STRENGTHS
        self._steps = range(3) if asked == "auto" else range(_STEPS.index(asked) + 1)
        self._whole = _Fold(sample, None, extremes=tuner.extremes)
        self._folds = [_Fold(sample.take(split[0]), split) for split in tuner.folds]
        self._scores: Floats | None = None  # by fold, step and strength

    def run(self) -> Self:
        with using_cores(self._tuner.settings.jobs), progress("Finding terms", "fits") as advance:
            if self._asked == "auto" and not self._is_promising():
                return self
            self._choose_link()

            def scores(fold: _Fold) -> list[list[float]]:
                steps = [fold.step(number) for number in self._steps]
                advance(1)
                if fold.split is None:
                    return []
                test = self._rows_within_range(fold)
                return [self._score(s, fold, test, self._scoring, self._strengths) for s in steps]

            self._scores = np.array(side_by_side(scores, [self._whole, *self._folds])[1:])
        by_candidate = self._scores.reshape(len(self._folds), -1).T
        check_defined(self._metric, np.where(by_candidate == NO_SCORE, np.nan, by_candidate))
        check_varies(self._metric, by_candidate, self.sample, self._tuner.settings)
        return self

    @property
    def kind(self) -> str:
        return "linear" if self._scores is None else _STEPS[self._choice()[0]]

    @property
    def dispersion(self) -> float:
        return self._whole.step(self._choice()[0]).evidence.dispersion

    def best_estimator(self, n_rows: int | None = None) -> WithTerms:
        """For the final fit, or for one on ``n_rows``."""
        growth = (n_rows or self._tuner.n_rows or len(self.sample)) / len(self.sample)
        return self._started(self._whole, *self._choice(), growth)

    def found_anew(self, sample: Dataset, extremes: Floats) -> WithTerms:
        """For the final fit: the same choices, with knots, pairs and priors from other rows."""
        whole = replace(self._whole, data=sample, steps={}, columns=None, extremes=extremes)
        growth = (self._tuner.n_rows or len(sample)) / len(sample)
        with using_cores(self._tuner.settings.jobs):
            return self._started(whole, *self._choice(), growth)

    def fold_estimators(self) -> list[tuple[Any, Split]]:
        def started(number: int) -> WithTerms:
            found = self._started(self._folds[number], *self._choice(number), 1.0)
            found.estimator.tol = max(found.estimator.tol, SEARCH_TOL)
            return found

        with using_cores(self._tuner.settings.jobs):
            estimators = side_by_side(started, range(len(self._folds)))
        return list(zip(estimators, self._tuner.folds, strict=True))

    def curve(self) -> None:
        """The strengths are too few to draw."""

    def summary(self) -> dict[str, Any]:
        return {
            "tuned": ["terms", self._plain._path_parameter],
            "metric": self._metric,
            "trials": len(self._steps) * len(self._strengths),
            "folds": len(self._folds),
            "rows": len(self.sample),
            "not_converged": 0,
        }

    def gains(self) -> dict[str, Any]:
        """Each step's mean score, and what it gained over the one before."""
        if self._scores is None:
            return {"metric": self._metric, "steps": []}
        scores = _at_best_strengths(self._scores)
        scores = np.where(scores == NO_SCORE, np.nan, scores)
        steps = [
            {"name": name, "score": float(own.mean())}
            for name, own in zip(_STEPS, scores, strict=False)
        ]
        for step, gains in zip(steps[1:], np.diff(scores, axis=0), strict=True):
            step |= {"gain": float(gains.mean()), "standard_error": standard_error(gains)}
        return {"metric": self._metric, "steps": steps}

    def _is_promising(self) -> bool:
        """Whether any curve or pair stands out from noise. If none does, the folds are spared."""
        lines, curves = (self._whole.step(number, self._plain) for number in (0, 1))
        if curves.gain_over(lines) > _LEAST_GAIN:
            return True
        best = max((score for _, score in curves.ranked_pairs), default=0.0)
        return bool(best > _LEAST_GAIN + 2.0 * np.log(max(len(curves.columns.sides), 1)))

    def _choose_link(self) -> None:
        """For lines as `choose_link` would, since curves must beat that model; then for curves."""
        for fold in self._whole, *self._folds:
            fold.chosen = [self._plain] * len(_STEPS)
        if not (rival := log_link_estimator(self._plain, self.sample, self._tuner.folds)):
            return
        of_lines = bounded_scoring(self._metric, self._tuner.sample.target)
        # A few odd rows can decide a squared error, so the absolute error may break a tie.
        second = self._tuner.settings.metric or "neg_mean_absolute_error"
        trials = (0, of_lines), (1, self._scoring), (1, bounded_scoring(second, self.sample.target))

        def gains_of(fold: _Fold) -> list[float]:
            assert fold.split is not None
            test = fold.split[1]
            return [
                self._score(fold.step(number, rival), fold, test, scoring)[0]
                - self._score(fold.step(number, self._plain), fold, test, scoring)[0]
                for number, scoring in trials
            ]

        gains = np.array(side_by_side(gains_of, self._folds))
        others = [np.delete(gains, number, axis=0) for number in range(len(gains))]
        for fold, own in zip([self._whole, *self._folds], [gains, *others], strict=True):
            with_lines, with_curves, by_second = own.T
            if wins(with_lines):
                fold.chosen[0] = rival
            if wins(with_curves) or (wins(by_second) and not wins(-with_curves)):
                fold.chosen[1:] = rival, rival

    def _rows_within_range(self, fold: _Fold) -> Indices:
        """Of those held out. One far along a tail, where a curve is level, would outweigh the rest.

        In time, such rows are what the model will be asked about.
        """
        assert fold.split is not None
        test = fold.split[1]
        if self.sample.times is not None:
            return test
        limits = limits_of(extremes_of(fold.data.X), self.sample.quantities)
        within = np.delete(test, outside(self.sample.X[test], limits)[0])
        return within if 2 * len(within) > len(test) else test

    def _score(
        self,
        fitted: TermFit,
        fold: _Fold,
        test: Indices,
        scoring: Any,
        strengths: tuple[float, ...] = (1.0,),
    ) -> list[float]:
        """At each strength. The rows are placed on the knots once for all of them."""
        assert fold.split is not None
        model, task = fitted.model, fitted.evidence.likelihood.task
        pipeline = fold_pipeline(WithTerms(fitted.encoder, model), fold.data, scale=True)
        encode = pipeline[:-1].fit(fold.data.X).transform
        training, held = self._rows.take(fold.split[0]), self._rows.take(test)
        if family_of(model).has_events:  # the partial likelihood compares them with these
            training = replace(training, X=encode(training.X))
        scorer = held_out_scorer(model, task, scoring, training, replace(held, X=encode(held.X)))
        scores = [scorer(fitted.at_strength(each).model) for each in strengths]
        return list(np.nan_to_num(scores, nan=NO_SCORE, neginf=NO_SCORE))

    def _choice(self, without_fold: int | None = None) -> tuple[int, float]:
        """A step and a strength. Under auto, a step must beat the best before it."""
        assert self._scores is not None
        scores = self._scores
        if without_fold is not None and len(scores) > 1:
            scores = np.delete(scores, without_fold, axis=0)
        best, by_step = self._steps[-1], _at_best_strengths(scores)
        if self._asked == "auto":
            best = 0
            for step in self._steps[1:]:
                least = _LEAST_GAIN * abs(by_step[best].mean()) / len(self.sample)
                gains = by_step[step] - by_step[best]
                best = step if wins(gains) and gains.mean() > least else best
        return best, self._strengths[int(scores[:, best].mean(axis=0).argmax())]

    def _started(self, fold: _Fold, step: int, strength: float, growth: float) -> WithTerms:
        encoder, model = fold.step(step).at_strength(strength).pruned(growth)
        estimator = with_penalty(model, strength, growth * fold.data.total_weight)
        vars(estimator).update(coef_=model.coef_, intercept_=model.intercept_, warm_start=True)
        return WithTerms(encoder, estimator)


def _at_best_strengths(scores: Floats) -> Floats:
    """By step and fold."""
    best = scores.mean(axis=0).argmax(axis=1)
    return np.asarray(scores[:, np.arange(len(best)), best].T)


def _scoring(
    tuner: Tuner, plain: Any, sample: Dataset, positive: int
) -> tuple[str, Any, SearchRows]:
    """A metric's name, its scoring, and the rows. An accuracy would be too noisy to go by."""
    settings, rows = tuner.settings, search_rows(sample)
    if sample.target.labels and not settings.metric:
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        if plain.class_weight is not None:
            classes = np.arange(len(sample.target.labels))
            by_class = weigh_classes(plain.class_weight, classes, sample.y, weights)
            weights = weights * by_class[sample.y]
        return _LOG_LOSS, _LOG_LOSS, replace(rows, score_params={"sample_weight": weights})
    recipe = replace(tuner.recipe, estimator=plain)
    metric, scoring = choose_metric(recipe, sample, tuner.folds, settings, positive)
    if sample.target.never_negative and not family_of(plain).scorer:
        scoring = bounded_scoring(metric, sample.target)
    return metric, scoring, rows
