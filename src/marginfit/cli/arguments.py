"""Every command and flag. Nothing heavy may be imported here."""

import argparse
import codecs
import math
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from marginfit.cli import console
from marginfit.tables.choices import CHOICES

_USAGE_ERROR = 2
_EXAMPLE = """example:
  marginfit fit customers.csv --target churned -o model.mfit --report report.html
  marginfit predict model.mfit new.csv -o predictions.csv"""
_DATA_FILE = "a table (CSV, xlsx, Parquet, Feather, JSON lines, Stata, SAS, ARFF) or LIBSVM, or -"
_EXPORTED_FILE = (
    ".sql, .onnx, .libsvm, .liblinear, or for a table of weights .csv, .tsv or .parquet"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # With abbreviations, each new flag could break a script.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        console.tell("error", f"{message}\nSee '{self.prog} --help'.")
        sys.exit(_USAGE_ERROR)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version

        print(f"marginfit {version('marginfit')}")
        parser.exit()


class _Once(argparse.Action):
    """A second column must not replace the first in silence."""

    def __call__(self, _: Any, options: argparse.Namespace, value: Any, *__: object) -> None:
        if getattr(options, self.dest) not in (self.default, value):
            raise argparse.ArgumentError(self, "takes one column. To use several, join them first.")
        setattr(options, self.dest, value)


_COLUMN: dict[str, Any] = {"metavar": "COLUMN", "action": _Once}
_COLUMNS: dict[str, Any] = {"metavar": "COLUMNS", "action": "append", "default": []}


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="marginfit",
        description="SVMs and penalised linear models, each with a proof of how exact it is.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, operands: str) -> argparse.ArgumentParser:
        usage = f"marginfit {name} {operands} [options]".replace("  ", " ")
        added = commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.", usage=usage
        )
        if "MODEL" in operands:
            added.add_argument("model", metavar="MODEL", help="a model file")
        if "FILE" in operands:
            added.add_argument("file", metavar="FILE", help=_DATA_FILE)
        if name not in ("predict", "export", "compile"):
            added.add_argument("--json", action="store_true", help="print JSON, for scripts")
        return added

    fit = command("fit", "prepare a file's columns, then tune, fit and score a model", "FILE")
    _add_columns(fit)
    _add_fitting(fit)
    fit.add_argument_group(
        "more rows than memory", "FILE may be a folder of Parquet files, which is fitted on Dask."
    ).add_argument("--scheduler", metavar="ADDRESS", help="default: a cluster on this machine")
    _add_layout(fit)

    predict = command("predict", "write a prediction for each row of a file", "MODEL FILE")
    add = predict.add_argument
    add("-o", "--output", metavar="PATH", help="CSV, .tsv or .parquet (default: standard output)")
    add("--probabilities", action="store_true", help="add each class's probability")
    add("--scores", action="store_true", help="add the decision function")
    add("--interval", metavar="LEVEL", type=_share, help="add lower and upper, such as at 0.9")
    add("--survival-at", metavar="TIMES", type=_numbers(0), help="add the chance of no event yet")
    add("--reasons", metavar="N", type=_whole(1), help="add the columns that moved the score most")
    add("--keep", **_COLUMNS, help="copy these columns, such as an identifier")
    _add_layout(predict, for_model=True)

    evaluate = command("evaluate", "score a model on a file with known answers", "MODEL FILE")
    evaluate.add_argument("-t", "--target", **_COLUMN, help="if not named as in training")
    _add_layout(evaluate, for_model=True)

    command("inspect", "describe a saved model", "MODEL")

    add = command("export", "write a saved model for another program", "MODEL -o PATH").add_argument
    add("-o", "--output", metavar="PATH", required=True, help=_EXPORTED_FILE)
    formats = ["sql", "onnx", "libsvm", "liblinear", "weights"]
    add("--format", choices=formats, help="default: by suffix")
    add("--keep", **_COLUMNS, help="in SQL, also select these columns, such as an identifier")

    command("compile", "compile the usual solvers now, so that first fits need not wait", "")
    _add_fitting(command("demo", "fit scikit-learn's breast cancer data, as 'fit' would", ""))
    return parser


