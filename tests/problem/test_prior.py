"""Priors as values, and their densities against SciPy's and against quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from marginfit import Gaussian, Laplace
from marginfit.problem.prior import GaussianLaplace


@pytest.mark.parametrize(("kind", "reference"), [(Gaussian, stats.norm), (Laplace, stats.laplace)])
@pytest.mark.parametrize("scale", [0.3, [0.1, 2.0, 50.0]])
def test_log_density_is_scipys(kind, reference, scale):
    weights = np.random.default_rng(0).normal(size=(5, 3))
    assert_allclose(kind(scale).log_density(weights), reference.logpdf(weights, scale=scale))


@pytest.mark.parametrize("scales", [(1.0, 1.0), (0.1, 30.0), (200.0, 0.5), (np.inf, 2.0)])
def test_the_product_of_both_priors_integrates_to_one(scales):
    prior = GaussianLaplace(Gaussian(scales[0]), Laplace(scales[1]))
    half = integrate.quad(lambda w: np.exp(prior.log_density(w)), 0.0, 50.0 * min(scales))[0]
    assert 2.0 * half == pytest.approx(1.0, rel=1e-9)


@pytest.mark.parametrize("scale", [0.0, -1.0, np.nan, "wide", None, [], [1.0, 0.0], [[1.0]]])
def test_a_bad_scale_is_refused_with_the_cure(scale):
    with pytest.raises(ValueError, match=r"not a number above 0.*np\.inf to leave a column free"):
        Gaussian(scale)


def test_priors_are_values():
    scales = np.array([1.0, 2.0])
    prior = Laplace(scales)
    scales[0] = 9.0
    assert prior == Laplace([1, 2]) != Gaussian([1, 2])
    assert len({prior, Laplace([1, 2]), Laplace(1.0)}) == 2
    assert repr(Gaussian(2)) == "Gaussian(scale=2.0)"
