"""Constructors that only store, written from a class's fields as those of dataclasses are."""

from copy import copy
from dataclasses import Field, dataclass, field, fields, make_dataclass
from inspect import signature
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type[Any])

# Parameters that are there for scikit-learn's users. They come last in a signature.
_LISTED_LAST = {
    *("copy_X", "dual", "gcv_mode", "intercept_scaling", "multi_class", "precompute"),
    *("random_state", "selection", "shrinking", "solver", "solver_options"),
}


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def with_constructor(cls: Class) -> Class:
    """Give an estimator a constructor that takes its own fields, and then those it inherits.

    They are keyword-only, but for a ``field(kw_only=False)``. A ``field(init=False)`` fixes the
    value of an inherited one. The defaults also serve a pickle that is older than a parameter.

    The class does not become a dataclass. Dask names and copies those by their fields alone, so it
    would take two fitted models for the same one, and drop their fitted attributes.
    """
    dataclass(cls, init=False, repr=False, eq=False, match_args=False, kw_only=True)
    cls._own_fields = {each.name: each for each in fields(cls)}
    del cls.__dataclass_fields__, cls.__dataclass_params__

    found: dict[str, Field[Any]] = {}
    for base in reversed(cls.__mro__):
        own = vars(base).get("_own_fields", {})
        new = {name: each for name, each in own.items() if name not in found}
        found = new | found | own
    ordered = sorted(found.values(), key=lambda each: each.name in _LISTED_LAST)
    declarations = [(each.name, each.type, copy(each)) for each in ordered]
    namespace = {"__module__": cls.__module__}
    template: Any = make_dataclass(cls.__name__, declarations, namespace=namespace, repr=False)
    cls.__init__ = template.__init__
    cls.__init__.__signature__ = signature(cls.__init__)  # which each ``clone`` would work out
    return cls
