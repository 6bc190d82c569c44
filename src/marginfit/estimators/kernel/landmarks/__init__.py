"""Kernel machines on landmarks, in memory and on Dask."""
