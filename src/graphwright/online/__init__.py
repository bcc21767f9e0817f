"""One node at a time: quick predictions, new nodes, explanations and the server."""
