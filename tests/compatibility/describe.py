"""The public interface, and what a stored object shows, as plain data for JSON."""

import inspect
import json
import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp
from compatibility.cases import cases, json_documents

import marginfit as mf
from marginfit.cli.arguments import build_parser

METHODS = (
    *("predict", "predict_proba", "predict_log_proba"),
    *("decision_function", "score_samples", "transform"),
)


def signatures():
    """Each public function, constructor and method: its parameters' names, kinds and defaults."""
    public = {name: getattr(mf, name) for name in mf.__all__ if name != "io"}
    public |= {f"io.{name}": getattr(mf.io, name) for name in mf.io.__all__}
    found = {name: _parameters(value) for name, value in public.items() if callable(value)}
    classes = {name: value for name, value in public.items() if inspect.isclass(value)}
    for name in ("path", "explain-Ridge", "table-tuned"):
        classes[f"<{name}>"] = type(cases()[name].value)
    for name, kind in classes.items():
        for method in _public_names(kind):
            if inspect.isfunction(value := getattr(kind, method)) and _is_ours(value):
                found[f"{name}.{method}"] = _parameters(value)
    return found


def attributes():
    """The type of each attribute and method of each freshly made case."""
    return {
        name: {key: _kind(value) for key, value in _members(case.value).items()}
        for name, case in cases().items()
        if _is_ours(type(case.value))
    }


def flags():
    """Each command's operands and flags."""
    parser = build_parser()
    commands = next(action.choices for action in parser._actions if action.dest == "command")
    found = {}
    for command, each in {"marginfit": parser, **commands}.items():
        operands = [action for action in each._actions if not action.option_strings]
        for action in each._actions:
            for flag in action.option_strings or [f"operand {1 + operands.index(action)}"]:
                found[f"{command} {flag}"] = {
                    "takes_value": action.nargs != 0,
                    "required": action.required,
                    "choices": action.choices and list(action.choices),
                    "default": action.default if type(action.default) is int else None,
                }
    return found


def json_keys():
    """The path of every key that ``--json`` prints, and the type of its value."""
    return {name: dict(_keys(document)) for name, document in json_documents().items()}


def contents(value, X=None, offset=None):
    """All that a program can read from a stored object, its predictions for X included."""
    found = dict(_leaves(value, ""))
    if hasattr(value, "grid") and hasattr(value, "certificates"):
        for index in range(len(value)):
            point = contents(value.estimator(index), X)
            found |= {f".estimator({index}){key}": leaf for key, leaf in point.items()}
    elif X is not None:
        options = {} if offset is None else {"offset": offset[:5]}
        is_one_class = isinstance(getattr(value, "estimator", None), mf.OneClassSVM)
        for method in METHODS:
            if hasattr(value, method) and not (is_one_class and method == "predict_proba"):
                found |= _leaves(getattr(value, method)(X[:5], **options), f".{method}(X)")
        if isinstance(value, mf.MAPRegressor) and hasattr(value, "coef_covariance_"):
            found |= _leaves(value.predict(X[:5], return_std=True), ".predict(X, return_std)")
    return json.loads(json.dumps(found, default=np.generic.item))


def _is_ours(value):
    return value.__module__.startswith("marginfit")


def _public_names(value):
    return [name for name in dir(value) if not name.startswith("_")]


def _members(value):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return {name: getattr(value, name) for name in _public_names(value) if hasattr(value, name)}


def _parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def _kind(value):
    if isinstance(value, np.ndarray) or sp.issparse(value):
        return f"{'sparse' if sp.issparse(value) else 'array'} of {value.ndim} dimensions"
    if inspect.isroutine(value):
        return "method"
    value = value.item() if isinstance(value, np.generic) else value
    return type(value).__name__ if type(value).__module__ == "builtins" else "object"


def _keys(value, path=""):
    if path and value is not None:
        yield path, "number" if type(value) in (int, float) else type(value).__name__
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}/{key}", None
            yield from _keys(item, f"{path}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")


def _leaves(value, path):
    if sp.issparse(value):
        yield path, value.toarray().tolist()
    elif isinstance(value, np.ndarray | np.generic):
        yield path, value.tolist()
    elif value is None or isinstance(value, str | int | float):
        yield path, value
    elif isinstance(value, pd.DataFrame):
        yield from _leaves({str(name): value[name].to_numpy() for name in value}, path)
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{path}[{key}]")
    elif _is_ours(type(value)):
        for name, member in _members(value).items():
            if not inspect.isroutine(member):
                yield from _leaves(member, f"{path}.{name}")
