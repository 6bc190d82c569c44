"""Stability selection: the columns that an L1 model picks on most halves of the rows."""

import math
from dataclasses import field
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import WARN
from sklearn.utils.validation import check_is_fitted

from marginfit._stored import Storable
from marginfit.estimators import inputs
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.families.base import family_of
from marginfit.estimators.folds import deal_folds, rarest_strata
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.linear.columns import check_column_order, check_feature_groups
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.parameters import check_count, check_n_jobs, check_share
from marginfit.estimators.penalty_factor import check_penalty_factor
from marginfit.estimators.progress import progress, warn_of_short_fits
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.estimators.state import all_or_nothing
from marginfit.estimators.survival.inputs import number_labels
from marginfit.problem.certificate import Certificate
from marginfit.runtime.arrays import EPSILON, Floats, Indices, Mask
from marginfit.runtime.threads import using_cores
from marginfit.selection.correlated import correlated_groups
from marginfit.selection.grid import Grid, check_grid, derive_grid, problems_at
from marginfit.selection.path import fits_along
from marginfit.selection.routing import Params, router
from marginfit.selection.search.parallel import count_at_once, run_all
from marginfit.selection.search.rows import SearchRows

# Meinshausen and Bühlmann pick √(0.8 p) of p columns: at a threshold of 0.9, at most one false
# column is then expected.
_PICKED_SQUARED_PER_COLUMN = 0.8


