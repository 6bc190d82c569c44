"""Cox's partial likelihood: who is at risk when, the loss, and its curvature."""
