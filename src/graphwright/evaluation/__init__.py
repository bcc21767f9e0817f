"""Final scoring, which alone meets the test labels, and the results of a run."""
