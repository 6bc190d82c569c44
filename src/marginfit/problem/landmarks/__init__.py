"""A kernel problem whose model is a sum over a few rows, its landmarks."""
