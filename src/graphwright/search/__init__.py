"""Methods that choose and train a network for one graph."""
