"""Data files, one module for each format. `reader` tells them apart."""
