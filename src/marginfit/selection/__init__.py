"""Paths, cross-validation and stability selection."""
