"""The power hinge and the power tube."""
