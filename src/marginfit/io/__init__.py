"""Data files and model files."""

import lazy_loader

# Loading a model then imports no reader of data files.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
