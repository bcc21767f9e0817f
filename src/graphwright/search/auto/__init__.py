"""The default method: a portfolio, refinement of its leaders, and an ensemble of the trials."""
