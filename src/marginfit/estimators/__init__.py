"""The scikit-learn face: check the input, state a problem, store its solution."""
