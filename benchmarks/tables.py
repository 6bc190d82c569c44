"""The default recipe on tables: against a hand-built search, its intervals, and on much text.

    python benchmarks/tables.py compare FILE:TARGET ...   # outer folds, against GridSearchCV
    python benchmarks/tables.py boosting FILE:TARGET ...  # loss and time; --ebm needs interpret
    python benchmarks/tables.py growth rows columns       # time on ten times as many
    python benchmarks/tables.py intervals FILE:TARGET ...
    python benchmarks/tables.py shell texts|levels|classes|curves|FILE   # time and memory of `fit`

FILE is a text or Parquet table, or a LIBSVM file if no target is given. In a table with no
header, TARGET is the position of a column, from 0.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn import compose, ensemble, impute, linear_model, preprocessing
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline

import marginfit

MOST_CATEGORIES = 50


def read(source, most_rows):
    path, _, target = source.partition(":")
    if target:
        header = None if target.isdigit() else 0
        if path.endswith(".parquet"):
            X = pd.read_parquet(path)
        else:
            X = pd.read_csv(path, sep=None, engine="python", header=header)
        X = X.rename(columns=str).dropna(subset=target)
        y = X.pop(target)
    else:
        matrix, labels = marginfit.io.read_libsvm(path)
        X, y = pd.DataFrame(matrix.toarray()).add_prefix("x"), pd.Series(labels)
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:most_rows])
    return Path(path).name, X.iloc[rows], y.iloc[rows]


def by_hand(X, has_classes):
    """What an analyst writes, having dropped the names and identifiers by eye."""
    numbers = [name for name in X.select_dtypes("number") if not re.search("Id$|^Unnamed", name)]
    others = X.select_dtypes(exclude="number")
    categories = [name for name in others if others[name].nunique() <= MOST_CATEGORIES]
    columns = compose.make_column_transformer(
        (
            make_pipeline(impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler()),
            numbers,
        ),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), categories),
    )
    model = linear_model.LogisticRegression(max_iter=1000) if has_classes else linear_model.Ridge()
    grid = {"model__C" if has_classes else "model__alpha": np.logspace(-3, 3, 13)}
    return GridSearchCV(Pipeline([("columns", columns), ("model", model)]), grid)


def compare(name, X, y):
    has_classes = y.dtype.kind not in "fi" or y.nunique() == 2
    ours = marginfit.TableClassifier() if has_classes else marginfit.TableRegressor()
    clone(ours).fit(X[:2000], y[:2000])  # loads the compiled code
    metric = "accuracy" if has_classes else "r2"
    folds = (StratifiedKFold if has_classes else KFold)(5, shuffle=True, random_state=0)
    scores, seconds = np.zeros((2, 2, 5))
    for fold, (train, test) in enumerate(folds.split(X, y)):
        for k, model in enumerate([ours, by_hand(X, has_classes)]):
            started = time.perf_counter()
            model.fit(X.iloc[train], y.iloc[train])
            seconds[k, fold] = time.perf_counter() - started
            scores[k, fold] = get_scorer(metric)(model, X.iloc[test], y.iloc[test])
    gains, times = scores[0] - scores[1], np.median(seconds, axis=1)
    noise = gains.std(ddof=1) / 5**0.5
    print(
        f"| {name} | {len(y):,} | {metric} | {scores[0].mean():.3f} | {scores[1].mean():.3f} | "
        f"{gains.mean():+.3f} ± {noise:.3f} | {times[0]:.2f} | {times[1]:.2f} |",
        flush=True,
    )


def for_trees(X):
    """Text becomes categories; a date becomes days, with its weekday and month."""
    X = X.copy()
    for name in X.select_dtypes(exclude="number"):
        days = pd.to_datetime(X[name], format="%Y-%m-%d", errors="coerce")
        if days.notna().all():
            X[name] = (days - days.min()).dt.days
            X[f"{name} weekday"], X[f"{name} month"] = days.dt.day_name(), days.dt.month_name()
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def boosting(name, X, y, with_ebm):
    """The mean log loss or RMSE, and the least seconds, on two of four folds."""
    has_classes = y.dtype.kind not in "fi" or y.nunique() == 2
    kind = "Classifier" if has_classes else "Regressor"
    models = [
        (getattr(marginfit, f"Table{kind}")(), X),
        (getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0), for_trees(X)),
    ]
    if with_ebm:
        from interpret import glassbox

        ebm = getattr(glassbox, f"ExplainableBoosting{kind}")(outer_bags=4, random_state=0)
        models.append((ebm, for_trees(X)))
    scorer = get_scorer("neg_log_loss" if has_classes else "neg_root_mean_squared_error")
    cells = []
    for model, rows in models:
        losses, seconds = [], []
        for train, test in list(KFold(4, shuffle=True, random_state=0).split(X))[:2]:
            started = time.perf_counter()
            model.fit(rows.iloc[train], y.iloc[train])
            seconds.append(time.perf_counter() - started)
            losses.append(-scorer(model, rows.iloc[test], y.iloc[test]))
        cells += [f"{np.mean(losses):.4g}", f"{min(seconds):.2g}"]
    print(f"| {name} | {len(y):,} | {' | '.join(cells)} |", flush=True)


def curved(n_rows, n_columns):
    """Two classes, whose log-odds have a curve in every column and a pair for every five."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    score = np.sin(X * rng.uniform(1.0, 3.0, n_columns)).sum(axis=1)
    score += (X[:, 0::5] * X[:, 1::5]).sum(axis=1)
    is_found = 4.0 * score / np.sqrt(n_columns) + rng.logistic(size=n_rows) > 0.0
    return pd.DataFrame(X).add_prefix("x").assign(y=is_found)


