"""From linked tables to a row of aggregates for each example, which sees nothing later than its own time."""

from graphwright.kernels.cache import ensure_cache

ensure_cache()
