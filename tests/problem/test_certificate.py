from dataclasses import replace

from marginfit import Certificate
from marginfit.problem.certificate import certify, times


def test_certificates_made_without_the_constructor_hold_all_its_fields():
    expected = Certificate(primal=4.0, dual=3.0, relative_gap=0.25, converged=False, solver="SMO")
    found = certify(4.0, 3.0, 0.1, "SMO")
    assert vars(found) == vars(expected)
    assert vars(times(found, 2.0)) == vars(replace(expected, primal=8.0, dual=6.0))
