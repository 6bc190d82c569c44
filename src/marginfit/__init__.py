"""Regularised learning, with a duality gap as proof of each answer."""

import sys

import lazy_loader

from marginfit import _moved

# The public names are listed in __init__.pyi and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

sys.meta_path.insert(0, _moved.Finder())
