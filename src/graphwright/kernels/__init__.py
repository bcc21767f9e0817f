"""Sparse products and fused edge attention. Knows nothing of what a graph means."""
