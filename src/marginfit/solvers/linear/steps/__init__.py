"""Ways to find a Newton step: each minimises the same quadratic model."""
