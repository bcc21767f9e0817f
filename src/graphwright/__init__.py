"""Designs and trains the graph neural network that suits a graph, and labels its nodes."""
