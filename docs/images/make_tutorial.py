"""Draw the tutorial's pictures, with its data and settings: python docs/images/make_tutorial.py."""

import io
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import scale

import marginfit as mf

SIGMA, TAU, C = 55.0, 2.0, 0.1
BLUE, ORANGE, GREY = "#1f62a8", "#d1600f", "#8a8a8a"
EXPONENTS = {1: BLUE, 1.5: "#1b8a6b", 2: ORANGE, 3: "#8b3f9e"}
STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
}


def diabetes():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return (X - X.mean()) / X.std(ddof=0), y - y.mean()


def cancer():
    data = load_breast_cancer(as_frame=True)
    return scale(data.data[["worst texture", "worst radius"]]), np.where(data.target == 1, 1, -1)


def label(ax, text, point, shift, **style):
    ax.annotate(text, point, xytext=shift, textcoords="offset points", va="center", **style)


def priors(figure):
    X, y = diabetes()
    density, penalty, weights = figure.subplots(1, 3, width_ratios=[1, 1, 1.5])
    w, columns = np.linspace(-8.0, 8.0, 401), np.arange(X.shape[1])
    for prior, colour, side in ((mf.Gaussian(TAU), BLUE, -0.2), (mf.Laplace(TAU), ORANGE, 0.2)):
        log_density = prior.log_density(w)
        density.plot(w, np.exp(log_density), color=colour)
        penalty.plot(w, log_density.max() - log_density, color=colour)
        model = mf.MAPRegressor(prior, noise_std=SIGMA).fit(X, y)
        weights.bar(columns + side, model.coef_, 0.4, color=colour, label=type(prior).__name__)
    density.set(title=f"The prior, at τ = {TAU:g}", xlabel="$w_j$")
    penalty.set(title="Its penalty, −log prior", xlabel="$w_j$")
    weights.set_xticks(columns, X.columns, fontsize=8)
    weights.set(title="The most probable weights", xlabel="column")
    weights.axhline(0.0, color=GREY, linewidth=0.6)
    weights.legend(loc="upper center", bbox_to_anchor=(0.57, 1.0), handlelength=1)


def shrinkage(figure):
    X, y = diabetes()
    plane, shares = figure.subplots(1, 2)
    draw_contours(plane, X[["s1", "s2"]], y)
    strength = SIGMA**2 / TAU**2
    eigenvalues, Q = np.linalg.eigh(X.T @ X)
    after, before = (Q.T @ mf.Ridge(alpha=alpha).fit(X, y).coef_ for alpha in (strength, 0.0))
    curve = np.geomspace(1.0, 3e4)
    shares.semilogx(curve, curve / (curve + strength), color=GREY, label="Λ / (Λ + λ)")
    shares.plot(eigenvalues, after / before, "o", color=BLUE, label="the ten eigenvectors")
    shares.set(title=f"All columns, at λ = {strength:g}", xlabel="eigenvalue Λ")
    shares.set_ylabel("share of the component that is kept")
    shares.legend(loc="upper left")


def draw_contours(ax, X, y):
    """The loss and the penalty of a model with two columns, and its weights as λ grows."""
    H, strength = (X.T @ X).to_numpy(), 150.0
    eigenvalues, Q = np.linalg.eigh(H)
    best, shrunk = (mf.Ridge(alpha=alpha).fit(X, y).coef_ for alpha in (0.0, strength))
    grid = np.stack(np.meshgrid(np.linspace(-12, 42, 200), np.linspace(-22, 16, 200)), axis=-1)
    excess = np.einsum("...j,jk,...k", grid - best, H, grid - best)
    levels = (shrunk - best) @ H @ (shrunk - best) * np.array([0.25, 1.0])
    ax.contour(*grid.T, excess.T, levels, colors=GREY, linewidths=0.8)
    ax.add_patch(Circle((0, 0), np.hypot(*shrunk), fill=False, color=BLUE, linestyle=":"))
    path = mf.fit_path(mf.Ridge(), X, y, grid=np.geomspace(0.1, 1e6, 80))
    ax.plot(*path.coef.T, color=BLUE)
    for eigenvalue, direction in zip(eigenvalues, Q.T, strict=True):
        tip = best + 9.0 * direction * np.sign(direction[0])
        ax.annotate("", tip, best, arrowprops={"arrowstyle": "->", "color": ORANGE})
        label(ax, f"Λ = {eigenvalue:.0f}", tip, (3, 0), color=ORANGE, backgroundcolor="white")
    marks = ((best, "$w^*$", (-3, 10)), (shrunk, f"λ = {strength:g}", (-4, 19)))
    for point, text, shift in (*marks, (np.zeros(2), "λ = ∞", (-16, -10))):
        ax.plot(*point, "o", color=BLUE)
        label(ax, text, point, shift)
    ax.set(title="Two columns: contours of the loss and the penalty", aspect="equal")
    ax.set(xlabel="weight of s1", ylabel="weight of s2")


