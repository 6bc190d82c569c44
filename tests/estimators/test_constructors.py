"""Constructors are written from fields, and estimators stay ordinary objects."""

import inspect

import dask
import pytest
from dask.base import tokenize
from sklearn.base import BaseEstimator

import marginfit as mf

PUBLIC = [getattr(mf, name) for name in mf.__all__]
ESTIMATORS = [each for each in PUBLIC if inspect.isclass(each) and issubclass(each, BaseEstimator)]


def make(kind):
    return kind(mf.Lasso()) if "estimator" in inspect.signature(kind).parameters else kind()


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_constructor_stores_its_parameters_and_nothing_else(kind):
    model = make(kind)
    assert vars(model) == model.get_params(deep=False)
    assert len({model, make(kind)}) == 2


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_dask_sees_what_was_fitted(kind):
    first, second = make(kind), make(kind)
    first.fitted_, second.fitted_ = 1, 2
    assert tokenize(first) != tokenize(second)
    computed, _ = dask.compute(first, dask.delayed(0), scheduler="synchronous")
    assert computed.fitted_ == 1


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("Lasso", "l1_ratio"),
        ("MultiTaskLasso", "l1_ratio"),
        ("LassoCV", "warm_start"),
        ("CoxRegression", "fit_intercept"),
        ("NuSVC", "C"),
        ("NuSVR", "epsilon"),
        ("OneClassSVM", "p"),
    ],
)
def test_a_fixed_parameter_is_refused(name, parameter):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{parameter}'"):
        getattr(mf, name)(**{parameter: 1})
