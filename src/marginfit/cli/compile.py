"""``marginfit compile``: fill the cache of compiled code, by fitting each kind of problem."""

import io
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import redirect_stderr
from typing import Any

import numpy as np
import scipy.sparse as sp

import marginfit as mf


def run(options: Namespace) -> None:
    started = time.perf_counter()
    for name, X in _matrices():
        print(f"Compiling for {name} data.", flush=True)
        with redirect_stderr(io.StringIO()):  # warnings, and the notice that advises this command
            _fit_each_kind(X)
    print("Compiling for several threads.", flush=True)
    with redirect_stderr(io.StringIO()):
        _fit_large_tables()
    for dtype in (np.float64, np.float32):  # ridge takes a sketch only of a table this large
        X = np.random.default_rng(0).random((24_000, 500), dtype)
        mf.Ridge(tol=1e-2).fit(X, X[:, 0])
    print(f"Done in {time.perf_counter() - started:.0f} s.")


def _matrices() -> Iterator[tuple[str, Any]]:
    """Each layout and type is compiled apart, and the shape decides which solver runs."""
    random = np.random.default_rng(0)
    yield "narrow", random.normal(size=(3200, 8))
    for width in (50, 130):
        X = random.normal(size=(1000, width))
        yield f"{width}-column", X
        yield f"{width}-column float32", X.astype(np.float32)
    yield "wide", random.normal(size=(40, 600))
    yield "narrow sparse", sp.csr_array(sp.random(1000, 40, 0.1, random_state=random))
    yield "wide sparse", sp.csr_array(sp.random(1200, 5000, 0.002, random_state=random))


def _fit_large_tables() -> None:
    """A loop is compiled once more when it is first shared among threads."""
    random, n_rows = np.random.default_rng(0), 33_000
    sparse = sp.csr_array(sp.random(n_rows, 1500, 0.01, random_state=random))
    for X in (random.normal(size=(n_rows, 8)), random.normal(size=(n_rows, 130)), sparse):
        target = X @ random.normal(size=X.shape[1]) + random.normal(size=n_rows)
        for labels in (target > 0.0, np.digitize(target, [-1.0, 1.0])):
            mf.LogisticRegression(tol=1e-2).fit(X, labels)
        for p in (1.0, 2.0):
            mf.LinearSVC(p=p, tol=1e-2).fit(X, target > 0.0)
        mf.fit_path(mf.LogisticRegression(l1_ratio=1.0, tol=1e-2), X, target > 0.0, grid=4)


def _fit_each_kind(X: Any) -> None:
    target = X @ np.random.default_rng(1).normal(size=X.shape[1])
    ranks = target.argsort().argsort() / len(target)
    two, six = ranks > 0.5, (6 * ranks).astype(int)
    loose: dict[str, Any] = {"tol": 1e-2}
    for labels in (two, six):
        for share in (0.0, 1.0):
            mf.LogisticRegression(l1_ratio=share, **loose).fit(X, labels).predict(X)
        mf.fit_path(mf.LogisticRegression(l1_ratio=1.0, **loose), X, labels, grid=[0.1, 0.3, 1.0])
    for p in (1.0, 1.2, 2.0):
        for penalty in ("l2", "l1"):
            mf.LinearSVC(p=p, penalty=penalty, **loose).fit(X, two)
    for model in (mf.Ridge(), mf.Lasso(0.01, positive=True, **loose), mf.SVR(**loose)):
        model.fit(X, target).predict(X)
    mf.fit_path(mf.Lasso(**loose), X, target, grid=4)
    mf.fit_path(mf.SVC(p=1.5, **loose), X, two, grid=[0.5, 1.0])
    mf.SVC(**loose).fit(X, six).predict(X)
