"""Linear estimators stated by their priors."""
