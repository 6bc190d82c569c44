"""What each column is, and how it becomes part of a matrix."""
