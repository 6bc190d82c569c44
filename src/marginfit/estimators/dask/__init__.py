"""Dask collections as the input and output of estimators."""
