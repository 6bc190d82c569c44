"""Newton steps under a sum of Euclidean norms."""
