"""Data files and model files."""

from marginfit.io.tables.libsvm import read_libsvm

__all__ = ["read_libsvm"]
