"""One file for each penalty."""
