"""Curves and pairs: a sum of smooth terms, as a linear model in a basis that holds their prior."""