@with_constructor
class StabilitySelection(MetaEstimatorMixin, SelectorMixin, BaseEstimator, Storable):
    """Keep the columns that an L1 model picks on most random halves of the rows.

    On each half the model's path is followed from the strongest penalty, and the first columns to
    enter get a vote. Near copies split their votes, so they are also counted as a group: it gets
    a vote when any member does, and all its members are kept if it reaches the threshold.

    Parameters
    ----------
    estimator : estimator
        A linear model of marginfit with an L1 or elastic-net penalty. Its own C or alpha is not
        used. Scale the columns first, since a penalty favours those in large units.
    n_picks : int, optional
        The most columns that one half votes for, besides the unpenalised ones. By default
        √(0.8 n_features), or no limit if ``grid`` lists values. Each of the model's
        ``feature_groups`` is picked whole, and counts as one column here and in the bound.
    grid : array-like or int, optional
        The values of C or alpha to follow on each half, as for ``fit_path``.
    threshold : float
        The least share of the votes that keeps a column or a group.
    min_correlation : float or None
        Columns form a group if every pair's correlation is this large in size. None forms none.
    n_subsamples : int
        The number of halves. They are drawn in complementary pairs, and keep the classes or
        events in proportion.
    random_state : int or RandomState, optional
        Seeds the halves. None is the same as 0.
    n_jobs : int, optional
        The cores to use. By default the model's own ``n_jobs``.
    verbose : int
        Whether to show a progress bar.

    Attributes
    ----------
    frequencies_ : ndarray of shape (n_features,)
        The share of the halves that picked each column.
    groups_ : list of ndarray
        The column numbers of each group, among the columns that had any vote.
    group_frequencies_ : ndarray of shape (n_groups,)
        The share of the halves that picked any member of each group.
    false_picks_bound_ : float
        A bound on the expected number of irrelevant columns that reach ``threshold``.
    """

    estimator: Any = field(kw_only=False)
    n_picks: int | None = None
    grid: Any = None
    threshold: float = 0.6
    min_correlation: float | None = 0.9
    n_subsamples: int = 100
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    # A pipeline that weighs only its other steps must go on working.
    __metadata_request__fit: ClassVar = {"sample_weight": WARN, "groups": WARN, "offset": WARN}

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Count the votes of all the halves.

        ``params`` may hold ``sample_weight`` and ``offset``, which go to the model with its rows,
        and ``groups``, labels of rows that must stay in the same half.
        """
        self._check_parameters()
        with all_or_nothing(self):
            self._count_votes(X, y, params)
        return self

    @property
    def false_picks_bound_(self) -> float:
        """``picks² / ((2 threshold - 1) d)``, for a half's mean picks among d penalised columns.

        This is the bound of Meinshausen and Bühlmann (2010). It assumes that irrelevant columns
        are all equally likely to be picked, and that the model picks no worse than chance. It
        does not cover columns that are kept only through their group, and is infinite unless
        ``threshold`` is above 0.5.
        """
        check_is_fitted(self, "frequencies_")
        factor, shares = self.estimator.penalty_factor, self.frequencies_
        units = self._units(len(shares))
        shares = shares[units if factor is None else units[np.asarray(factor)[units] > 0.0]]
        margin = 2.0 * check_share("threshold", self.threshold, "Try 0.6.") - 1.0
        return float(shares.sum() ** 2 / (margin * len(shares))) if margin > 0.0 else math.inf

    def get_metadata_routing(self) -> Any:
        """The requests of this selector, and of its model."""
        return router(self, super().get_metadata_routing(), self.estimator, scoring="none")

    def _units(self, width: int) -> Indices:
        """One column for each of the model's ``feature_groups``, or else all that it may use."""
        given = self.estimator.penalty_factor
        factor = np.ones(width) if given is None else check_penalty_factor(given, width)
        groups = check_feature_groups(self.estimator, factor)
        units = np.arange(width) if groups is None else np.unique(groups, return_index=True)[1]
        return units[factor[units] < np.inf]

    def _count_votes(self, X: Any, y: Any, params: Params) -> None:
        grid, X = check_grid(self.grid), inputs.check_features(self, X, reset=True)
        check_column_order(self.estimator, getattr(self, "feature_names_in_", None))
        rows = SearchRows.of(self, X, y, params)
        halves, n_picks = self._halves(rows, rows.split_params.get("groups")), self.n_picks
        if n_picks is None:
            few = math.ceil(math.sqrt(_PICKED_SQUARED_PER_COLUMN * len(self._units(X.shape[1]))))
            n_picks = X.shape[1] if isinstance(grid, np.ndarray) else few
        n_jobs = self.estimator.n_jobs if self.n_jobs is None else self.n_jobs
        n_jobs = check_n_jobs(n_jobs)
        jobs = [(self.estimator, rows, half, grid, n_picks) for half in halves]
        with progress(type(self).__name__, len(jobs), "half", shown=self.verbose) as advance:
            at_once = count_at_once(self.estimator, X)
            picks, certificates = zip(*run_all(_vote, jobs, at_once, n_jobs, advance), strict=True)
        warn_of_short_fits(f"{type(self).__name__}'s", list(chain(*certificates)))
        votes = np.array(picks)
        self.frequencies_ = votes.mean(axis=0)
        self.groups_: list[Indices] = []
        if self.min_correlation is not None:
            with using_cores(n_jobs):
                voted = np.flatnonzero(self.frequencies_)
                self.groups_ = correlated_groups(X, voted, self.min_correlation, rows.weights)
        self.group_frequencies_ = np.array([votes[:, each].any(1).mean() for each in self.groups_])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.required = True, True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def transform(self, X: Any) -> Any:
        """The selected columns of X."""
        check_sparse(X)
        return super().transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """X with columns of zeros in place of those that were not selected."""
        check_sparse(X)
        return super().inverse_transform(X)

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "frequencies_")
        threshold = check_share("threshold", self.threshold, "Try 0.6.")
        support: Mask = self.frequencies_ >= threshold
        for group, frequency in zip(self.groups_, self.group_frequencies_, strict=True):
            support[group] |= frequency >= threshold
        return support

    def _check_parameters(self) -> None:
        if not isinstance(self.estimator, LinearModel):
            raise TypeError(
                f"{type(self.estimator).__name__} is not a linear model of marginfit. Use one such "
                "as marginfit.Lasso(), and put any preprocessing before the selector."
            )
        check_share("threshold", self.threshold, "Try 0.6.")
        if self.min_correlation is not None:
            check_share("min_correlation", self.min_correlation, "Try 0.9.")
        check_count("n_subsamples", self.n_subsamples, "Try 100.")
        if self.n_picks is not None:
            check_count("n_picks", self.n_picks, "Or leave it out.")

    def _halves(self, rows: SearchRows, groups: Any = None) -> list[Indices]:
        """Each deals out whole units: the ``groups``, or else rows with their duplicates."""
        n_rows = rows.X.shape[0]
        kept = np.arange(n_rows) if rows.weights is None else np.flatnonzero(rows.weights)
        labels = rows.originals() if groups is None else number_labels("groups", groups, n_rows)[1]
        units = np.unique(labels[kept], return_inverse=True)[1]
        if groups is not None and not units.any():
            raise ValueError("groups has only one label. Give at least two, for the two halves.")
        strata = np.zeros(units.max() + 1, np.intp)
        if rows.fold_strata is not None:
            strata = rarest_strata(rows.fold_strata[kept], units)
        # The only unit of a class goes to both halves, so that neither lacks the class.
        is_lone = np.bincount(strata)[strata] == 1
        random = check_random_state(0 if self.random_state is None else self.random_state)
        halves: list[Indices] = []
        while len(halves) < self.n_subsamples:
            ranks = random.permutation(len(strata)).argsort()
            is_first = deal_folds(strata, ranks, 2) == 0
            halves += [kept[(side | is_lone)[units]] for side in (is_first, ~is_first)]
        return halves[: self.n_subsamples]


