"""Newton's method in the coefficients, for problems on which SMO is slow."""
