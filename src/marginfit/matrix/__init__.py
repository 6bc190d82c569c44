"""How X is stored, and the products that solvers need of it."""
