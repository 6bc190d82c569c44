"""The only classes that a model file can hold, under names that never change."""

from typing import Any

from sklearn import kernel_approximation, model_selection, pipeline, preprocessing

from marginfit.estimators.least_squares import ElasticNet, Lasso, Ridge
from marginfit.estimators.linear_svm import LinearSVC, LinearSVR
from marginfit.estimators.logistic import LogisticRegression
from marginfit.io.encoder import Encoder, SparseEncoder
from marginfit.io.schema import LibsvmSchema, TableSchema
from marginfit.io.spelling import Spelling
from marginfit.io.table_model import TableModel
from marginfit.io.target import Target
from marginfit.problem.certificate import Certificate

TYPES: dict[str, Any] = {
    "Certificate": Certificate,
    "ElasticNet": ElasticNet,
    "Lasso": Lasso,
    "LinearSVC": LinearSVC,
    "LinearSVR": LinearSVR,
    "LogisticRegression": LogisticRegression,
    "Ridge": Ridge,
    # The command line's preprocessing.
    "Encoder": Encoder,
    "LibsvmSchema": LibsvmSchema,
    "SparseEncoder": SparseEncoder,
    "Spelling": Spelling,
    "TableModel": TableModel,
    "TableSchema": TableSchema,
    "Target": Target,
    # Those of scikit-learn whose parameters and public attributes are their whole state.
    "sklearn.MaxAbsScaler": preprocessing.MaxAbsScaler,
    "sklearn.MinMaxScaler": preprocessing.MinMaxScaler,
    "sklearn.Nystroem": kernel_approximation.Nystroem,
    "sklearn.Pipeline": pipeline.Pipeline,
    "sklearn.RobustScaler": preprocessing.RobustScaler,
    "sklearn.StandardScaler": preprocessing.StandardScaler,
    "sklearn.GroupKFold": model_selection.GroupKFold,
    "sklearn.GroupShuffleSplit": model_selection.GroupShuffleSplit,
    "sklearn.KFold": model_selection.KFold,
    "sklearn.LeaveOneGroupOut": model_selection.LeaveOneGroupOut,
    "sklearn.LeaveOneOut": model_selection.LeaveOneOut,
    "sklearn.PredefinedSplit": model_selection.PredefinedSplit,
    "sklearn.ShuffleSplit": model_selection.ShuffleSplit,
    "sklearn.StratifiedGroupKFold": model_selection.StratifiedGroupKFold,
    "sklearn.StratifiedKFold": model_selection.StratifiedKFold,
    "sklearn.StratifiedShuffleSplit": model_selection.StratifiedShuffleSplit,
    "sklearn.TimeSeriesSplit": model_selection.TimeSeriesSplit,
}
NAMES = {kind: name for name, kind in TYPES.items()}
