"""An estimator's attributes as a whole: copied for another fit, or put back after a failed one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def copy_with(model: Any, **attributes: Any) -> Any:
    """A shallow copy. ``copy.copy`` would go through scikit-learn's slower pickling hooks."""
    copy = object.__new__(type(model))
    copy.__dict__ = vars(model) | attributes
    return copy


@contextmanager
def all_or_nothing(model: Any) -> Iterator[None]:
    """After an error or Ctrl-C, old weights must not stand beside new classes or columns."""
    before = dict(vars(model))
    try:
        yield
    except BaseException:
        vars(model).clear()
        vars(model).update(before)
        raise
