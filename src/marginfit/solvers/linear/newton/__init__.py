"""Proximal Newton."""
