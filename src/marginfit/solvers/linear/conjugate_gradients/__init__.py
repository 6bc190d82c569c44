"""Inexact Newton steps under a smooth penalty: conjugate gradients and their preconditioners."""