def threshold(figure):
    X, y = diabetes()
    soft, paths = figure.subplots(1, 2)
    strength = SIGMA**2 / TAU
    lasso = mf.Lasso(alpha=strength / len(y), tol=1e-12).fit(X, y)
    table = mf.explain(lasso, X, y).thresholds
    cut, freed = table["threshold"].mean(), np.linspace(-16.0, 30.0, 461)
    soft.axvspan(-cut, cut, color=ORANGE, alpha=0.12, linewidth=0, label="dropped")
    soft.plot(freed, freed, ":", color=GREY, label="no penalty")
    soft.plot(freed, np.sign(freed) * np.maximum(abs(freed) - cut, 0.0), color=GREY, label="L1")
    soft.plot(table["freed"], table["weight"], "o", color=ORANGE, label="the ten columns")
    soft.set(title=f"The soft threshold, at λ = {strength:g}", ylabel="fitted weight $w_j$")
    soft.set_xlabel(r"weight without its own penalty, $\tilde{w}_j$")
    soft.legend(loc="lower right")
    strengths = np.geomspace(200.0, 3e4, 150)
    path = mf.fit_path(mf.Lasso(), X, y, grid=strengths / len(y))
    for name, weights in zip(X.columns, path.coef.T, strict=True):
        is_kept = not table["dropped"][name]
        paths.semilogx(strengths, weights, color=ORANGE if is_kept else GREY, linewidth=1.2)
        if is_kept:
            at = (strength, table["weight"][name])
            label(paths, name, at, (3, 6 if at[1] > 0.0 else -6), fontsize=8)
    paths.axvline(strength, linestyle=":", color=GREY)
    paths.set(title="Weights reach zero one by one", xlabel="strength λ", ylabel="weight")


def margin(figure):
    X, y = cancer()
    plane, price = figure.subplots(1, 2, width_ratios=[1.7, 1])
    svm = mf.SVC(kernel="linear", C=C, p=1.5).fit(X, y)
    w, slack = svm.coef_[0], np.maximum(0.0, 1.0 - y * svm.decision_function(X))
    on_margin = X + np.outer(y * slack, w) / (w @ w)
    for sign, name, colour in ((1, "benign", BLUE), (-1, "malignant", ORANGE)):
        short = (y == sign) & (slack > 0.0)
        plane.plot(*X[y == sign].T, ".", color=colour, markersize=3, label=name)
        plane.plot(*np.stack([X[short], on_margin[short]]).T.swapaxes(1, 2), color=colour, lw=0.4)
    ends = np.array([-2.4, 3.2])
    for score, style in ((-1, "--"), (0, "-"), (1, "--")):
        height = (score - svm.intercept_[0] - w[0] * ends) / w[1]
        plane.plot(ends, height, style, color="black", linewidth=0.9)
        label(plane, f"z = {score}".replace("-", "−"), (ends[1], height[1]), (3, 0))
    plane.set(title="p = 1.5: each row with slack, joined to its margin", aspect="equal")
    plane.set(xlabel="worst texture", ylabel="worst radius", xlim=(-2.5, 4.3), ylim=(-1.9, 2.6))
    plane.legend(loc="upper right", markerscale=3, handletextpad=0.0, frameon=True, framealpha=1)
    margins = np.linspace(-1.0, 2.0, 301)
    for p, colour in EXPONENTS.items():
        price.plot(margins, np.maximum(0.0, 1.0 - margins) ** p, color=colour, label=f"p = {p}")
    price.set(title="The price of a row, over C", xlabel="margin $y_i z_i$", ylim=(-0.1, 4.0))
    price.set_ylabel(r"$\xi_i^p$")
    price.legend()


def multipliers(figure):
    X, y = cancer()
    panels = figure.subplots(1, len(EXPONENTS), sharex=True, sharey=True)
    slack = np.linspace(1e-9, 3.0, 200)
    for ax, (p, colour) in zip(panels, EXPONENTS.items(), strict=True):
        svm = mf.SVC(kernel="linear", C=C, p=p, tol=1e-12).fit(X, y)
        rows = mf.explain(svm, X, y).margins
        formula = [0.0, 0.0, *(p * slack ** (p - 1))]
        ax.plot([3.0, 1.0, *(1.0 - slack)], formula, color=GREY, linewidth=0.7)
        ax.plot(rows["margin"], rows["alpha"] / C, ".", color=colour, markersize=4)
        ax.set(title=f"p = {p}", xlabel="margin $y_i z_i$", xlim=(-2.0, 2.5), ylim=(-0.4, 11.5))
    panels[0].set_ylabel(r"$\alpha_i \,/\, C$")


def main():
    heights = {priors: 2.5, shrinkage: 3.1, threshold: 3.0, margin: 3.2, multipliers: 2.6}
    for draw, height in heights.items():
        with matplotlib.rc_context(STYLE):
            figure, drawn = Figure((8.0, height), layout="constrained"), io.BytesIO()
            draw(figure)
            figure.savefig(drawn, dpi=140)
        few_colours = Image.open(drawn).convert("RGB").quantize(256)
        few_colours.save(Path(__file__).with_name(f"{draw.__name__}.png"), optimize=True)


if __name__ == "__main__":
    main()
