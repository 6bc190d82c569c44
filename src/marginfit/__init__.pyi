from . import io as io
from ._stored import Pickled as Pickled
from .estimators.bayes.map import MAPClassifier as MAPClassifier
from .estimators.bayes.map import MAPRegressor as MAPRegressor
from .estimators.kernel.nu.one_class import OneClassSVM as OneClassSVM
from .estimators.kernel.nu.svc import NuSVC as NuSVC
from .estimators.kernel.nu.svr import NuSVR as NuSVR
from .estimators.kernel.svc import SVC as SVC
from .estimators.kernel.svr import SVR as SVR
from .estimators.linear.binomial import BinomialRegressor as BinomialRegressor
from .estimators.linear.least_squares import ElasticNet as ElasticNet
from .estimators.linear.least_squares import Lasso as Lasso
from .estimators.linear.least_squares import Ridge as Ridge
from .estimators.linear.logistic import LogisticRegression as LogisticRegression
from .estimators.linear.multi_task import MultiTaskElasticNet as MultiTaskElasticNet
from .estimators.linear.multi_task import MultiTaskLasso as MultiTaskLasso
from .estimators.linear.negative_binomial import (
    NegativeBinomialRegressor as NegativeBinomialRegressor,
)
from .estimators.linear.quantile import QuantileRegressor as QuantileRegressor
from .estimators.linear.ridge_classifier import RidgeClassifier as RidgeClassifier
from .estimators.linear.svm import LinearSVC as LinearSVC
from .estimators.linear.svm import LinearSVR as LinearSVR
from .estimators.linear.tweedie import GammaRegressor as GammaRegressor
from .estimators.linear.tweedie import PoissonRegressor as PoissonRegressor
from .estimators.linear.tweedie import TweedieRegressor as TweedieRegressor
from .estimators.survival.cox import CoxRegression as CoxRegression
from .insight.explain import explain as explain
from .insight.standard_errors import standard_errors as standard_errors
from .io.export.extra import register_skl2onnx as register_skl2onnx
from .io.export.formats import export as export
from .io.model.file import load as load
from .io.model.file import save as save
from .problem.certificate import Certificate as Certificate
from .problem.prior import Gaussian as Gaussian
from .problem.prior import GaussianLaplace as GaussianLaplace
from .problem.prior import Laplace as Laplace
from .selection.linear_cv.elastic_net import ElasticNetCV as ElasticNetCV
from .selection.linear_cv.elastic_net import LassoCV as LassoCV
from .selection.linear_cv.logistic import LogisticRegressionCV as LogisticRegressionCV
from .selection.linear_cv.ridge import RidgeCV as RidgeCV
from .selection.path import fit_path as fit_path
from .selection.path_cv import PathCV as PathCV
from .selection.plots import plot_path as plot_path
from .selection.plots import plot_validation_curve as plot_validation_curve
from .selection.stability import StabilitySelection as StabilitySelection
from .tables.estimators import TableClassifier as TableClassifier
from .tables.estimators import TableRegressor as TableRegressor

__version__: str
