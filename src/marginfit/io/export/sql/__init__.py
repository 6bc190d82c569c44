"""A linear model, with any curves and pairs, as one SELECT."""