def _add_columns(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "columns", "A column is a name, a number from 1, first or last. Join several with commas."
    ).add_argument
    add("-t", "--target", **_COLUMN, default="last", help="what to predict (default: last)")
    add("--task", choices=["classification", "regression"], help="default: by the target's values")
    add("--weight", **_COLUMN, help="a row of weight k counts k times")
    add("--trials", **_COLUMN, help="the target counts the successes among so many")
    add("--exposure", **_COLUMN, help="what a count or amount is proportional to, as years")
    add("--offset", **_COLUMN, help="a known addition to each row's score")
    add("--event", **_COLUMN, help="for cox: 1 for an event, 0 if censored; or COLUMN=VALUE")
    add("--start", **_COLUMN, help="for cox: a row is at risk from this time to the target")
    add("--strata", **_COLUMN, help="for cox: a baseline for each value")
    add("--group", **_COLUMN, help="hold out the rows of one value together, as a customer's")
    add("--time", **_COLUMN, help="a date or a number: always score on later rows")
    add(
        "--independent-rows",
        action="store_true",
        help="do not hold out duplicates, or the rows of a repeated identifier, together",
    )
    add("--numeric", **_COLUMNS, help="use as numbers")
    add("--categorical", **_COLUMNS, help="use as categories")
    add("--date", **_COLUMNS, help="use as dates: trend, weekday, month and hour")
    add("--date-order", choices=CHOICES["date_order"], help="of dates such as 01/02/2024")
    add("--date-format", metavar="FORMAT", help="as for strptime, such as '%%y%%m%%d'")
    add("--text", **_COLUMNS, help="use as free text: TF-IDF of its words")
    add("--ignore", **_COLUMNS, help="do not use")
    add("--exact-text", action="store_true", help="keep categories apart that differ only in case")


def _add_fitting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="PATH", help="save the model here")
    add("--report", metavar="PATH", help="write an HTML page that explains the model")
    add("--top", metavar="N", type=_whole(0), default=10, help="features to list (default: 10)")

    add = parser.add_argument_group(
        "model",
        "A number fixes a setting, a list such as 1,1.5,2 is tuned (but for --noise-std, --power "
        "and --quantile), and so is one left out.",
    ).add_argument
    add(
        "--model",
        choices=CHOICES["model"],
        help="default: svm or logistic for classes, ridge or tweedie for a quantity",
    )
    add(
        "--terms",
        choices=CHOICES["terms"],
        default="auto",
        help="a curve for each number, and pairs of columns too (default: those that score better)",
    )
    add("--kernel", choices=CHOICES["kernel"], help="default: linear")
    add("--penalty", choices=CHOICES["penalty"], help="default: l2")
    add("-p", type=_numbers(1), help="an SVM's slack exponent, any real number from 1")
    add("-C", type=_numbers(0, above=True), help="the weight of the loss, for svm and logistic")
    add("--alpha", type=_numbers(0), help="the penalty's weight, for the models without -C")
    add("--l1-ratio", metavar="R", type=_numbers(0, 1), help="the elastic net's share of L1")
    add("--gamma", type=_numbers(0, above=True), help="the kernel's inverse width")
    add("--degree", type=_each(_whole(1)), help="of the polynomial kernel")
    add("--coef0", type=_numbers(0), help="the polynomial kernel's constant (default: 1)")
    add("--landmarks", metavar="N", type=_whole(1), help="fit a kernel on N rows, in linear time")
    add("--epsilon", type=_numbers(0), help="errors this small cost a regression SVM nothing")
    add("--power", type=_number(1, 2), help="tweedie's: 1 is poisson, 2 gamma (default: 1.5)")
    add("--quantile", metavar="Q", type=_share, help="the one to predict (default: 0.5)")
    add("--ties", choices=CHOICES["ties"], help="cox's rule for ties (default: breslow)")
    add("--horizon", metavar="TIME", type=_number(0, above=True), help="of cox's Brier score")
    add("--nu", type=_share, help="the share of rows that one-class flags (default: 0.05)")
    add("--prior", choices=CHOICES["prior"], help="a prior on the weights, for a penalty")
    add("--prior-scale", metavar="S", type=_numbers(0, above=True), help="the prior's width")
    add("--noise-std", metavar="S", type=_number(0, above=True), help="for a prior in regression")
    add("--class-weight", metavar="WEIGHTS", help="balanced, or a list such as yes=5,no=1")
    add(
        "--threshold",
        metavar="RULE",
        help="predict the positive class from this probability; or choose it by recall=0.8, or by "
        "cost=10 if a miss costs ten false alarms",
    )
    add("--positive-class", metavar="LABEL", help="default: 1, true or yes, else the rarer of two")
    add("--positive", action="store_true", help="allow no negative weight")
    add(
        "--group-levels", action="store_true", help="let L1 keep or drop each category column whole"
    )
    add("--relax", action="store_true", help="blend an L1 fit with a refit of the columns it kept")
    add("--no-scale", dest="scale", action="store_false", help="leave numbers in their own units")
    add("--tol", type=_number(0, above=True), help="the relative duality gap to reach")

    add = parser.add_argument_group("tuning").add_argument
    add("--folds", metavar="K", type=_whole(2), default=5, help="default: 5")
    add("--metric", metavar="NAME", help="a scikit-learn scorer to tune for, such as roc_auc")
    add(
        "--tune-rows",
        metavar="N",
        type=_whole(20),
        help="tune on a sample of at most N rows (default: 50000, with a kernel 4000)",
    )
    add("--seed", metavar="N", type=_whole(0, 2**32 - 1), default=0, help="for folds and samples")
    add("--jobs", metavar="N", type=_whole(1), help="cores to use (default: all)")
    add("--device", help="where a kernel is computed: cpu (default), or a GPU as cuda or cuda:1")


