"""Whole runs: from a graph and a user's choices to a folder, and back."""
