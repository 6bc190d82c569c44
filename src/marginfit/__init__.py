"""Regularised learning, with a duality gap as proof of each answer."""

import lazy_loader

from marginfit import _stored
from marginfit.runtime.collector import collector_paused

# The public names are listed in __init__.pyi and imported on first use.
_public, _names, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version  # which is slow to import

        return version(__name__)
    # Importing scikit-learn makes no garbage, and the search for it takes a sixth of the time.
    with collector_paused():
        return _public(name)


def __dir__() -> list[str]:
    return [*_names(), "__version__"]


_stored.add_old_modules()
