"""The objects that users store and the commands that they run, written with public names only.

The records of a release are made by running these cases on it, so never change or remove one.
"""

import contextlib
import io
import json
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import marginfit as mf
from marginfit.cli import main

RANDOM = np.random.RandomState(0)  # unlike default_rng, it draws the same in every NumPy
X = RANDOM.normal(size=(36, 3))
LINE = X @ [1.0, -2.0, 0.0] + 0.8 * RANDOM.normal(size=36)
LINES = np.column_stack([LINE, X[:, 2] - LINE])
TWO, THREE = LINE > 0, np.array(["ash", "elm", "oak"])[np.digitize(LINE, [-1, 1])]
FRAME, SPARSE = pd.DataFrame(X, columns=["a", "b", "é"]), sp.csr_array(X * (X > -0.5))
GRAM, WIDE = X @ X.T, RANDOM.normal(size=(36, 40))
TABLE = FRAME.round(3).assign(
    key=[f"tree {k}" for k in range(36)],
    b=FRAME["b"].round(3).mask(np.arange(36) % 9 == 4),
    soil=RANDOM.choice(["clay", "limón", "sand"], 36),
    count=1 + np.arange(36) % 3,
    height=LINE.round(3),
    kind=THREE,
    bears=np.where(TWO, "yes", "no"),
)
COUNTS = sp.csr_array(RANDOM.poisson(0.2, size=(36, 30)).astype(float))
EVENTS, AMOUNTS = RANDOM.poisson(np.exp(LINE / 3)), np.exp(LINE / 3)
LIFETIMES = np.column_stack([np.ceil(4 * AMOUNTS), np.arange(36) % 4 > 0])
OFFSET = np.log(1 + np.arange(36) % 3)
PLANTED = pd.Timestamp("2021-03-01") + pd.to_timedelta(RANDOM.randint(0, 20_000, 36), "h")
WORDS = ["dry leaves", "green leaves", "split bark", "smooth bark", "deep roots", "few buds"]
RECORDS = TABLE[["a", "b", "soil"]].assign(
    planted=PLANTED.strftime("%d/%m/%Y"),
    seen=PLANTED.strftime("%Y-%m-%dT%H:%M:%S+02:00"),
    price=[f"${1000 * value:,.2f}" for value in np.exp(X[:, 2])],
    note=[" and ".join(RANDOM.choice(WORDS, 2)) for _ in range(36)],
    years=1 + np.arange(36) % 3,
    fell=LIFETIMES[:, 1].astype(int),
    age=LIFETIMES[:, 0],
    nests=EVENTS,
    bears=TABLE["bears"],
)
# Beyond the training range, a new level, and missing cells.
NEW_RECORDS = RECORDS.assign(
    a=RECORDS["a"].mask(RECORDS.index == 0, 12.0),
    soil=RECORDS["soil"].mask(RECORDS.index == 1, "peat"),
    planted=RECORDS["planted"].mask(RECORDS.index == 2, "31/12/2026").mask(RECORDS.index == 3),
    note=RECORDS["note"].mask(RECORDS.index == 3),
)

BOTH = mf.GaussianLaplace(mf.Gaussian(2.0), mf.Laplace(3.0))
FITS = {
    "tuned": "trees.csv --ignore height,kind --folds 3",
    "kernel": "trees.csv --ignore height,kind --kernel poly --degree 2 --gamma 0.5 -p 2 -C 1",
    "classes": "trees.csv -t kind --ignore height,bears --model logistic --penalty elasticnet "
    "--l1-ratio 0.5 -C 1 --class-weight balanced --weight count",
    "quantity": "trees.csv -t height --ignore kind,bears --model lasso --positive --folds 3",
    "prior": "trees.csv -t height --ignore kind,bears --prior gaussian --noise-std 1",
    "libsvm": "counts.svm -p 2 -C 1",
}
NO_WORDS = "planted,seen,note"
RECORD_FITS = {
    "dates-text": "-t age --ignore fell,nests --date planted,seen --text note --alpha 1",
    "exposure": f"-t nests --ignore {NO_WORDS},age --model poisson --exposure years --alpha 0.1",
    "offset": f"-t age --ignore {NO_WORDS} --model gamma --offset years --alpha 0.1",
    "quantile": f"-t age --ignore {NO_WORDS} --model quantile --quantile 0.8 --alpha 0.1",
    "cox": f"-t age --ignore {NO_WORDS} --model cox --event fell --alpha 0.1",
    "threshold": f"--ignore {NO_WORDS} -p 2 -C 1 --threshold recall=0.8",
    "levels": f"--ignore {NO_WORDS} --model logistic --penalty l1 --group-levels -C 1",
    "one-class": f"--ignore {NO_WORDS} --model one-class --nu 0.2",
}
EXPLAINED = (
    *("Ridge", "LinearSVC-l1", "SVC", "MAPClassifier", "LassoCV", "PathCV"),
    *("CoxRegression", "Pipeline-columns", "TableClassifier", "TableRegressor"),
)


