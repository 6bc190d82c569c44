"""The search behind PathCV, the CV estimators and table models: paths on the same folds."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from marginfit.estimators.linear.relaxation import blends_of
from marginfit.estimators.parameters import check_n_jobs
from marginfit.estimators.progress import progress, warn_of_short_fits
from marginfit.runtime.arrays import Array, Floats
from marginfit.runtime.threads import cores, using_cores
from marginfit.selection.grid import Grid, derive_grid
from marginfit.selection.path import Path, fits_along
from marginfit.selection.pipelines import final_model, with_model
from marginfit.selection.search.curve import curve_of, warn_at_edge
from marginfit.selection.search.parallel import count_at_once, run_all
from marginfit.selection.search.rows import SearchRows, Split
from marginfit.selection.search.scoring import held_out_scorer, name_scoring
from marginfit.selection.search.trials import Candidate, Fit, Trial, best_trial


@dataclass(frozen=True, slots=True)
class Outcome:
    """``trials[candidate][position]``; the one that was chosen; and its path on all rows."""

    trials: list[list[Trial]]
    chosen: Trial
    path: Path | None

    def table(self, entry: Callable[[Fit], Any]) -> Array:
        """By candidate, position and fold, for candidates whose grids are equally long."""
        return np.array([[list(map(entry, trial.fits)) for trial in path] for path in self.trials])


@dataclass(frozen=True, slots=True)
class Search:
    rows: SearchRows
    splits: Sequence[Split]
    scoring: Any
    n_jobs: int | None
    rule: str = "min"
    keeps_estimators: bool = False  # those of the folds

    def grid(self, estimator: Any, grid: Grid, depth: float | None = None) -> Floats:
        """Values that are not given come from all the rows, so that the folds share them."""
        if isinstance(grid, np.ndarray):
            return grid
        probe = clone(estimator)
        with using_cores(check_n_jobs(self.n_jobs)):
            task = self.rows.prepare(probe)
            return derive_grid(final_model(probe), task, grid, depth)

    def run(
        self, name: str, candidates: Sequence[Candidate], verbose: Any, refit: bool = True
    ) -> Outcome:
        """Try every candidate, choose by the rule, and warn of what the user can mend."""
        label, n_folds = name_scoring(candidates[0].estimator, self.scoring), len(self.splits)
        jobs: list[tuple[Candidate, Split | None]]
        jobs = [(candidate, split) for candidate in candidates for split in self.splits]
        # A lone candidate is sure to win, so its refit need not wait for the scores.
        refits_first = refit and len(candidates) == 1 and not candidates[0].blends
        with progress(name, len(jobs) + refit, "path", shown=verbose) as advance:
            if refits_first:
                on_all_rows, *paths = self._fit_paths([(candidates[0], None), *jobs], advance)
            else:
                on_all_rows, paths = [], self._fit_paths(jobs, advance)
            trials = []
            for k, candidate in enumerate(candidates):
                folds, variants = paths[k * n_folds : (k + 1) * n_folds], candidate.variants()
                for place, variant in enumerate(variants):
                    own = [fits[place :: len(variants)] for fits in folds]
                    trials.append(self._trials(variant, own, label))
            best = best_trial(list(chain(*trials)))
            if refit and not refits_first:
                (on_all_rows,) = self._fit_paths([(best.candidate, None)], advance)
        warn_of_short_fits(f"{name}'s", [fit.certificate for fit in chain(on_all_rows, *paths)])
        warn_at_edge(curve := best.curve)
        chosen = next(path[curve.chosen] for path in trials if best in path)
        estimators = tuple(fit.estimator for fit in on_all_rows)
        path = Path(curve.parameter, curve.grid, estimators) if refit else None
        return Outcome(trials, chosen, path)

    def whole_path(self, candidate: Candidate) -> list[Trial]:
        paths = self._fit_paths([(candidate, split) for split in self.splits])
        return self._trials(candidate, paths, name_scoring(candidate.estimator, self.scoring))

    def near_the_best(self, candidate: Candidate) -> list[Trial]:
        """One fold finds the best stretch of the path, and the others score only that.

        The stretch grows for as long as its end beats its neighbour on all folds.
        """
        *others, last = self.splits  # in time, the last has the most rows
        on_last = replace(self, splits=[last]).whole_path(candidate)
        curve = replace(on_last[0].curve, scoring=f"{on_last[0].curve.scoring} on one fold")
        found: dict[int, Trial] = {}
        wanted = [curve.chosen - 1, curve.chosen, curve.chosen + 1]
        while wanted := [k for k in wanted if 0 <= k < len(curve.grid) and k not in found]:
            stretch = replace(candidate, grid=curve.grid[wanted])
            paths = self._fit_paths([(stretch, split) for split in others])
            for position, *fits in zip(wanted, *paths, strict=True):
                fits += on_last[position].fits
                found[position] = Trial(candidate, curve, position, fits)
            low, high, wanted = min(found), max(found), []
            if found[low].beats(found[low + 1]):
                wanted.append(low - 1)
            if found[high].beats(found[high - 1]):
                wanted.append(high + 1)
        return [found[position] for position in sorted(found)]

    def _trials(self, candidate: Candidate, paths: list[list[Fit]], label: str) -> list[Trial]:
        """From one path for each fold."""
        scores = np.array([[fit.score for fit in path] for path in paths])
        parameter = final_model(candidate.estimator)._path_parameter
        curve = curve_of(parameter, candidate.grid, scores, label, self.rule)
        by_position = enumerate(zip(*paths, strict=True))
        return [Trial(candidate, curve, position, fits) for position, fits in by_position]

    def _fit_paths(
        self,
        jobs: Sequence[tuple[Candidate, Split | None]],
        advance: Callable[[], None] = lambda: None,
    ) -> list[list[Fit]]:
        at_once = count_at_once(final_model(jobs[0][0].estimator), self.rows.X)
        fit_path = replace(self, splits=())._fit_path  # a worker is sent only its own split
        return run_all(fit_path, jobs, at_once, check_n_jobs(self.n_jobs), advance)

    def _fit_path(self, candidate: Candidate, split: Split | None) -> list[Fit]:
        """On a fold's training rows, with scores; with no split, on all rows.

        The fits are in the order of the grid, and then of any blends.
        """
        estimator, started = clone(candidate.estimator), time.perf_counter()
        model, scorer = final_model(estimator), None
        if split is None:
            task = self.rows.prepare(estimator)
        else:
            model.n_jobs = cores()  # for its predictions
            columns = split[0] if get_tags(estimator).input_tags.pairwise else None
            train, test = self.rows.take(split[0], columns), self.rows.held_out(split[1], columns)
            task = train.prepare(estimator)
            scorer = held_out_scorer(estimator, task, self.scoring, train, test)
        fits, is_kept = {}, self.keeps_estimators or split is None
        for position, point in fits_along(model, task, candidate.grid, quiet=True):
            variants = blends_of(point, task, candidate.blends) if candidate.blends else [point]
            for place, fitted in enumerate(variants):
                solved = time.perf_counter()
                score = scorer(fitted) if scorer else np.nan
                seconds = solved - started, time.perf_counter() - solved
                kept = with_model(estimator, fitted) if is_kept else None
                fits[position, place] = Fit(kept, fitted.certificate_, score, *seconds)
                started = time.perf_counter()
        return [fits[key] for key in sorted(fits)]