def _add_layout(parser: argparse.ArgumentParser, for_model: bool = False) -> None:
    add = parser.add_argument_group("file layout", "Each is guessed unless given.").add_argument
    add("--format", choices=["table", "libsvm"], help="of a text file")
    add("--encoding", metavar="NAME", type=_encoding, help="such as cp1251 or shift_jis")
    add("--delimiter", metavar="CHAR", type=_delimiter, help="one character, or tab")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--skip", metavar="N", type=_whole(0), help="lines above the table")
    add("--sheet", metavar="NAME", help="of a workbook (default: the largest)")
    add("--quotes", action=argparse.BooleanOptionalAction, help='whether " encloses cells')
    add("--transpose", action="store_true", help="the samples are in columns (never guessed)")
    if for_model:
        add("--first-index", type=int, choices=[0, 1], help="of a LIBSVM file")
    add(
        "--missing",
        metavar="WORD",
        action="append",
        default=[],
        help="one more word or code for a missing value; '' makes NA and ? real categories",
    )


def _number(low: float, high: float = math.inf, above: bool = False) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = float(text)
        if not (low <= value <= high and math.isfinite(value)) or (above and value == low):
            lower = f"above {low}" if above else f"from {low}"
            upper = f" to {high}" if high < math.inf else ""
            raise argparse.ArgumentTypeError(f"{text} is not a finite number {lower}{upper}")
        return value

    return number


def _share(text: str) -> float:
    if not 0.0 < (value := _number(0, 1)(text)) < 1.0:
        raise argparse.ArgumentTypeError(f"{text} is not strictly between 0 and 1")
    return value


def _whole(low: int, high: float = math.inf) -> Callable[[str], int]:
    def integer(text: str) -> int:
        _number(low, high)(text)
        return int(text)

    return integer


def _each(parse: Callable[[str], float]) -> Callable[[str], list[float]]:
    def numbers(text: str) -> list[float]:
        return list(dict.fromkeys(parse(item) for item in text.split(",")))

    return numbers


def _numbers(low: float, high: float = math.inf, above: bool = False) -> Callable[[str], Any]:
    return _each(_number(low, high, above))


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text} is unknown; try utf-8 or cp1252") from None
    return codecs.lookup(text).name


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in ("tab", "\\t") else text
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, or the word tab")
    return delimiter
