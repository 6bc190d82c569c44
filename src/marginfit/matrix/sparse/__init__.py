"""A sparse X."""
