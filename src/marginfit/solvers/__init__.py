"""One file per method, and the rule that chooses among them."""
