"""Where to find the classes and functions that the pickles of earlier releases name.

A pickle stores a class as its module and its name. To move or rename one that is listed here,
write its new place on its line, and leave nothing at the old one.

A pickle stores attributes by name, so renaming one calls for a ``__setstate__``. So does any change
to the fields of a frozen dataclass with ``slots=True``, which are stored by position.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The path in a release, and the path now or None if it is the same. Both are below ``marginfit``.
MOVED: dict[str, str | None] = {
    "estimators.least_squares.ElasticNet": "estimators.linear.least_squares.ElasticNet",
    "estimators.least_squares.Lasso": "estimators.linear.least_squares.Lasso",
    "estimators.least_squares.Ridge": "estimators.linear.least_squares.Ridge",
    "estimators.linear_svm.LinearSVC": "estimators.linear.svm.LinearSVC",
    "estimators.linear_svm.LinearSVR": "estimators.linear.svm.LinearSVR",
    "estimators.logistic.LogisticRegression": "estimators.linear.logistic.LogisticRegression",
    "estimators.map.MAPClassifier": "estimators.bayes.map.MAPClassifier",
    "estimators.map.MAPRegressor": "estimators.bayes.map.MAPRegressor",
    "estimators.svc.SVC": "estimators.kernel.svc.SVC",
    "estimators.svr.SVR": "estimators.kernel.svr.SVR",
    "insight.explain.explain": None,
    "insight.findings.Setting": None,
    "insight.report.Report": None,
    "io.encoder.Encoder": "tables.columns.encoder.Encoder",
    "io.encoder.SparseEncoder": "tables.columns.encoder.SparseEncoder",
    "io.libsvm.read_libsvm": "io.tables.libsvm.read_libsvm",
    "io.model_file.load": "io.model.file.load",
    "io.model_file.save": "io.model.file.save",
    "io.schema.LibsvmSchema": "tables.columns.schema.LibsvmSchema",
    "io.schema.TableSchema": "tables.columns.schema.TableSchema",
    "io.spelling.Spelling": "tables.cells.spelling.Spelling",
    "io.table_model.TableModel": "tables.model.TableModel",
    "io.target.Target": "tables.columns.target.Target",
    "problem.certificate.Certificate": None,
    "problem.kernels.Kernel": None,
    "problem.posterior.Posterior": None,
    "problem.prior.Gaussian": None,
    "problem.prior.GaussianLaplace": None,
    "problem.prior.Laplace": None,
    "selection.curve.ValidationCurve": "selection.search.curve.ValidationCurve",
    "selection.elastic_net_cv.ElasticNetCV": "selection.linear_cv.elastic_net.ElasticNetCV",
    "selection.elastic_net_cv.LassoCV": "selection.linear_cv.elastic_net.LassoCV",
    "selection.logistic_cv.LogisticRegressionCV": (
        "selection.linear_cv.logistic.LogisticRegressionCV"
    ),
    "selection.path.Path": None,
    "selection.path.fit_path": None,
    "selection.path_cv.PathCV": None,
    "selection.plots.plot_path": None,
    "selection.plots.plot_validation_curve": None,
    "selection.ridge_cv.RidgeCV": "selection.linear_cv.ridge.RidgeCV",
    "selection.stability.StabilitySelection": None,
    "estimators.bayes.map.MAPClassifier": None,
    "estimators.bayes.map.MAPRegressor": None,
    "estimators.kernel.nu.one_class.OneClassSVM": None,
    "estimators.kernel.nu.svc.NuSVC": None,
    "estimators.kernel.nu.svr.NuSVR": None,
    "estimators.kernel.svc.SVC": None,
    "estimators.kernel.svr.SVR": None,
    "estimators.linear.least_squares.ElasticNet": None,
    "estimators.linear.least_squares.Lasso": None,
    "estimators.linear.least_squares.Ridge": None,
    "estimators.linear.logistic.LogisticRegression": None,
    "estimators.linear.multi_task.MultiTaskElasticNet": None,
    "estimators.linear.multi_task.MultiTaskLasso": None,
    "estimators.linear.quantile.QuantileRegressor": None,
    "estimators.linear.ridge_classifier.RidgeClassifier": None,
    "estimators.linear.svm.LinearSVC": None,
    "estimators.linear.svm.LinearSVR": None,
    "estimators.linear.tweedie.GammaRegressor": None,
    "estimators.linear.tweedie.PoissonRegressor": None,
    "estimators.linear.tweedie.TweedieRegressor": None,
    "estimators.survival.cox.CoxRegression": None,
    "insight.held_out_pictures.calibration": None,
    "insight.held_out_pictures.lift": None,
    "insight.held_out_pictures.observed": None,
    "insight.held_out_pictures.precision_and_recall": None,
    "insight.held_out_pictures.residuals": None,
    "insight.held_out_pictures.roc": None,
    "insight.held_out_pictures.stability": None,
    "insight.page.overview.Overview": None,
    "insight.page.sections.Section": None,
    "insight.page.sections.Table": None,
    "insight.standard_errors.standard_errors": None,
    "io.export.extra.register_skl2onnx": None,
    "io.export.formats.export": None,
    "io.model.file.load": None,
    "io.model.file.save": None,
    "io.tables.libsvm.read_libsvm": None,
    "selection.linear_cv.elastic_net.ElasticNetCV": None,
    "selection.linear_cv.elastic_net.LassoCV": None,
    "selection.linear_cv.logistic.LogisticRegressionCV": None,
    "selection.linear_cv.ridge.RidgeCV": None,
    "selection.search.curve.ValidationCurve": None,
    "tables.cells.numbers.NumberFormat": None,
    "tables.cells.spelling.Spelling": None,
    "tables.columns.auxiliary.AuxiliaryColumns": None,
    "tables.columns.dates.DateColumn": None,
    "tables.columns.encoder.Encoder": None,
    "tables.columns.encoder.SparseEncoder": None,
    "tables.columns.expansion.ExpandingEncoder": None,
    "tables.columns.schema.LibsvmSchema": None,
    "tables.columns.schema.TableSchema": None,
    "tables.columns.target.Target": None,
    "tables.columns.text.TextColumn": None,
    "tables.estimators.TableClassifier": None,
    "tables.estimators.TableRegressor": None,
    "tables.model.TableModel": None,
}


class Finder:
    """Lets each module that has lost a name, or is gone altogether, answer for that name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("marginfit.") or not any(
            new and f"marginfit.{old}".startswith(f"{name}.") for old, new in MOVED.items()
        ):
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, Finder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        spec = spec or ModuleSpec(name, None, is_package=True)
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, real: Any) -> None:
        self._real = real

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        module.__getattr__ = partial(_find, module.__name__)
        if self._real is not None:
            module.__loader__ = module.__spec__.loader = self._real
            self._real.exec_module(module)


def _find(module: str, name: str) -> Any:
    if not (new := MOVED.get(f"{module}.{name}".removeprefix("marginfit."))):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    module, _, name = f"marginfit.{new}".rpartition(".")
    return getattr(import_module(module), name)
