"""One file for each penalty, and the groups of weights that they share."""
