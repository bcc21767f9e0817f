"""Differential privacy: all that a site sends is clipped, noised and charged to its budget."""
