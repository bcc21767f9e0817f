"""Graphs, their tables, features, splits, hop sets and statistics."""
