"""The user's own penalty or model, tuned on the terms that each fold has found."""

from dataclasses import dataclass, fields, replace
from typing import Any

from sklearn.base import clone

from marginfit.runtime.arrays import Floats
from marginfit.selection.search.rows import Split
from marginfit.selection.search.run import Search
from marginfit.selection.search.trials import Candidate, Fit
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.recipe.held_out import WithTerms, fold_pipeline
from marginfit.tables.recipe.terms import TermSearch
from marginfit.tables.recipe.tuner import Tuner
from marginfit.tables.terms.encoder import TermEncoder


@dataclass(kw_only=True)
class TermTuner(Tuner):
    found: TermSearch
    # By a fold's first held-out row; and under None, that of the whole sample.
    encoders: dict[int | None, TermEncoder]

    @classmethod
    def of(cls, tuner: Tuner, found: TermSearch) -> "TermTuner":
        encoders = {_key(split): each.encoder for each, split in found.fold_estimators()}
        encoders[None] = found.best_estimator().encoder
        if hasattr(tuner.recipe.estimator, "noise_std") and not tuner.settings.noise_std:
            tuner.recipe.estimator.noise_std = found.dispersion**0.5  # lines left more unexplained
        return cls(**vars(tuner), found=found, encoders=encoders)

    def best_estimator(self, n_rows: int | None = None, without_fold: int | None = None) -> Any:
        split = None if without_fold is None else self.folds[without_fold]
        return _with_terms(super().best_estimator(n_rows, without_fold), self.encoders[_key(split)])

    def found_anew(self, sample: Dataset, extremes: Floats) -> WithTerms:
        encoder = self.found.found_anew(sample, extremes).encoder
        return _with_terms(super().best_estimator(), encoder)

    def _search(self, scoring: Any) -> Search:
        search = super()._search(scoring)
        given = {each.name: getattr(search, each.name) for each in fields(search)}
        return _SearchWithTerms(**given, encoders=self.encoders, sample=self.sample)

    def _pipeline(self, model: Any) -> Any:
        return super()._pipeline(_with_terms(model, self.encoders[None]))


@dataclass(frozen=True, kw_only=True)
class _SearchWithTerms(Search):
    encoders: dict[int | None, TermEncoder]
    sample: Dataset

    def _fit_path(self, candidate: Candidate, split: Split | None) -> list[Fit]:
        own = _with_terms(candidate.estimator[-1], self.encoders[_key(split)])
        pipeline = fold_pipeline(own, self.sample, scale=True)
        return super()._fit_path(replace(candidate, estimator=pipeline), split)


def _key(split: Split | None) -> int | None:
    return None if split is None else int(split[1][0])


def _with_terms(estimator: Any, encoder: TermEncoder) -> WithTerms:
    """An L1 penalty keeps or drops a whole term."""
    groups = None if hasattr(estimator, "prior") else encoder.groups()
    return WithTerms(encoder, clone(estimator).set_params(feature_groups=groups))
