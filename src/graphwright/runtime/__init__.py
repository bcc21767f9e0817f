"""A run's time, its recovery and its device."""