def growth(what):
    """Processor time on one core. Both sizes are tuned on all their rows."""
    marginfit.TableClassifier().fit((X := curved(500, 5)).drop(columns="y"), X.y)
    for shape in (5_000, 10), (50_000, 10) if what == "rows" else (5_000, 100):
        y, started = (X := curved(*shape)).pop("y"), time.process_time()
        kind = marginfit.TableClassifier(n_jobs=1).fit(X, y).summary_["terms"]["kind"]
        print(f"{shape[0]:,} x {shape[1]}: {kind}, {time.process_time() - started:.1f} s")


def intervals(name, X, y, kernel=None):
    inside = {level: [] for level in (0.5, 0.8, 0.9, 0.95)}
    for train, test in KFold(3, shuffle=True, random_state=0).split(X):
        model = marginfit.TableRegressor(kernel=kernel).fit(X.iloc[train], y.iloc[train])
        for level, found in inside.items():
            found.extend(y.iloc[test].between(*model.predict_interval(X.iloc[test], level).T))
    shares = " | ".join(f"{np.mean(found):.1%}" for found in inside.values())
    print(f"| {name} | {len(y):,} | {kernel or 'linear'} | {shares} |", flush=True)


def made_up(kind):
    rng = np.random.default_rng(0)
    if kind == "texts":  # 200,000 of 15 words, drawn by Zipf's law from 30,000
        letters = rng.integers(97, 123, (30_000, 7), dtype=np.uint8)
        words, shares = letters.view("S7").ravel().astype(str), 1.0 / np.arange(10, 30_010)
        drawn = rng.choice(30_000, (200_000, 15), p=shares / shares.sum())
        tone = rng.normal(size=30_000)[drawn].sum(axis=1) + rng.logistic(size=200_000)
        return pd.DataFrame({"text": map(" ".join, words[drawn].tolist()), "y": tone > 0.0})
    if kind == "curves":
        return curved(1_000_000, 30)
    n = 50_000 if kind == "levels" else 10_000
    X = pd.DataFrame(rng.normal(size=(n, 20)).round(4)).add_prefix("x")
    if kind == "levels":
        shop = rng.integers(0, 2_000, n)
        score = X.x0 + X.x1 + rng.normal(size=2_000)[shop] + rng.logistic(size=n)
        return X.assign(shop=[f"shop {k}" for k in shop], y=score > 0.0)
    classes = rng.integers(0, 200, n)
    return (X + rng.normal(size=(200, 20))[classes]).assign(y=[f"class {k}" for k in classes])


def shell(source):
    with tempfile.TemporaryDirectory() as folder:
        path = source
        if source in ("texts", "levels", "classes", "curves"):
            table = pa.Table.from_pandas(made_up(source))
            pyarrow.csv.write_csv(table, path := Path(folder, "rows.csv"))
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "marginfit", "fit", path, "--top", "0"], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{source}: {time.perf_counter() - started:.1f} s, {peak:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["compare", "boosting", "growth", "intervals", "shell"])
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--rows", type=int, help="use at most this many")
    parser.add_argument("--kernel", help="for intervals")
    parser.add_argument("--ebm", action="store_true", help="for boosting")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for source in options.sources:
        if options.job == "shell":
            shell(source)
        elif options.job == "growth":
            growth(source)
        elif options.job == "boosting":
            boosting(*read(source, options.rows), options.ebm)
        elif options.job == "compare":
            compare(*read(source, options.rows))
        else:
            intervals(*read(source, options.rows), options.kernel)
