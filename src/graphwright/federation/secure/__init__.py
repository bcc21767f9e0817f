"""Secure aggregation: a coordinator that learns only sums over groups of sites."""
