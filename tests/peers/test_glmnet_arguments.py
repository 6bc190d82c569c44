"""Each line for glmnet gives what glmnet itself gave."""

import json

import numpy as np
import pytest
from fixtures.exported import quietly
from numpy.testing import assert_allclose
from peers.glmnet import FITS, PATHS, SHOWN, STORED, variables
from peers.page import evaluate, tightened

ANSWERS = json.loads(STORED.read_text())


@pytest.mark.parametrize(("line", "python"), FITS, ids=[line for line, _ in FITS])
def test_a_fit(line, python):
    names = variables(line)
    estimator, _, arguments = python.partition(".fit")
    model = tightened(evaluate(estimator, **names), 1e-11)
    evaluate(f"model.fit{arguments}", model=model, **names)
    rates = {"offset": 0} if "offset" in line else {}
    predicted = getattr(model, "predict_proba", model.predict)(names["X"][:SHOWN], **rates)
    predicted = predicted[:, 1] if "binomial" in line else predicted
    assert_allclose(predicted.ravel(order="F"), ANSWERS[line], atol=1e-4)


@pytest.mark.parametrize(("line", "python"), PATHS, ids=[line for line, _ in PATHS])
def test_a_path(line, python):
    found = quietly(evaluate, python, **variables(line))
    assert_allclose(np.ravel(found)[:SHOWN], ANSWERS[line], rtol=1e-4)
