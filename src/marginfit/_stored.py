"""The names under which classes are stored, and where those classes are now.

A stored name never changes. A public class is stored under its public name. When any other is
moved or renamed, change its path below. If a module of `OLD_MODULES` stays but loses one of its
names, end it with ``__getattr__ = old_names(__name__)``.

Attributes are stored by name, so a new one needs a default in the class, and a renamed one needs a
``__setstate__``.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from os.path import dirname, join
from typing import Any

# What fitted models hold, in model files and in pickles. Paths are below ``marginfit``.
MODEL_PARTS = {
    "AuxiliaryColumns": "tables.columns.auxiliary.AuxiliaryColumns",
    "Axis": "tables.terms.term.Axis",
    "DateColumn": "tables.columns.dates.DateColumn",
    "Effect": "tables.effects.effect.Effect",
    "Encoder": "tables.columns.encoder.Encoder",
    "ExpandingEncoder": "tables.columns.expansion.ExpandingEncoder",
    "Kernel": "problem.kernel.functions.Kernel",
    "LibsvmSchema": "tables.columns.schema.LibsvmSchema",
    "NumberFormat": "tables.cells.numbers.NumberFormat",
    "Path": "selection.path.Path",
    "Posterior": "problem.posterior.Posterior",
    "SparseEncoder": "tables.columns.encoder.SparseEncoder",
    "Spelling": "tables.cells.spelling.Spelling",
    "TableModel": "tables.model.TableModel",
    "TableSchema": "tables.columns.schema.TableSchema",
    "Target": "tables.columns.target.Target",
    "Term": "tables.terms.term.Term",
    "TermEncoder": "tables.terms.encoder.TermEncoder",
    "TextColumn": "tables.columns.text.TextColumn",
    "ValidationCurve": "selection.search.curve.ValidationCurve",
}
# What only pickles name.
_OTHERS = {
    "Overview": "insight.page.overview.Overview",
    "Picture": "insight.page.overview.Picture",
    "Report": "insight.report.Report",
    "Section": "insight.page.sections.Section",
    "Setting": "insight.findings.Setting",
    "Table": "insight.page.sections.Table",
    "calibration": "insight.held_out_pictures.calibration",
    "lift": "insight.held_out_pictures.lift",
    "observed": "insight.held_out_pictures.observed",
    "precision_and_recall": "insight.held_out_pictures.precision_and_recall",
    "residuals": "insight.held_out_pictures.residuals",
    "roc": "insight.held_out_pictures.roc",
    "stability": "insight.held_out_pictures.stability",
    "read_libsvm": "io.read_libsvm",
}
PATHS = MODEL_PARTS | _OTHERS
_NAMES = {path: name for name, path in PATHS.items()}

# The pickles of releases 0.1.0 and 0.2.0 name modules. Later ones do not, so this never grows.
OLD_MODULES = {
    "estimators.bayes.map": "MAPClassifier MAPRegressor",
    "estimators.kernel.nu.one_class": "OneClassSVM",
    "estimators.kernel.nu.svc": "NuSVC",
    "estimators.kernel.nu.svr": "NuSVR",
    "estimators.kernel.svc": "SVC",
    "estimators.kernel.svr": "SVR",
    "estimators.least_squares": "ElasticNet Lasso Ridge",
    "estimators.linear.least_squares": "ElasticNet Lasso Ridge",
    "estimators.linear.logistic": "LogisticRegression",
    "estimators.linear.multi_task": "MultiTaskElasticNet MultiTaskLasso",
    "estimators.linear.quantile": "QuantileRegressor",
    "estimators.linear.ridge_classifier": "RidgeClassifier",
    "estimators.linear.svm": "LinearSVC LinearSVR",
    "estimators.linear.tweedie": "GammaRegressor PoissonRegressor TweedieRegressor",
    "estimators.linear_svm": "LinearSVC LinearSVR",
    "estimators.logistic": "LogisticRegression",
    "estimators.map": "MAPClassifier MAPRegressor",
    "estimators.survival.cox": "CoxRegression",
    "estimators.svc": "SVC",
    "estimators.svr": "SVR",
    "insight.explain": "explain",
    "insight.findings": "Setting",
    "insight.held_out_pictures": (
        "calibration lift observed precision_and_recall residuals roc stability"
    ),
    "insight.page.overview": "Overview",
    "insight.page.sections": "Section Table",
    "insight.report": "Report",
    "insight.standard_errors": "standard_errors",
    "io.encoder": "Encoder SparseEncoder",
    "io.export.extra": "register_skl2onnx",
    "io.export.formats": "export",
    "io.libsvm": "read_libsvm",
    "io.model.file": "load save",
    "io.model_file": "load save",
    "io.schema": "LibsvmSchema TableSchema",
    "io.spelling": "Spelling",
    "io.table_model": "TableModel",
    "io.tables.libsvm": "read_libsvm",
    "io.target": "Target",
    "problem.certificate": "Certificate",
    "problem.kernels": "Kernel",
    "problem.posterior": "Posterior",
    "problem.prior": "Gaussian GaussianLaplace Laplace",
    "selection.curve": "ValidationCurve",
    "selection.elastic_net_cv": "ElasticNetCV LassoCV",
    "selection.linear_cv.elastic_net": "ElasticNetCV LassoCV",
    "selection.linear_cv.logistic": "LogisticRegressionCV",
    "selection.linear_cv.ridge": "RidgeCV",
    "selection.logistic_cv": "LogisticRegressionCV",
    "selection.path": "Path fit_path",
    "selection.path_cv": "PathCV",
    "selection.plots": "plot_path plot_validation_curve",
    "selection.ridge_cv": "RidgeCV",
    "selection.search.curve": "ValidationCurve",
    "selection.stability": "StabilitySelection",
    "tables.cells.numbers": "NumberFormat",
    "tables.cells.spelling": "Spelling",
    "tables.columns.auxiliary": "AuxiliaryColumns",
    "tables.columns.dates": "DateColumn",
    "tables.columns.encoder": "Encoder SparseEncoder",
    "tables.columns.expansion": "ExpandingEncoder",
    "tables.columns.schema": "LibsvmSchema TableSchema",
    "tables.columns.target": "Target",
    "tables.columns.text": "TextColumn",
    "tables.estimators": "TableClassifier TableRegressor",
    "tables.model": "TableModel",
}


@cache
def find(name: str) -> Any:
    """The class or function that has this stored name, or None."""
    if name not in PATHS:
        return getattr(import_module("marginfit"), name, None)
    module, _, current_name = f"marginfit.{PATHS[name]}".rpartition(".")
    return getattr(import_module(module), current_name)


class Pickled:
    """What a pickle calls to make an empty object of one of marginfit's classes.

    A pickle holds ``Pickled("Lasso")`` and then the attributes. It names no internal module, so
    later releases open it. Programs need this only in the allow-list of a restricted unpickler.
    """

    __module__ = "marginfit"

    def __new__(cls, name: str) -> Any:
        kind = find(name)
        if not (isinstance(kind, type) and issubclass(kind, Storable)):
            raise ValueError(f"The pickle holds a {name!r}, which is unknown. Upgrade marginfit.")
        return object.__new__(kind)


class Storable:
    """Pickles under its stored name. It comes last among the bases, and allows no slots."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        kind = type(self)
        path = f"{kind.__module__}.{kind.__name__}".removeprefix("marginfit.")
        name = _NAMES.get(path, kind.__name__)
        if find(name) is not kind:  # such as a user's subclass
            return super().__reduce_ex__(protocol)
        return Pickled, (name,), self.__getstate__()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, list):  # up to 0.2.0, some dataclasses stored fields by position
            state = zip(self.__dataclass_fields__, state, strict=False)  # type: ignore[attr-defined]
        vars(self).update(state)


def old_names(module: str) -> Callable[[str], Any]:
    """A module's ``__getattr__``, which gives what old pickles look for in it."""

    def look_up(name: str) -> Any:
        if name not in OLD_MODULES.get(module.removeprefix("marginfit."), "").split():
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return find(name)

    return look_up


def add_old_modules() -> None:
    """Put an empty module in ``sys.modules`` for each old module or package that is gone.

    Python looks there again after importing a parent, so a pickle finds it in a new process too.
    """
    paths = [module.split(".") for module in OLD_MODULES]
    for parts in {tuple(path[: depth + 1]) for path in paths for depth in range(len(path))}:
        name = ".".join(["marginfit", *parts])
        spec = PathFinder.find_spec(parts[-1], [join(dirname(__file__), *parts[:-1])])
        if spec is None or spec.origin is None:  # a folder may linger with only its caches
            sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
            vars(sys.modules[name])["__getattr__"] = old_names(name)
