"""What is predicted, and the metrics that judge it."""
