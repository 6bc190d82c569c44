"""Exact Newton steps under a smooth penalty, each by one factorisation."""
