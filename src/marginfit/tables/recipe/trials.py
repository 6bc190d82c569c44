"""Scores on every fold for the settings that the user left open, a path at a time."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from marginfit.runtime.arrays import Floats
from marginfit.selection.search.curve import ValidationCurve
from marginfit.selection.search.rows import Rows
from marginfit.selection.search.run import Candidate, Run, Search
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.progress import Progress
from marginfit.tables.recipe.candidates import Recipe, is_large
from marginfit.tables.recipe.families import fold_pipeline
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.splits import Split

_LONE_PATH_POINTS, _LINEAR_POINTS, _KERNEL_POINTS = 20, 12, 8
# Fits that only rank settings need fewer digits than the one that is kept.
_SEARCH_TOL = 1e-4
# The fits of a path are kept, to predict the held-out rows, if each has at most so many weights.
_KEPT_WEIGHTS = 100_000
# With fewer held-out rows outside the largest class, one fold's scores are too noisy to go by.
_FEWEST_MINORITY_ROWS = 500


@dataclass(frozen=True, slots=True)
class Trial:
    parameters: dict[str, Any]
    fold_scores: Floats
    curve: ValidationCurve  # of the path that it lies on
    fits: list[Pipeline]  # one for each fold, or none
    n_short: int  # of the folds' fits, which did not converge


def best_trial(trials: list[Trial], without_fold: int | None = None) -> Trial:
    scores = np.array([trial.fold_scores for trial in trials])
    means = (scores if without_fold is None else np.delete(scores, without_fold, 1)).mean(axis=1)
    if np.isnan(means).all():
        raise ValueError("No setting could be scored. Choose another --metric, or fewer --folds.")
    # Rounding lets ties go to the first trial, which has the strongest penalty.
    return trials[int(np.nanargmax(means.astype(np.float32)))]


def all_tie(trials: list[Trial]) -> bool:
    return len(trials) > 1 and not np.ptp([trial.fold_scores for trial in trials], axis=0).any()


@dataclass(frozen=True, slots=True)
class Trials:
    recipe: Recipe
    sample: Dataset
    folds: list[Split]
    scoring: Any
    settings: Settings

    def run(self, progress: Progress) -> list[Trial]:
        """A path along the strength for each candidate of one setting after another."""
        choices, settings = self.recipe.candidates, self.settings
        # Fits that stop short are counted, and the edge of a grid is no fault of the user's.
        with progress("Tuning", "paths") as advance, warnings.catch_warnings(action="ignore"):
            current = {key: candidates[0] for key, candidates in choices.items()}
            trials = self._path(current)
            advance(1)
            for key, candidates in choices.items():
                for value in candidates[1:]:
                    # A linear SVM's smaller exponents cost more, and often win only by chance.
                    is_optional = key == "p" and not (settings.p or settings.has_kernel)
                    if is_optional and not self._helps(current | {key: value}, best_trial(trials)):
                        break
                    trials += self._path(current | {key: value})
                    advance(1)
                current[key] = best_trial(trials).parameters[key]
        return trials

    @property
    def _tol(self) -> float:
        return float(max(self.recipe.estimator.tol, _SEARCH_TOL))

    def _helps(self, parameters: dict[str, Any], best: Trial) -> bool:
        """Tried at the best C, and at the next weaker penalty on its path."""
        grid = np.sort(best.curve.grid)
        probes = self._whole(parameters, grid[grid >= best.parameters["C"]][:2])
        return _is_clearly_better(best_trial(probes).fold_scores, best.fold_scores)

    def _path(self, parameters: dict[str, Any]) -> list[Trial]:
        if self.recipe.strengths:
            return self._whole(parameters, np.array(self.recipe.strengths, np.float64))
        if self.settings.has_kernel:
            return self._whole(parameters, _KERNEL_POINTS)
        if not is_large(sample := self.sample):
            points = _LINEAR_POINTS if self.recipe.candidates else _LONE_PATH_POINTS
            return self._whole(parameters, points)
        sizes = np.bincount(sample.y[self.folds[-1][1]])
        if sizes.sum() - sizes.max() < _FEWEST_MINORITY_ROWS:
            return self._whole(parameters, _LINEAR_POINTS)
        return self._near_the_best(parameters)

    def _whole(self, parameters: dict[str, Any], grid: Floats | int) -> list[Trial]:
        runs, curve = self._search(parameters, grid, self.folds)
        return [
            self._trial(parameters, curve, point, [(run, point) for run in runs])
            for point in range(len(curve.grid))
        ]

    def _near_the_best(self, parameters: dict[str, Any]) -> list[Trial]:
        """One fold finds the best stretch of the path, and the others score only that.

        The stretch grows for as long as its end is clearly the best on all folds.
        """
        *others, last = self.folds  # in time, the last has the most rows
        (full_run,), curve = self._search(parameters, _LINEAR_POINTS, [last])
        curve = replace(curve, scoring=f"{curve.scoring} on one fold")
        found: dict[int, Trial] = {}
        points, grid = [curve.chosen - 1, curve.chosen, curve.chosen + 1], curve.grid
        while points := [k for k in points if 0 <= k < len(grid) and k not in found]:
            runs, _ = self._search(parameters, grid[points], others)
            for place, point in enumerate(points):
                fits = [*((run, place) for run in runs), (full_run, point)]
                found[point] = self._trial(parameters, curve, point, fits)
            low, high = min(found), max(found)
            points = [
                2 * end - inner
                for end, inner in ((low, low + 1), (high, high - 1))
                if _is_clearly_better(found[end].fold_scores, found[inner].fold_scores)
            ]
        return [found[point] for point in sorted(found)]

    def _search(
        self, parameters: dict[str, Any], grid: Floats | int, folds: list[Split]
    ) -> tuple[list[Run], ValidationCurve]:
        sample, settings, model = self.sample, self.settings, clone(self.recipe.estimator)
        model.set_params(tol=self._tol, **parameters)
        pipeline = fold_pipeline(model, sample, settings.scale)
        n_classes, weights = len(sample.target.labels), sample.weights
        classes, codes = (np.arange(n_classes), sample.y) if n_classes else (None, None)
        scored = {} if weights is None else {"sample_weight": weights}
        rows = Rows(sample.X, sample.answers, weights, {}, scored, classes, codes, sample.offset)
        keeps = not settings.has_kernel and sample.width * max(n_classes - 1, 1) <= _KEPT_WEIGHTS
        search = Search("", self.scoring, settings.jobs, False, refit=False, keep_paths=keeps)
        outcome = search.run([Candidate.of(pipeline, grid, rows, settings.jobs)], rows, folds)
        return outcome.runs[0], outcome.curve

    def _trial(
        self,
        parameters: dict[str, Any],
        curve: ValidationCurve,
        point: int,
        fits: list[tuple[Run, int]],
    ) -> Trial:
        """``fits`` has each fold's run, and the place of this point in it."""
        return Trial(
            parameters | {curve.parameter: float(curve.grid[point])},
            np.array([run.scores[place] for run, place in fits]),
            replace(curve, chosen=point),
            [run.path.estimator(place) for run, place in fits if run.path],
            sum(bool(run.n_short and run.gaps[place] > self._tol) for run, place in fits),
        )


def _is_clearly_better(scores: Floats, others: Floats) -> bool:
    gains = scores - others
    return bool(gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains)))
