"""What each term of a table model adds to the score, in the units of its columns."""
