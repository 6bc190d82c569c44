"""One-hot columns, stored as one small integer for each row and category."""
