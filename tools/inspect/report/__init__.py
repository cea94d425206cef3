"""A run's records, drawn over time."""
