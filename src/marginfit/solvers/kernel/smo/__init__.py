"""Sequential minimal optimisation on working sets of rows."""
