"""Data files and model files."""

from marginfit.io.libsvm import read_libsvm

__all__ = ["read_libsvm"]
