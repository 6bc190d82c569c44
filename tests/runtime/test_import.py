"""Importing marginfit leaves the process as it was, for the programs that share it."""

import subprocess
import sys

import numpy as np
import pandas as pd

import marginfit as mf


def python(program):
    subprocess.run([sys.executable, "-c", program], check=True)


def test_importing_every_public_name_changes_nothing():
    python("""
import inspect, os, sys, threading, tracemalloc, warnings
import numba, numpy, pandas, pyarrow.parquet, scipy.stats, sklearn.base

def state():
    return list(sys.meta_path), list(sys.path_hooks), dict(os.environ), threading.active_count()

before = state()
tracemalloc.start()
import marginfit.runtime.threads
assert tracemalloc.get_traced_memory()[1] < 2**24, "a large block was freed, which tunes malloc"
tracemalloc.stop()
from marginfit import *
from marginfit.io import *
assert state() == before

made = {}
exec("def f(x): return x + 1", made)
assert numba.njit(made["f"])(1) == 2, "a function may have no module"

loaded = set(sys.modules)
for name, module in list(sys.modules.items()):
    if name.startswith("marginfit"):
        inspect.getmembers(module), repr(module), getattr(module, "__file__", None)
assert not {name for name in set(sys.modules) - loaded if name.startswith("marginfit")}
""")


def test_a_second_import_fits_and_pickles():
    python("""
import pickle, sys, numpy
X = numpy.random.default_rng(0).normal(size=(50, 3))
found = []
for _ in range(2):
    import marginfit
    model = pickle.loads(pickle.dumps(marginfit.SVC().fit(X, X[:, 0] > 0)))
    found.append(model.decision_function(X).tolist())
    assert pickle.loads(b"cmarginfit.estimators.svc\\nSVC\\n.") is marginfit.SVC
    for name in [name for name in sys.modules if name.startswith("marginfit")]:
        del sys.modules[name]
assert found[0] == found[1]
""")


def test_a_prediction_imports_nothing_that_only_other_work_needs(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"size": random.normal(size=80), "kind": random.choice(["a", "b"], 80)})
    y = table["size"].to_numpy() + random.normal(size=80)
    mf.save(mf.TableRegressor(alpha=1.0).fit(table, y), tmp_path / "model")
    table[:1].to_csv(tmp_path / "row.csv", index=False)
    python(f"""
import gc, sys
from marginfit.cli import main
assert main(["predict", {str(tmp_path / "model")!r}, {str(tmp_path / "row.csv")!r}]) == 0
slow = "clevercsv matplotlib sklearn.linear_model sklearn.metrics sklearn.neighbors".split()
assert not set(slow) & set(sys.modules)
assert gc.isenabled()
""")
