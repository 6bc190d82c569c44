"""feature_groups and the multi-task models, against a conic solver and scikit-learn."""

from functools import partial

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.conic import assert_certified, minimum
from fixtures.linear import classes, name_of, signal, two_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import marginfit as mf

LABELS = np.array(["b", "a", "c", "a", "b", "d", "a", "c"])
FACTOR = np.array([{"a": 1.0, "b": 2.5, "c": 0.4, "d": 0.0}[label] for label in LABELS])
STORAGES = {
    "dense": np.asarray,
    "sparse": sp.csc_array,
    "dask": lambda X: da.from_array(X, (25, -1)),
}


def targets(n_rows=60, n_columns=8):
    X, y = signal(n_rows, n_columns)
    noise = np.random.default_rng(1).normal(size=(n_rows, 3))
    return X, y[:, None] * [1.0, -0.5, 0.0] + noise + [0.0, 5.0, -2.0]


def data_for(model):
    if isinstance(model, mf.MultiTaskElasticNet):
        return targets()
    if isinstance(model, mf.LogisticRegression):
        return classes(60, 8, 3)
    return two_classes(60, 8) if isinstance(model, mf.LinearSVC) else signal(60, 8)


def objective(model, y, weights, Z, w):
    """Z and w have a column for each score."""
    labels = np.arange(w.shape[0]) if model.feature_groups is None else LABELS
    factor = np.ones(w.shape[0]) if model.penalty_factor is None else FACTOR
    groups = [np.flatnonzero(labels == label) for label in set(labels)]
    size = sum(factor[g[0]] * np.sqrt(len(g)) * cp.norm(w[g], "fro") for g in groups)
    size = model.l1_ratio * size + (1 - model.l1_ratio) / 2 * cp.sum(factor @ w**2)
    if isinstance(model, mf.ElasticNet):
        squares = cp.sum(weights @ (y.reshape(len(y), -1) - Z) ** 2)
        return squares / (2 * weights.sum()) + model.alpha * size
    if isinstance(model, mf.LogisticRegression):
        losses = cp.log_sum_exp(Z, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], Z), axis=1)
    elif isinstance(model, mf.LinearSVC):
        losses = cp.pos(1 - cp.multiply(2 * y - 1, Z[:, 0]))
    else:
        losses = cp.abs(y - Z[:, 0])
    return model.C * weights @ losses + size


GROUPED = {"feature_groups": LABELS, "penalty_factor": FACTOR, "tol": 1e-7}
MODELS = [
    mf.ElasticNet(0.3, l1_ratio=0.7, **GROUPED),
    mf.LogisticRegression(C=0.15, l1_ratio=1.0, **GROUPED),
    mf.LinearSVC(C=0.1, p=1, penalty="elasticnet", l1_ratio=1.0, **GROUPED),
    mf.LinearSVR(C=0.1, penalty="elasticnet", l1_ratio=0.6, **GROUPED),
    mf.MultiTaskLasso(0.3, tol=1e-7),
    mf.MultiTaskElasticNet(0.4, **GROUPED),
]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_the_certificate_encloses_the_optimum_in_raw_units(model, storage):
    X, y = data_for(model)
    X, weights = X * np.geomspace(0.1, 100.0, 8) + 3.0, 0.5 + np.arange(60) % 3
    offset = np.sin(np.arange(60.0))
    rows = [da.from_array(each, 25) if storage == "dask" else each for each in (weights, offset)]
    given = STORAGES["dask"](y.reshape(60, -1)).reshape(y.shape) if storage == "dask" else y
    model = clone(model).fit(STORAGES[storage](X), given, rows[0], offset=rows[1])

    def stated(w, b):
        return objective(model, y, weights, X @ w + np.ones((60, 1)) @ b + offset[:, None], w)

    coef, b = np.atleast_2d(model.coef_).T, np.reshape(model.intercept_, (1, -1))
    best = minimum(stated(cp.Variable(coef.shape), cp.Variable(b.shape)))
    assert_certified(model.certificate_, stated(cp.Constant(coef), b).value, best, 1e-7)


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_a_derived_path_starts_where_a_group_enters_and_keeps_groups_whole(model):
    X, y = data_for(model)
    path = mf.fit_path(model, X, y, grid=8)
    labels = np.arange(8) if model.feature_groups is None else LABELS
    is_penalised = np.ones(8, bool) if model.penalty_factor is None else FACTOR > 0.0
    assert all(certificate.converged for certificate in path.certificates)
    assert not path.coef[0][..., is_penalised].any()
    assert path.coef[-1].all()
    for coef in path.coef:
        assert all(len(np.unique(coef[..., labels == g] == 0.0)) == 1 for g in set(labels))
    step = 0.98 if path.parameter == "alpha" else 1.02
    nearby = clone(model).set_params(**{path.parameter: step * path.grid[0]}).fit(X, y)
    assert nearby.coef_[..., is_penalised].any()


