"""One training of one network or of boosted trees."""