class Case(NamedTuple):
    """``value`` is fitted to X and y, if it is an estimator. It predicts the first rows of X."""

    value: Any
    X: Any = None
    y: Any = None
    offset: Any = None

    @property
    def options(self):
        return {} if self.offset is None else {"offset": self.offset}


def _estimators():
    scaled = make_pipeline(StandardScaler(), mf.SVC())
    columns = make_column_transformer((OneHotEncoder(), ["soil"]), (StandardScaler(), ["a"]))
    encoded = make_pipeline(columns, mf.PoissonRegressor(alpha=0.1))
    dated, plain = RECORDS[["a", "soil", "planted", "note"]], RECORDS[["a", "b", "soil", "years"]]
    classifier = mf.TableClassifier(p=2, C=[0.1, 1], date="planted", text="note", folds=3)
    regressor = mf.TableRegressor(model="poisson", exposure="years", alpha=0.1, folds=3)
    return {
        "LinearSVC": (mf.LinearSVC(), X, TWO),
        "LinearSVC-l1": (mf.LinearSVC(p=1.5, penalty="l1", class_weight={"ash": 2}), FRAME, THREE),
        "LinearSVC-warm": (mf.LinearSVC(p=1, warm_start=True), SPARSE, THREE),
        "LinearSVR": (mf.LinearSVR(epsilon=0.1, penalty_factor=np.array([0, 1, 2.0])), X, LINE),
        "LinearSVR-warm": (mf.LinearSVR(p=3, warm_start=True), SPARSE, LINE),
        "LogisticRegression": (mf.LogisticRegression(C=np.inf), X[:, ::2], TWO),
        "LogisticRegression-warm": (mf.LogisticRegression(l1_ratio=0.5, warm_start=True), X, THREE),
        "Lasso": (mf.Lasso(0.1, positive=True), SPARSE, LINE),
        "Lasso-warm": (mf.Lasso(0.1, warm_start=True), X.astype(np.float32), LINE),
        "ElasticNet": (mf.ElasticNet(0.1), X, LINES),
        "Ridge": (mf.Ridge(fit_intercept=False), FRAME, LINE),
        "SVC": (mf.SVC(), X, TWO),
        "SVC-pairs": (mf.SVC(kernel="laplacian", decision_function_shape="ovo"), X, THREE),
        "SVC-sparse": (mf.SVC(p=1.5, class_weight="balanced"), SPARSE, THREE),
        "SVC-linear": (mf.SVC(kernel="linear"), X, THREE),
        "SVC-linear-sparse": (mf.SVC(kernel="linear"), SPARSE, TWO),
        "SVC-precomputed": (mf.SVC(kernel="precomputed"), GRAM, THREE),
        "SVC-probability": (mf.SVC(probability=True), X, TWO),
        "SVC-probabilities": (mf.SVC(p=2, probability=True), FRAME, THREE),
        "SVC-warm": (mf.SVC(warm_start=True), X, THREE),
        "SVR": (mf.SVR(), X, LINE),
        "SVR-sparse": (mf.SVR(kernel="poly", coef0=1.0), SPARSE, LINE),
        "SVR-linear": (mf.SVR(kernel="linear", p=2), X, LINE),
        "SVR-precomputed": (mf.SVR(kernel="precomputed"), GRAM, LINE),
        "SVR-warm": (mf.SVR(p=1.5, warm_start=True), X, LINE),
        "MAPRegressor": (mf.MAPRegressor(mf.Gaussian([1, 2, 3]), tune="both"), X, LINE),
        "MAPRegressor-wide": (mf.MAPRegressor(mf.Gaussian(), noise_std=1.0), WIDE, LINE),
        "MAPRegressor-both": (mf.MAPRegressor(BOTH, noise_std=1.0), X, LINE),
        "MAPClassifier": (mf.MAPClassifier(mf.Gaussian(2.0)), X, THREE),
        "MAPClassifier-laplace": (mf.MAPClassifier(mf.Laplace(2.0)), X, TWO),
        "LassoCV": (mf.LassoCV(alphas=3, cv=3), FRAME, LINE),
        "LassoCV-splitter": (mf.LassoCV(alphas=3, cv=KFold(3)), SPARSE, LINE),
        "ElasticNetCV": (mf.ElasticNetCV(l1_ratio=[0.2, 0.8], alphas=3, cv=3), X, LINE),
        "RidgeCV": (mf.RidgeCV(store_cv_results=True), X, LINE),
        "RidgeCV-targets": (mf.RidgeCV(alpha_per_target=True), X, LINES),
        "RidgeCV-folds": (mf.RidgeCV(cv=3), X, LINE),
        "LogisticRegressionCV": (mf.LogisticRegressionCV(Cs=3, cv=3), X, THREE),
        "PathCV": (mf.PathCV(mf.LinearSVC(), {"p": [1.5, 2]}, grid=3, cv=3, rule="1se"), X, TWO),
        "PathCV-pipeline": (mf.PathCV(scaled, {"svc__p": [1, 2]}, grid=2, cv=3), FRAME, TWO),
        "StabilitySelection": (mf.StabilitySelection(mf.Lasso()), FRAME, LINE),
        "GridSearchCV": (GridSearchCV(mf.Ridge(), {"alpha": [0.1, 99]}, cv=3), X, LINE),
        "Pipeline": (make_pipeline(Nystroem(n_components=5, random_state=0), mf.Ridge()), X, LINE),
        "PoissonRegressor": (mf.PoissonRegressor(alpha=0.1), FRAME, EVENTS),
        "PoissonRegressor-offset": (mf.PoissonRegressor(alpha=0.1), X, EVENTS, OFFSET),
        "GammaRegressor-warm": (mf.GammaRegressor(alpha=0.1, warm_start=True), X, AMOUNTS),
        "TweedieRegressor": (mf.TweedieRegressor(power=1.5, l1_ratio=0.5, alpha=0.1), X, EVENTS),
        "QuantileRegressor": (mf.QuantileRegressor(quantile=0.8, alpha=0.01), X, LINE),
        "CoxRegression": (mf.CoxRegression(alpha=0.1), FRAME, LIFETIMES),
        "MultiTaskLasso": (mf.MultiTaskLasso(0.1), X, LINES),
        "MultiTaskElasticNet": (mf.MultiTaskElasticNet(0.1), X, LINES),
        "RidgeClassifier": (mf.RidgeClassifier(), X, THREE),
        "LinearSVC-probability": (mf.LinearSVC(probability=True, class_weight="balanced"), X, TWO),
        "NuSVC": (mf.NuSVC(nu=0.3), X, THREE),
        "NuSVR": (mf.NuSVR(), X, LINE),
        "OneClassSVM": (mf.OneClassSVM(nu=0.2), X, LINE),
        "PathCV-cox": (mf.PathCV(mf.CoxRegression(), grid=3, cv=3), X, LIFETIMES),
        "Pipeline-columns": (encoded, plain, EVENTS),
        "TableClassifier": (classifier, dated, THREE),
        "TableRegressor": (regressor, plain, EVENTS),
    }


