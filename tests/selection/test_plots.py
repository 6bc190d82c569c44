"""The pictures show the numbers that were fitted, and users' names as plain text."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from marginfit import (
    SVC,
    Lasso,
    LassoCV,
    LogisticRegression,
    PathCV,
    fit_path,
    plot_path,
    plot_validation_curve,
)


@pytest.fixture
def ax():
    return Figure().subplots()


def lines_by_label(ax):
    ax.figure.savefig(io.BytesIO(), format="svg")
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    return {line.get_label().strip(): line for line in ax.lines if line.get_label() in labels}


def test_each_weight_is_a_line_under_its_own_name(ax, make_data):
    X, y = make_data("number")
    names = [r"$\broken{$", "_hidden", "<b>", "d", "e", "f"]
    path = fit_path(Lasso(), pd.DataFrame(X, columns=names), y, grid=[0.1, 0.0, 1.0, 0.001])
    lines = lines_by_label(plot_path(path, ax))
    for column, name in enumerate(names):
        assert_array_equal(lines[name].get_xdata(), [0.001, 0.1, 1.0])
        assert_array_equal(lines[name].get_ydata(), path.coef[[3, 0, 2], column])


def test_the_named_columns_enter_first_or_are_those_of_the_chosen_model(ax, make_data):
    X, y = make_data("number", 40, 30)
    X[:, 10:] *= 0.02  # noise that enters last, with the largest weights
    search = LassoCV(alphas=np.geomspace(2.0, 1e-5, 30)).fit(X, y)
    largest = np.argsort(-np.abs(search.coef_))[:3]
    assert list(lines_by_label(plot_path(search, ax)))[:3] == [f"x{k}" for k in largest]
    ax.clear()
    assert {"x0", "x1", "x2"} < set(lines_by_label(plot_path(search.path_, ax)))


def test_names_follow_the_columns_through_nested_pipelines(ax, make_data):
    X, y = make_data("number")
    turn = ColumnTransformer([("t", "passthrough", [5, 4, 3, 2, 1, 0])])
    path = fit_path(make_pipeline(StandardScaler(), make_pipeline(turn, Lasso())), X, y, grid=[0.1])
    assert lines_by_label(plot_path(path, ax))["t__x0"].get_ydata() == path.coef[0, 5]
    ax.clear()
    path = fit_path(make_pipeline(FunctionTransformer(np.fliplr), Lasso()), X, y, grid=[0.1])
    assert "transformed 5" in lines_by_label(plot_path(path, ax))


def test_a_kernel_path_shows_its_support_vectors(ax, make_data):
    path = fit_path(SVC(), *make_data("binary"), grid=3)
    counts = [path.estimator(index).n_support_.sum() for index in range(3)]
    assert_array_equal(plot_path(path, ax).lines[0].get_ydata(), counts)


def test_fits_that_stopped_short_are_marked(ax, make_data):
    with pytest.warns(ConvergenceWarning):
        path = fit_path(LogisticRegression(max_iter=1), *make_data("classes", 60, 12), grid=[5, 50])
    lines = lines_by_label(plot_path(path, ax))
    assert_array_equal(lines["not converged"].get_xdata(), [5, 50])
    assert "4 more" in lines


def test_the_curve_shows_the_error_its_band_and_the_choice(ax, make_data):
    model = LassoCV(alphas=8).fit(*make_data("number", n_columns=20))
    lines = lines_by_label(plot_validation_curve(model, ax))
    mean, error = model.mse_path_.mean(axis=1), model.mse_path_.std(axis=1, ddof=1) / np.sqrt(5)
    assert_allclose(lines["held-out mean"].get_ydata(), mean[::-1])
    assert lines[f"chosen: {model.alpha_:.3g}"].get_xdata()[0] == model.alpha_
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(max(mean + error))
    assert ax.get_ylabel() == "mean squared error\n(lower is better)"


@pytest.mark.parametrize("plot", [plot_path, plot_validation_curve])
def test_there_must_be_something_to_draw(plot, ax):
    with pytest.raises(TypeError, match="to draw"):
        plot(PathCV(Lasso()), ax)
