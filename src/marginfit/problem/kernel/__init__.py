"""Kernel problems: the kernel functions, both bounds, and the ways to restate a problem."""
