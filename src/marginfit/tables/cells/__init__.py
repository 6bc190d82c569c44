"""What a cell says: a number, a category or nothing."""
