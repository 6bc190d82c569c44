"""Objects as JSON and arrays, and back. docs/model-file.md states the form."""

import inspect
import math
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.interpolate import BSpline

from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.io.model import types
from marginfit.io.model.types import ELEMENT_TYPES, class_named, class_names
from marginfit.runtime.arrays import Array

_SPARSE = {"csr_array": sp.csr_array, "csr_matrix": sp.csr_matrix}
_FITTED_NAME = re.compile(r"[a-zA-Z]\w*_", re.ASCII)


class UnknownTypeError(Exception):
    """A well-formed file names a class that this release does not have."""


class Packer:
    """Describes objects in JSON, and collects their arrays."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}

    def pack(self, value: Any, where: str = "the model") -> Any:
        match value:
            case np.generic() if value.dtype.kind in "biuf":
                item = self.pack(float(value) if value.dtype.kind == "f" else value.item())
                return {"type": "scalar", "dtype": value.dtype.name, "value": item}
            case float() if not math.isfinite(value):
                return {"type": "float", "value": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case list() | range():
                return [self.pack(item, where) for item in value]
            case tuple():
                return {"type": "tuple", "items": self.pack(list(value), where)}
            case dict():
                return {"type": "dict", "items": self.pack(list(map(list, value.items())), where)}
            case set() | frozenset():
                return {"type": "set", "items": self.pack(sorted(value, key=repr), where)}
            case slice():
                return {"type": "slice", "items": self.pack([value.start, value.stop, value.step])}
            case np.dtype() if value.fields is None:
                return {"type": "dtype", "value": value.str}
            case type() if value in ELEMENT_TYPES.values():
                return {"type": "element", "value": f"{value.__module__}.{value.__name__}"}
            case _ if value is pd.NA:
                return {"type": "NA"}
            case np.ma.MaskedArray():
                data, mask = self.pack(value.data, where), self.pack(np.ma.getmaskarray(value))
                return {"type": "masked", "data": data, "mask": mask}
            case np.ndarray() if value.dtype.hasobject:
                items = self.pack(value.ravel().tolist(), where)
                return {"type": "objects", "shape": list(value.shape), "items": items}
            case np.ndarray():
                if id(value) not in self._numbers:
                    self._numbers[id(value)] = len(self.arrays)
                    self.arrays.append(value)
                return {"type": "array", "number": self._numbers[id(value)]}
            case BSpline():
                parts = [value.t, value.c, value.k, value.extrapolate]
                return {"type": "spline", "items": self.pack(parts)}
            case pd.Interval():
                parts = [value.left, value.right, value.closed]
                return {"type": "interval", "items": self.pack(parts)}
            case pd.Period():
                return {"type": "period", "items": [value.ordinal, value.freqstr]}
            case datetime():
                return {"type": "timestamp", "value": value.isoformat()}
            case date():
                return {"type": "date", "value": value.isoformat()}
            case timedelta():
                return {"type": "duration", "value": str(pd.Timedelta(value))}
            case pd.Series() | pd.Index():
                return self.pack(value.to_numpy(), where)
        return self._pack_sparse(value) if sp.issparse(value) else self._pack_object(value, where)

    def _pack_sparse(self, value: Any) -> Any:
        check_sparse(value, "A value to save")
        rows = value.tocsr()
        parts = {name: self.pack(getattr(rows, name)) for name in ("data", "indices", "indptr")}
        kind = "csr_array" if isinstance(rows, sp.sparray) else "csr_matrix"
        return {"type": kind, "shape": list(map(int, rows.shape)), **parts}

    def _pack_object(self, value: Any, where: str) -> Any:
        if type(value) not in class_names():
            kind = "function" if inspect.isroutine(value) else type(value).__qualname__
            raise TypeError(
                f"Cannot save {where}, a {kind} from {type(value).__module__}: a model file holds "
                "data and no code. Replace it by a name, a number or a class that the file format "
                "lists; for a search, save its best_estimator_."
            )
        name = class_names()[type(value)]
        node: dict[str, Any] = {"type": name}
        if settings := types.settings_of(value):
            node["settings"] = self.pack(settings)
        if cause := _steps().why_not_stored(value):
            raise TypeError(f"Cannot save a {name} {cause}")
        state = getattr(value, "__dict__", {})
        fitted = [*state, *(key for key in _steps().PROPERTIES if hasattr(value, key))]
        internal = types.internal_state(value)
        sections = {
            "parameters": types.parameters_of(type(value)),
            "fitted": {key: key for key in fitted if _FITTED_NAME.fullmatch(key)},
            "internal": {key: held for key, held in internal.items() if held in state},
        }
        for section, attributes in sections.items():
            for key, attribute in attributes.items():
                packed = self.pack(getattr(value, attribute), f"{name}.{key}")
                node.setdefault(section, {})[key] = packed
        return node


def unpack(node: Any, array: Callable[[int], Array]) -> Any:
    """Rebuild what `Packer.pack` described. ``array`` fetches an array by its number."""
    if isinstance(node, list):
        return [unpack(item, array) for item in node]
    if not isinstance(node, dict):
        return node

    def part(key: str) -> Any:
        return unpack(node[key], array)

    match node["type"]:
        case "scalar" if np.dtype(node["dtype"]).kind in "biuf":
            return np.dtype(node["dtype"]).type(part("value"))
        case "float":
            return float(node["value"])
        case "tuple":
            return tuple(part("items"))
        case "dict":
            return dict(part("items"))
        case "set":
            return frozenset(part("items"))
        case "slice":
            return slice(*part("items"))
        case "dtype":
            return np.dtype(str(node["value"]))
        case "element":
            return ELEMENT_TYPES[node["value"]]
        case "NA":
            return pd.NA
        case "interval":
            return pd.Interval(*part("items"))
        case "period":
            ordinal, frequency = node["items"]
            return pd.Period(ordinal=ordinal, freq=frequency)
        case "timestamp":
            return pd.Timestamp(node["value"])
        case "date":
            return date.fromisoformat(node["value"])
        case "duration":
            return pd.Timedelta(node["value"])
        case "masked":
            return np.ma.MaskedArray(part("data"), part("mask"))
        case "spline":
            return _steps().checked_spline(*part("items"))
        case "objects":
            return np.fromiter(part("items"), dtype=object).reshape(node["shape"])
        case "array":
            return array(int(node["number"]))
        case kind if kind in _SPARSE:
            parts = part("data"), part("indices"), part("indptr")
            matrix = _SPARSE[kind](parts, shape=tuple(node["shape"]))
            check_sparse(matrix, "An array")
            return matrix
        case kind if class_named(kind) is None:
            raise UnknownTypeError(kind)
    return _unpack_object(node, array)


def _steps() -> ModuleType:
    """It imports much of scikit-learn, which a model with no such step need not wait for."""
    return import_module("marginfit.io.model.steps")


def _unpack_object(node: dict[str, Any], array: Callable[[int], Array]) -> Any:
    name, given = node["type"], node.get("parameters", {})
    kind = class_named(name)
    known = types.parameters_of(kind)
    # scikit-learn retires parameters. One of ours that is unknown comes from a later release.
    if (unknown := given.keys() - known.keys()) and not name.startswith("sklearn."):
        raise UnknownTypeError(f"{name}.{min(unknown)}")
    value = kind(**{known[key]: unpack(given[key], array) for key in given.keys() & known})
    fitted = {key: unpack(item, array) for key, item in node.get("fitted", {}).items()}
    if not all(map(_FITTED_NAME.fullmatch, fitted)):
        raise ValueError(f"a {name} has a name that is not a fitted attribute")
    if not name.startswith("sklearn."):
        for key, item in fitted.items():
            setattr(value, key, item)
    elif cause := _steps().why_not_stored(value):
        raise ValueError(f"a {name} {cause}")
    else:
        _steps().set_fitted(value, fitted)
    for key, item in node.get("internal", {}).items():
        setattr(value, types.internal_state(value)[key], unpack(item, array))
    types.restore(value, unpack(node.get("settings"), array) or {})
    types.check_sizes(value)
    return value
