"""A primal-dual interior-point method."""
