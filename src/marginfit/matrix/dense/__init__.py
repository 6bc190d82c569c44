"""A dense X."""
