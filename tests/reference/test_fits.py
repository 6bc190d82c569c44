"""Today's fits against stored ones. Which solver finds a fit is free to change."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference.fits import CASES, STORED, fit, values
from sklearn.base import BaseEstimator

import marginfit

REFERENCE = json.loads(STORED.read_text())
ROUNDING = 1e-11


def assert_agree(name, models):
    case = CASES[name]
    for model, stored in zip(models, REFERENCE[name], strict=True):
        tol = getattr(model, "estimator", model).tol
        if "primal" in stored:
            certificate = model.certificate_
            assert certificate.converged
            size = abs(certificate.primal)
            assert certificate.primal - certificate.dual <= (tol + ROUNDING) * size
            assert certificate.dual <= stored["primal"] + ROUNDING * abs(stored["primal"])
            assert stored["dual"] <= certificate.primal + ROUNDING * size
        if case.unique:
            # Near a minimum the objective grows as the square of the distance.
            reach = 10 * np.sqrt(tol) * np.abs(stored["values"]).max()
            assert_allclose(values(case, model), stored["values"], rtol=0, atol=reach)


@pytest.mark.parametrize(
    ("name", "storage"), [(name, storage) for name in CASES for storage in CASES[name].storages]
)
def test_a_tight_fit_agrees_with_the_stored_one(name, storage):
    assert_agree(name, fit(CASES[name], storage, CASES[name].tol))


@pytest.mark.parametrize("name", CASES)
def test_a_fit_at_the_default_tol_agrees_with_the_stored_one(name):
    assert_agree(name, fit(CASES[name], next(iter(CASES[name].storages))))


def test_every_public_estimator_has_a_reference_fit():
    public = {getattr(marginfit, name) for name in marginfit.__all__}
    estimators = {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    estimators -= {marginfit.TableClassifier, marginfit.TableRegressor}  # they wrap the others
    assert estimators == {type(case.model) for case in CASES.values()}
