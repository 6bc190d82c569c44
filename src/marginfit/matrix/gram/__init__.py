"""Gram matrices: kernel values computed in tiles, cached or stored."""
