from .problem.certificate import Certificate as Certificate
from .estimators.least_squares import ElasticNet as ElasticNet
from .estimators.least_squares import Lasso as Lasso
from .estimators.least_squares import Ridge as Ridge
from .estimators.linear_svm import LinearSVC as LinearSVC
from .estimators.linear_svm import LinearSVR as LinearSVR
from .estimators.logistic import LogisticRegression as LogisticRegression
