"""Time cross-validation against glmnet, scikit-learn, scikit-learn-intelex and celer.

All contenders in a case get the same grid, folds and cores, and keep their default tolerances.
Each runs in a process of its own, after a small search that loads its code and starts its workers.
A time covers the whole search and the refit.

    python benchmarks/tuning.py                    # every case, on generated data
    python benchmarks/tuning.py lasso=genes.npz    # one case, on arrays X and y from a file

Columns are standardised first. A peer that is not installed is skipped; glmnet's is `glmstar`.
"""

from __future__ import annotations

import argparse
import importlib
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from joblib import cpu_count
from sklearn.datasets import make_classification, make_regression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.preprocessing import scale

N_FOLDS = 5
SECONDS_FOR_REPEATS, MOST_REPEATS = 2.0, 5


class Case(NamedTuple):
    generate: Callable[[], tuple[Any, Any]]
    # From a contender's module, the data, folds and cores: the best score, and where it is.
    search: Callable[[Any, Any, Any, Any, int], tuple[float, str]]
    splitter: Any
    score: str
    peers: dict[str, str]


def search_svc(module: Any, X: Any, y: Any, folds: Any, cores: int) -> tuple[float, str]:
    grid = {"C": np.geomspace(0.1, 1000.0, 10), "gamma": np.array([0.1, 1.0, 10.0]) / X.shape[1]}
    search = getattr(module, "PathCV", GridSearchCV)(module.SVC(), grid, cv=folds, n_jobs=cores)
    best = search.fit(X, y).best_params_
    return search.best_score_, f"C={best['C']:.3g}, gamma={best['gamma']:.3g}"


def search_glmnet(
    model: Any, X: Any, y: Any, alphas: Any, folds: Any, cores: int, score: str
) -> tuple[float, str]:
    """Its own search. Like the others, it may not end the path early."""
    control = importlib.import_module("glmnet.paths.fastnet").FastNetControl(fdev=0.0, devmax=1.0)
    path = model(lambda_values=alphas, standardize=False, control=control).fit(X, y)
    scores = path.cross_validation_path(X, y, cv=folds, n_jobs=cores)[1].scores[score].to_numpy()
    return scores.min(), f"alpha={alphas[scores.argmin()]:.3g}"


def search_lasso(module: Any, X: Any, y: Any, folds: Any, cores: int) -> tuple[float, str]:
    alphas = np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1.0, 1e-3, 100)
    if module.__name__ == "glmnet":
        return search_glmnet(module.GaussNet, X, y, alphas, folds, cores, "Mean Squared Error")
    model = module.LassoCV(alphas=alphas, cv=folds, n_jobs=cores).fit(X, y)
    return model.mse_path_.mean(axis=1).min(), f"alpha={model.alpha_:.3g}"


def search_logistic(module: Any, X: Any, y: Any, folds: Any, cores: int) -> tuple[float, str]:
    alphas = np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1.0, 1e-2, 30)
    if module.__name__ == "glmnet":
        found = search_glmnet(module.LogNet, X, y, alphas, folds, cores, "Binomial Deviance")
        return found[0] / 2.0, found[1]
    n_train = len(y) * (1.0 - 1.0 / N_FOLDS)
    model = module.LogisticRegressionCV(
        Cs=1.0 / (n_train * alphas),
        l1_ratios=[1.0],
        solver="liblinear" if len(y) < X.shape[1] else "saga",  # scikit-learn's quicker one
        scoring="neg_log_loss",
        use_legacy_attributes=False,
        random_state=0,
        cv=folds,
        n_jobs=cores,
    ).fit(X, y)
    return -model.scores_.mean(axis=0).max(), f"alpha={1.0 / (n_train * model.C_):.3g}"


CASES = {
    "svc": Case(
        lambda: make_classification(3000, 50, n_informative=10, flip_y=0.05, random_state=0),
        search_svc,
        StratifiedKFold,
        "accuracy",
        {"scikit-learn": "sklearn.svm", "intelex": "sklearnex.svm"},
    ),
    "lasso": Case(
        lambda: make_regression(80, 4000, n_informative=8, noise=20.0, random_state=0),
        search_lasso,
        KFold,
        "squared error",
        {"glmnet": "glmnet", "celer": "celer", "scikit-learn": "sklearn.linear_model"},
    ),
    "logistic": Case(
        lambda: make_classification(80, 5000, class_sep=2.0, random_state=0),
        search_logistic,
        StratifiedKFold,
        "log loss",
        {"glmnet": "glmnet", "scikit-learn": "sklearn.linear_model"},
    ),
}
CASES["tall-lasso"] = CASES["lasso"]._replace(
    generate=lambda: make_regression(20_000, 200, n_informative=30, noise=200.0, random_state=0)
)
CASES["tall-logistic"] = CASES["logistic"]._replace(
    generate=lambda: make_classification(20_000, 100, n_informative=20, random_state=0)
)


def measure(request: str, module_name: str, cores: int) -> dict[str, Any]:
    """The best time of as many runs as fit in a few seconds."""
    name, _, file = request.partition("=")
    case, module = CASES[name], importlib.import_module(module_name)
    X, y = (np.load(file)[key] for key in "Xy") if file else case.generate()
    X, y = scale(X.astype(np.float64)), y.astype(np.float64)
    folds = list(case.splitter(N_FOLDS, shuffle=True, random_state=0).split(X, y))
    few = np.random.default_rng(0).permutation(len(y))[:800]
    case.search(module, X[few, :100], y[few], N_FOLDS, cores)
    times: list[float] = []
    while len(times) < MOST_REPEATS and sum(times) < SECONDS_FOR_REPEATS:
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            start = time.perf_counter()
            score, choice = case.search(module, X, y, folds, cores)
            times.append(time.perf_counter() - start)
    stopped_short = any(each.category.__name__ == "ConvergenceWarning" for each in seen)
    return {"seconds": min(times), "score": score, "choice": choice, "short": stopped_short}


def race(request: str, options: argparse.Namespace) -> None:
    case, ours = CASES[request.partition("=")[0]], None
    print(f"{request}, on {options.cores} cores")
    for name, module in ({"marginfit": "marginfit"} | case.peers).items():
        if options.only and name not in options.only:
            continue
        python = sys.executable if name == "marginfit" else options.peers_python
        command = [python, __file__, request, "--cores", str(options.cores), "--worker", module]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            print(f"  {name:13} skipped: {(done.stderr.splitlines() or [done.returncode])[-1]}")
            continue
        result = json.loads(done.stdout.splitlines()[-1])
        ours = result["seconds"] if name == "marginfit" else ours
        ratio = f"{result['seconds'] / ours:6.1f}x" if ours else ""
        print(
            f"  {name:13}{result['seconds']:8.3f} s {ratio}  {case.score} {result['score']:.4f} "
            f"at {result['choice']}{'; some fits did not converge' * result['short']}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE[=FILE]", help=", ".join(CASES))
    parser.add_argument("--cores", type=int, default=cpu_count())
    parser.add_argument("--peers-python", default=sys.executable, help="where the peers live")
    parser.add_argument("--only", action="append", metavar="CONTENDER", help="may be repeated")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for request in options.cases or CASES:
        if request.partition("=")[0] not in CASES:
            parser.error(f"{request} is not a case. Use one of: {', '.join(CASES)}.")
        if options.worker:
            print(json.dumps(measure(request, options.worker, options.cores)))
        else:
            race(request, options)


if __name__ == "__main__":
    main()
