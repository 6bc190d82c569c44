"""Data files and model files."""

from marginfit.io.data_files.libsvm import read_libsvm

__all__ = ["read_libsvm"]
