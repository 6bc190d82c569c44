"""Linear problems: their bounds, and the solutions that those certify."""
