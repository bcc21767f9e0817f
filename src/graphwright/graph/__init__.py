"""A graph's structure: its nodes, edges, labels and splits."""