@cache
def cases():
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of such short grids
        made = {name: Case(*parts) for name, parts in _estimators().items()}
        for case in made.values():
            case.value.fit(case.X, case.y, **case.options)
    for name in EXPLAINED:
        made[f"explain-{name}"] = Case(mf.explain(*made[name][:3]))
    with _folder():
        for name, flags in FITS.items():
            _run(f"fit {flags} -o model")
            made[f"table-{name}"] = Case(mf.load("model"), COUNTS if name == "libsvm" else TABLE)
        for name, flags in RECORD_FITS.items():
            _run(f"fit records.csv {flags} --folds 3 -o model")
            made[f"table-{name}"] = Case(mf.load("model"), NEW_RECORDS)
    return made | {
        "unfitted": Case(mf.SVC(p=1.5, C=3.0)),
        "path": Case(mf.fit_path(mf.Lasso(), X, LINE, grid=3), X),
        "path-kernel": Case(mf.fit_path(mf.SVC(), X, THREE, grid=[1.0, 0.1]), X),
        "Certificate": Case(made["SVC-pairs"].value.certificate_),
        "Gaussian": Case(mf.Gaussian([1.0, 2.0, 3.0])),
        "Laplace": Case(mf.Laplace(2.0)),
        "GaussianLaplace": Case(BOTH),
    }


def has_model_file(name):
    return not name.startswith(("explain", "GridSearchCV"))


def json_documents():
    """What each command prints under ``--json``."""
    commands = {"demo": "demo -p 2 -C 1"}
    for name, flags in FITS.items():
        commands[f"fit-{name}"] = f"fit {flags} -o model"
        commands[f"inspect-{name}"] = "inspect model"
        commands[f"evaluate-{name}"] = f"evaluate model {flags.split()[0]}"
    commands |= {f"inspect-{name}": f"inspect {name}" for name in ("Lasso", "SVC", "PathCV")}
    with _folder():
        for name in ("Lasso", "SVC", "PathCV"):
            mf.save(cases()[name].value, name)
        return {name: json.loads(_run(f"{line} --json")) for name, line in commands.items()}


@contextlib.contextmanager
def _folder():
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        TABLE.to_csv("trees.csv", index=False)
        RECORDS.to_csv("records.csv", index=False)
        lines = (
            " ".join([str(int(label)), *(f"{1 + j}:{row[j]}" for j in np.flatnonzero(row))])
            for label, row in zip(TWO, COUNTS.toarray(), strict=True)
        )
        Path("counts.svm").write_text("\n".join(lines) + "\n")
        yield


def _run(line):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        assert main(line.split()) == 0, err.getvalue()
    return out.buffer.getvalue().decode()
