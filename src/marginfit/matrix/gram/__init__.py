"""Gram matrices: kernel values computed in tiles, or stored."""
