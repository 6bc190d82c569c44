"""Solvers of whole paths, which find many points more quickly than one at a time."""
