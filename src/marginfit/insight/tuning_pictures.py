"""The path and the validation curve, for a model that has them. Each returns its sentence."""

from matplotlib.axes import Axes

from marginfit.insight.drawing import short
from marginfit.insight.findings import Findings
from marginfit.insight.words import number
from marginfit.selection.pipelines import final_model
from marginfit.selection.plots import draw_path, plot_validation_curve

_LEGEND_NAME = 18


def path(found: Findings, ax: Axes) -> str:
    setting = found._setting
    assert setting.path is not None
    model = final_model(setting.path._estimators[0])
    # A search on a sample of the rows may have met fewer categories, and then names its own.
    fits = getattr(model, "n_features_in_", None) == len(setting.columns)
    names = [short(column, _LEGEND_NAME) for column in setting.columns] if fits else None
    draw_path(setting.path, setting.curve, ax, names)
    if not hasattr(model, "coef_"):
        return "How many rows hold the model as the penalty changes. A weaker one leans on fewer."
    return (
        "Each line is one column's weight as the penalty changes. Those that stay away from zero "
        "under a strong penalty are the ones that the data insists on."
    )


def validation_curve(found: Findings, ax: Axes) -> str:
    curve = found._setting.curve
    assert curve is not None
    plot_validation_curve(curve, ax)
    return (
        f"The score on rows that were held out of each fit; {curve.parameter} = "
        f"{number(curve.grid[curve.chosen])} was chosen. The best score flatters the model a "
        "little, since it was picked for being the best."
    )