@pytest.mark.parametrize("shape", [(60, 8), (20, 90)])
@pytest.mark.parametrize("kind", ["squares", "multi-task", "softmax"])
def test_a_path_of_many_points_agrees_with_single_fits(kind, shape):
    X, y = {"squares": signal, "multi-task": targets}.get(kind, partial(classes, n_classes=3))(
        *shape
    )
    model = {"squares": mf.ElasticNet(), "multi-task": mf.MultiTaskLasso()}.get(kind)
    model = model or mf.LogisticRegression(l1_ratio=1.0)
    model.set_params(feature_groups=np.arange(shape[1]) % (shape[1] // 3 + 2))
    path = mf.fit_path(model, X, y, grid=40)
    assert all(each.converged and "screened" in each.solver for each in path.certificates)
    for k in (1, 20, 39):
        single = clone(path.estimator(k)).set_params(tol=1e-10).fit(X, y).certificate_
        assert path.certificates[k].dual <= single.primal * (1 + 1e-12)
        assert path.certificates[k].primal == pytest.approx(single.primal, rel=1e-6)


def test_a_large_working_set_needs_no_factor():
    X = sp.random_array((500, 900), density=0.02, rng=0, format="csr")
    y = X @ np.random.default_rng(0).normal(size=900)
    model = mf.ElasticNet(2e-3, feature_groups=np.arange(900) // 30).fit(X, y)
    pull = (X.T @ (y - model.predict(X)) / 500 - 1e-3 * model.coef_).reshape(30, 30)
    kept = model.coef_.reshape(30, 30).any(axis=1)
    assert kept.sum() > 20
    assert_allclose(np.linalg.norm(pull[kept], axis=1), 1e-3 * np.sqrt(30), rtol=1e-2)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"feature_groups": [0, 1]}, r"shape \(2,\), but X has 8 columns. Give one label per"),
        ({"feature_groups": [[0, 1, 2], [3, 4, 5, 6, 7]]}, "Give one label per column"),
        ({"feature_groups": [0, 0, np.nan, 1, 1, 2, 2, 2]}, "NaN for column 2"),
        ({"feature_groups": LABELS, "penalty_factor": np.arange(8)}, "within the group 'b'"),
        ({"feature_groups": LABELS, "positive": True}, "not supported together with feature_gr"),
    ],
)
def test_bad_groups_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        mf.Lasso(**params).fit(*signal(20, 8))


def test_groups_of_one_column_are_the_lasso():
    X, y = signal(40, 8)
    alone = mf.Lasso(0.1, positive=True, feature_groups=np.arange(8)[::-1]).fit(X, y)
    assert_array_equal(alone.coef_, mf.Lasso(0.1, positive=True).fit(X, y).coef_)


def test_stability_selection_picks_whole_groups():
    X = np.random.default_rng(0).normal(size=(80, 8))
    y = X[:, LABELS == "a"] @ [2.0, -2.0, 0.0] + 0.3 * np.sin(np.arange(80))
    selector = mf.StabilitySelection(mf.Lasso(feature_groups=LABELS), n_picks=1, n_subsamples=6)
    assert_array_equal(selector.fit(X, y).frequencies_, LABELS == "a")
    assert selector.false_picks_bound_ == pytest.approx(1 / (0.2 * 4))


def test_explain_gives_each_dropped_column_the_nearness_of_its_group():
    X, y = signal(60, 8)
    model = mf.ElasticNet(0.9, feature_groups=LABELS, tol=1e-12).fit(X, y)
    report = mf.explain(model, X, y)
    table, gradient = report.thresholds, X.T @ (y - model.predict(X)) / 60
    assert 0 < table["dropped"].sum() < 8
    for label in set(LABELS[table["dropped"]]):
        own = gradient[label == LABELS]
        assert_allclose(table["nearness"][label == LABELS], np.sqrt(np.mean(own**2)) / 0.45)
    cut = np.sign(table["freed"]) * (table["freed"].abs() - table["threshold"]).clip(0.0)
    assert_allclose(cut * table["share"], model.coef_, atol=1e-6)
    assert report.prior is None
    assert "dropped" in report.to_html()


@pytest.mark.parametrize("shape", [(60, 8), (15, 70)])
@pytest.mark.parametrize("name", ["MultiTaskLasso", "MultiTaskElasticNet"])
def test_multi_task_fits_are_scikit_learns(name, shape):
    X, Y = targets(*shape)
    theirs = getattr(linear_model, name)(0.3, tol=1e-13, max_iter=10_000).fit(X, Y)
    ours = getattr(mf, name)(0.3, tol=1e-12).fit(X, Y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert 0.0 <= ours.dual_gap_ <= ours.eps_
    assert mf.explain(ours, X, Y).thresholds["dropped"].sum() == np.sum(theirs.coef_ == 0.0)


def test_a_multi_task_path_may_end_with_no_penalty():
    X, Y = targets()
    path = mf.fit_path(mf.MultiTaskLasso(), X, Y, grid=[0.5, 0.1, 0.0])
    assert_allclose(path.coef[-1], linear_model.LinearRegression().fit(X, Y).coef_, atol=1e-8)


def test_constant_targets_are_a_perfect_multi_task_fit():
    model = mf.MultiTaskLasso().fit(signal(20, 3)[0], np.tile([1.0, 0.3], (20, 1)))
    assert model.certificate_.converged
    assert_array_equal(model.intercept_, [1.0, 0.3])


def test_a_multi_task_model_refuses_one_target_and_bounds():
    X, Y = targets()
    with pytest.raises(ValueError, match="For mono-task outputs, use Lasso"):
        mf.MultiTaskLasso().fit(X, Y[:, 0])
    with pytest.raises(ValueError, match="not supported together with a multi-task L1"):
        mf.MultiTaskLasso(lower_bounds=0.0).fit(X, Y)


@parametrize_with_checks([mf.MultiTaskLasso(tol=1e-13), mf.MultiTaskElasticNet(tol=1e-13)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
