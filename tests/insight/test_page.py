"""The page and its pictures: complete, self-contained, and with users' text kept as text."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import marginfit as mf
from marginfit import explain

X, Y = load_iris(return_X_y=True)
NAMES = ["<script>x</script>", r"$\oops{$ & {{ 7*7 }}", "花弁の長さ", "_عرض\x00"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    def picture_texts(self):
        images = [base64.b64decode(link.partition(",")[2]) for link in self.links if "svg" in link]
        return [{text.strip() for text in ElementTree.fromstring(svg).itertext()} for svg in images]


def drawn(report, name):
    return report.plot(name, Figure().add_subplot())


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text_in_a_page_that_needs_nothing_else(tmp_path):
    frame, labels = pd.DataFrame(X, columns=NAMES), np.where(Y == 2, "<b>$a$</b>", "Ünï")
    model = mf.LinearSVC("elasticnet").fit(frame, labels)
    report = explain(model, frame, labels, path=mf.fit_path(model, frame, labels, grid=3))
    html = report.to_html(tmp_path / "report.html", title="<i>title</i>")
    page, shown = Page(html), {name.strip("\x00") for name in NAMES}
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == html
    assert not {"script", "i", "iframe"} & set(page.tags)
    assert all(link.startswith("data:") for link in page.links)
    assert shown | {"<b>$a$</b>", "<i>title</i>"} <= {text.strip() for text in page.texts}
    assert shown <= page.picture_texts()[0]
    assert page.tags.count("img") == len(report.plots) == 9
    assert page.tags.count("figcaption") == page.tags.count("figure")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "X", "y", "words"),
    [
        (mf.Lasso(1e3), X, Y, "the model is a constant"),
        (mf.Ridge(), X, 0.0 * Y, "no noise to measure"),
        (mf.Ridge(0.0), X[:, :1], Y, "no penalty has a flat prior"),
        (mf.Ridge(), X[:, :2], X[:, 2:], "for the target “target 0”"),
        (mf.Lasso(0.01, positive=True, penalty_factor=[0, 1, 2, 3]), X, Y, "1 column left free"),
        (mf.LinearSVC("l1", p=1, C=0.02), X, Y, "no curvature"),
        (mf.SVR(epsilon=9.0), X, Y, "0 of 150 rows are support vectors"),
        (mf.SVR(epsilon=0.0, kernel="poly", p=1.5), X / 8.0, Y, "Gaussian process"),
        (mf.SVC(kernel="linear", p=2), X, Y, "for the pair “0 vs 1”"),
    ],
)
def test_unusual_models_get_a_page_that_says_what_happened(model, X, y, words):
    text = " ".join(Page(explain(model.fit(X, y), X, y).to_html()).texts)
    assert words in text
    assert "nan" not in text.split()


def test_a_fit_that_stopped_short_is_not_called_certified():
    with pytest.warns(ConvergenceWarning):
        model = mf.SVC(max_iter=0).fit(X, Y)
    html = explain(model, X, Y).to_html()
    assert "stopped short" in html
    assert "certified" not in html.lower()


def test_a_notebook_gets_the_same_report_without_a_document_around_it():
    report = explain(mf.SVC().fit(X, Y), X, Y)
    assert report._repr_html_() in report.to_html()
    assert not {"html", "body", "head"} & set(Page(report._repr_html_()).tags)


def test_the_soft_threshold_picture_has_its_dots_on_the_cut():
    model = mf.ElasticNet(0.2, l1_ratio=0.8, tol=1e-13).fit(X, Y)
    _, kept, dropped = drawn(explain(model, X, Y), "soft_threshold").lines
    x, y = np.vstack([kept.get_xydata(), dropped.get_xydata()]).T
    assert len(dropped.get_xdata()) == np.count_nonzero(model.coef_ == 0.0) > 0
    assert_allclose(y, np.sign(x) * np.maximum(np.abs(x) - 1.0, 0.0), atol=1e-6)


def test_weighted_rows_share_one_curve_and_many_are_thinned():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(5000, 2)), rng.random(5000) < 0.5, rng.uniform(1, 3, 5000)
    report = explain(mf.LinearSVC(p=3, C=0.2).fit(X, y, weights), X, y, weights)
    slack, alpha = drawn(report, "multipliers").lines[1].get_xydata().T
    assert (len(slack), slack.max()) == (400, report.margins["slack"].max())
    assert_allclose(alpha, 0.2 * 3 * slack**2)


def test_the_priors_picture_is_its_density():
    report = explain(mf.MAPRegressor(mf.Laplace(0.2)).fit(X, Y), X, Y)
    weights, density = drawn(report, "prior").lines[0].get_xydata().T
    assert_allclose(density, np.exp(-np.abs(weights) / 0.2) / 0.4)
