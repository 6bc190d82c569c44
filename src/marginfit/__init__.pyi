from .problem.certificate import Certificate as Certificate
