"""From a graph's columns to a matrix, and what looks wrong in them."""
