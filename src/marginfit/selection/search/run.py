"""The search behind PathCV and the CV estimators: a path for each candidate and fold."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from marginfit.estimators.parameters import check_n_jobs
from marginfit.estimators.progress import progress, warn_of_short_fits
from marginfit.problem.certificate import Certificate
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import cores, using_cores
from marginfit.selection.grid import Grid, derive_grid
from marginfit.selection.path import Path, as_path, fits_along
from marginfit.selection.pipelines import final_model, prepare
from marginfit.selection.search.curve import ValidationCurve, curve_of, first_best, warn_at_edge
from marginfit.selection.search.parallel import run_all, should_overlap
from marginfit.selection.search.rows import Rows, Split
from marginfit.selection.search.scoring import held_out_scorer, name_scoring


@dataclass(frozen=True, slots=True)
class Candidate:
    """An unfitted estimator, and the values of C or alpha to try it at."""

    estimator: Any
    grid: Floats

    @classmethod
    def of(
        cls, estimator: Any, grid: Grid, rows: Rows, n_jobs: int | None, depth: float | None = None
    ) -> Candidate:
        """A grid that is not given comes from all the rows, so that the folds share it."""
        if isinstance(grid, np.ndarray):
            return cls(estimator, grid)
        probe = clone(estimator)
        with using_cores(check_n_jobs(n_jobs)):
            task = prepare_fold(probe, rows)
            return cls(estimator, derive_grid(final_model(probe), task, grid, depth))


@dataclass(frozen=True, slots=True)
class Run:
    """One candidate's path on one fold. Each array has an entry for each value of the grid."""

    scores: Floats
    certificates: list[Certificate]
    fit_seconds: Floats
    score_seconds: Floats
    path: Path | None

    @property
    def gaps(self) -> Floats:
        return np.array([each.relative_gap for each in self.certificates])

    @property
    def n_short(self) -> int:
        """Of the fits that did not converge."""
        return sum(not each.converged for each in self.certificates)


@dataclass(frozen=True, slots=True)
class Outcome:
    """``runs[candidate][fold]``; then the best candidate, its curve, and its path on all rows."""

    runs: list[list[Run]]
    best: int
    curve: ValidationCurve
    path: Path | None

    @property
    def winner(self) -> Any:
        """The chosen model, fitted on all rows."""
        assert self.path is not None
        return self.path.estimator(self.curve.chosen)


@dataclass(frozen=True, slots=True)
class Search:
    name: str
    scoring: Any
    n_jobs: int | None
    verbose: Any
    rule: str = "min"
    refit: bool = True
    keep_paths: bool = False  # those of the folds

    def run(self, candidates: Sequence[Candidate], rows: Rows, splits: Sequence[Split]) -> Outcome:
        label = name_scoring(candidates[0].estimator, self.scoring)
        n_jobs, n_folds = check_n_jobs(self.n_jobs), len(splits)
        jobs: list[tuple[Any, ...]] = [
            (candidate, rows, split) for candidate in candidates for split in splits
        ]
        overlap = should_overlap(final_model(candidates[0].estimator), rows.X)
        with progress(self.name, len(jobs) + self.refit, "path", shown=self.verbose) as advance:
            # A lone candidate is sure to win, so its refit need not wait for the scores.
            early = [(candidates[0], rows, None)] * (self.refit and len(candidates) == 1)
            done = run_all(self._fit, early + jobs, overlap, n_jobs, advance)
            whole, done = done[: len(early)], done[len(early) :]
            runs = [done[start : start + n_folds] for start in range(0, len(done), n_folds)]
            best, curve = self._choose(candidates, runs, label)
            if self.refit and not whole:
                last = [(candidates[best], rows, None)]
                whole = run_all(self._fit, last, overlap, n_jobs, advance)
        certificates = [each for run in whole + done for each in run.certificates]
        warn_of_short_fits(f"{self.name}'s", certificates)
        warn_at_edge(curve)
        return Outcome(runs, best, curve, whole[0].path if whole else None)

    def _fit(self, candidate: Candidate, rows: Rows, split: Split | None) -> Run:
        """The path on a fold's training rows, with its scores; with no split, on all rows."""
        clock, estimator, grid = time.perf_counter(), clone(candidate.estimator), candidate.grid
        model, score = final_model(estimator), None
        if split is None:
            task = prepare_fold(estimator, rows)
        else:
            model.n_jobs = cores()  # for its predictions
            columns = split[0] if get_tags(estimator).input_tags.pairwise else None
            train, test = (rows.take(part, columns) for part in split)
            task = prepare_fold(estimator, train)
            score = held_out_scorer(estimator, task, self.scoring, train, test)
        scores, fit_seconds, score_seconds = np.zeros((3, len(grid)))
        fits, certificates, keeps = {}, {}, self.keep_paths or split is None
        for index, fitted in fits_along(model, task, grid, quiet=True):
            fitted_at = time.perf_counter()
            scores[index] = score(fitted) if score else np.nan
            certificates[index] = fitted.certificate_
            if keeps:
                fits[index] = fitted
            fit_seconds[index], clock = fitted_at - clock, time.perf_counter()
            score_seconds[index] = clock - fitted_at
        path = as_path(estimator, grid, fits) if keeps else None
        in_order = [certificates[index] for index in range(len(grid))]
        return Run(scores, in_order, fit_seconds, score_seconds, path)

    def _choose(
        self, candidates: Sequence[Candidate], runs: list[list[Run]], label: str
    ) -> tuple[int, ValidationCurve]:
        tables = [np.array([run.scores for run in folds]) for folds in runs]
        peaks = np.array([np.fmax.reduce(table.mean(axis=0)) for table in tables])
        if np.isnan(peaks).all():
            raise ValueError(
                "Every candidate has a score of NaN on some fold. Use fewer folds, so that each "
                "has several rows and every class, or another scoring."
            )
        best = first_best(peaks)
        model, grid = final_model(candidates[best].estimator), candidates[best].grid
        return best, curve_of(model._path_parameter, grid, tables[best], label, self.rule)


def prepare_fold(estimator: Any, rows: Rows) -> Any:
    """The task of an estimator that is ours to change."""
    if rows.absent_classes:
        model = final_model(estimator)
        model.class_weight = rows.class_weight(model.class_weight)
    return prepare(estimator, rows.X, rows.y, rows.weights, rows.step_params, rows.offset)
