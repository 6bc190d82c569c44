"""What a report adds for a table model: held-out scores, and the names of the user's columns."""
