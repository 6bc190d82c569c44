"""Which paths the search is given for a table: those of one setting after another."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from marginfit.estimators.linear.least_squares import Ridge
from marginfit.runtime.arrays import Floats
from marginfit.selection.grid import Grid
from marginfit.selection.search.curve import ValidationCurve
from marginfit.selection.search.rows import SearchRows, Split
from marginfit.selection.search.run import Search
from marginfit.selection.search.trials import Candidate, Trial, best_trial
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.progress import progress
from marginfit.tables.recipe.candidates import Recipe, is_large
from marginfit.tables.recipe.held_out import fold_pipeline
from marginfit.tables.recipe.kernel_cost import tunes_on_exact_fits
from marginfit.tables.recipe.metric import check_defined, check_varies
from marginfit.tables.recipe.settings import Settings

_LONE_PATH_POINTS, _LINEAR_POINTS, _KERNEL_POINTS = 20, 12, 8
# Fits that only rank settings need fewer digits than the one that is kept.
SEARCH_TOL = 1e-4
# Scores that differ by a smaller share are a tie, which goes to the strongest penalty.
_TIE = 5e-8
# The fits of a path are kept, to predict the held-out rows, if each has at most so many weights.
_KEPT_WEIGHTS = 100_000
# With fewer held-out rows outside the largest class, one fold's scores are too noisy to go by.
_FEWEST_MINORITY_ROWS = 500


@dataclass
class Tuner:
    """Until it has run, or if the recipe leaves nothing open, the recipe's estimator is best."""

    recipe: Recipe
    sample: Dataset
    folds: list[Split]
    settings: Settings
    n_rows: int | None = None  # of the final fit, if the sample is not all of them
    extremes: Floats | None = None  # of the columns, if curves must reach beyond the sample
    is_quick: bool = False  # whether one fold alone runs the whole path
    metric: str = ""
    trials: list[Trial] = field(default_factory=list)

    def run(self, metric: str, scoring: Any) -> Self:
        if not self.recipe.tuned:
            return self
        self.metric, search = metric, self._search(scoring)
        current = {key: values[0] for key, values in self.recipe.candidates.items()}
        # A linear SVM's smaller exponents cost more, and often win only by chance.
        probes_p = not (self.settings.p or self.settings.has_kernel)
        # Fits that stop short are counted in the summary.
        with progress("Tuning", "paths") as advance, warnings.catch_warnings(action="ignore"):
            self.trials = self._path(search, current)
            check_defined(metric, self._scores())
            advance(1)
            for key, values in self.recipe.candidates.items():
                for value in values[1:]:
                    setting = current | {key: value}
                    if key == "p" and probes_p and not self._is_promising(search, setting):
                        break
                    self.trials += self._path(search, setting)
                    advance(1)
                current[key] = self._best().candidate.setting[key]
        check_varies(metric, self._scores(), self.sample, self.settings)
        return self

    def best_estimator(self, n_rows: int | None = None, without_fold: int | None = None) -> Any:
        """Unfitted, for the final fit or for one on ``n_rows``."""
        estimator = clone(self.recipe.estimator)
        if self.trials:
            best = self._best(without_fold)
            setting, strength = best.candidate.setting, self._final_grid(best)[best.position]
            if n_rows:
                strength *= self._strength_ratio(setting) / self._strength_ratio(setting, n_rows)
            estimator.set_params(**setting, **{best.curve.parameter: float(strength)})
        return estimator

    def fold_estimators(self) -> list[tuple[Any, Split]]:
        """The best score is too optimistic, so each fold gets what did best on the others."""
        estimators = []
        for number, fold in enumerate(self.folds):
            kept = self._best(number).fits[number].estimator if self.trials else None
            unfitted = self.best_estimator(len(fold[0]), without_fold=number)
            estimators.append((unfitted if kept is None else kept, fold))
        return estimators

    def curve(self) -> ValidationCurve | None:
        if not self.trials:
            return None
        best = self._best()
        return replace(best.curve, grid=self._final_grid(best), chosen=best.position)

    def summary(self) -> dict[str, Any] | None:
        if not self.trials:
            return None
        fits = (fit for trial in self.trials for fit in trial.fits)
        return {
            "tuned": self.recipe.tuned,
            "metric": self.metric,
            "trials": len(self.trials),
            "folds": len(self.folds),
            "rows": len(self.sample),
            "not_converged": sum(not fit.certificate.converged for fit in fits),
        }

    def _scores(self) -> Floats:
        return np.array([trial.scores for trial in self.trials])

    def _best(self, without_fold: int | None = None) -> Trial:
        return best_trial(self.trials, without_fold, _TIE)

    def _strength_ratio(self, setting: Mapping[str, Any], n_rows: int | None = None) -> float:
        """A strength in the folds, over the one that suits the final fit or one on ``n_rows``.

        C, a prior and Ridge's alpha stand beside a sum of losses, so more rows outweigh them.
        Any other alpha stands beside a mean, and has to fall: as 1/n under L2, which keeps the
        prior, and as 1/√n under L1, as the noise in a column's correlation does.
        """
        estimator = self.recipe.estimator
        if not self.n_rows or self.recipe.strength != "alpha" or isinstance(estimator, Ridge):
            return 1.0
        growth = (n_rows or self.n_rows) / np.mean([len(train) for train, _ in self.folds])
        return float(growth ** (1.0 - setting.get("l1_ratio", estimator.l1_ratio) / 2.0))

    def _final_grid(self, trial: Trial) -> Floats:
        """The strengths of its path, as they suit the final fit. The user's are given for that."""
        if self.recipe.strengths:
            return np.array(self.recipe.strengths, np.float64)
        return trial.curve.grid / self._strength_ratio(trial.candidate.setting)

    def _search(self, scoring: Any) -> Search:
        rows, n_classes = search_rows(self.sample), len(self.sample.target.labels)
        n_weights = self.sample.width * max(n_classes - 1, 1)
        keeps = not self.settings.has_kernel and n_weights <= _KEPT_WEIGHTS
        return Search(rows, self.folds, scoring, self.settings.jobs, keeps_estimators=keeps)

    def _path(self, search: Search, setting: dict[str, Any]) -> list[Trial]:
        grid: Grid = _LINEAR_POINTS
        if self.recipe.strengths:
            grid = np.array(self.recipe.strengths, np.float64) * self._strength_ratio(setting)
        elif self.settings.has_kernel:
            grid = _KERNEL_POINTS
        elif self.is_quick:
            return search.near_the_best(self._candidate(search, setting, grid))
        elif is_large(self.sample):
            sizes = np.bincount(self.sample.y[self.folds[-1][1]])
            if sizes.sum() - sizes.max() >= _FEWEST_MINORITY_ROWS:
                return search.near_the_best(self._candidate(search, setting, grid))
        elif not self.recipe.candidates:
            grid = _LONE_PATH_POINTS
        return search.whole_path(self._candidate(search, setting, grid))

    def _is_promising(self, search: Search, setting: dict[str, Any]) -> bool:
        """Tried at the best C, and at the next weaker penalty on its path."""
        best = self._best()
        grid = np.sort(best.curve.grid)
        probes = search.whole_path(self._candidate(search, setting, grid[grid >= best.value][:2]))
        return best_trial(probes, rounding=_TIE).beats(best)

    def _candidate(self, search: Search, setting: dict[str, Any], grid: Grid) -> Candidate:
        model = clone(self.recipe.estimator)
        model.set_params(tol=max(model.tol, SEARCH_TOL), **setting)
        if tunes_on_exact_fits(self.settings.landmarks, len(self.sample)):
            model.set_params(n_landmarks=None)
        pipeline = self._pipeline(model)
        return Candidate(pipeline, search.grid(pipeline, grid), dict(setting))

    def _pipeline(self, model: Any) -> Any:
        return fold_pipeline(model, self.sample, self.settings.scale)


def search_rows(sample: Dataset) -> SearchRows:
    rows = SearchRows(sample.X, sample.answers, sample.weights, sample.offset, sample.cox_strata)
    if sample.weights is not None:
        rows = replace(rows, score_params={"sample_weight": sample.weights})
    if n_classes := len(sample.target.labels):
        rows = replace(rows, classes=np.arange(n_classes), codes=sample.y)
    return rows
