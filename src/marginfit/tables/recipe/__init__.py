"""Choosing an estimator for a table, tuning it and fitting it."""
