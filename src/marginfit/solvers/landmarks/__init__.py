"""Newton's method for a kernel model on landmarks."""
