"""Sparse products and fused edge attention. Knows nothing of what a graph means."""

from graphwright.kernels.cache import ensure_cache

ensure_cache()