def _vote(
    estimator: Any, rows: SearchRows, half: Indices, grid: Grid, n_picks: int
) -> tuple[Mask, list[Certificate]]:
    """The columns that cannot be dropped, and the first ``n_picks`` others to enter the path."""
    model, rows = clone(estimator), rows.take(half)
    task = rows.prepare(model)
    penalty = problems_at(model, task, 1.0)[0].penalty
    if not penalty.dual_norm(np.ones(penalty.l2.shape)) > 0.0:
        raise ValueError(
            f"This {type(model).__name__} has no L1 penalty, so it drops no column. Use Lasso, "
            "penalty='l1', an l1_ratio above 0 or a Laplace prior."
        )
    width = task.design.n_features
    picked: Mask = task.factor[:width] == 0.0
    units = np.arange(width) if task.groups is None else task.groups
    if task.bounds is not None:
        picked |= (task.bounds[0, :width] > 0.0) | (task.bounds[1, :width] < 0.0)
    values = grid if isinstance(grid, np.ndarray) else derive_grid(model, task, grid)
    certificates, spreads = [], _spreads(model, task)[:width]
    for _, fitted in fits_along(model, task, values, quiet=True):
        certificates.append(fitted.certificate_)
        weights = np.abs(fitted.coef_).reshape(-1, width).max(axis=0)
        # Of those that enter within one step, the ones that have gone furthest came first.
        reach = np.bincount(units, weights * spreads * ~picked)
        new = np.flatnonzero(reach)
        new = new[np.argsort(-reach[new], kind="stable")][:n_picks]
        picked[np.isin(units, new)], n_picks = True, n_picks - len(new)
        if n_picks == 0 or picked.all():
            break
    return picked, certificates


def _spreads(model: Any, task: LinearTask) -> Floats:
    """The columns' weighted norms, about their means if the model ignores a shift."""
    design, weights = task.design, task.data.row_weights
    squares = design.gram_diagonal(weights)
    is_centred = design.intercept or family_of(model).has_events
    of_means = is_centred * design.rmatvec(weights) ** 2 / weights.sum()
    return np.asarray(np.sqrt(np.maximum(squares - of_means, EPSILON * squares)))
