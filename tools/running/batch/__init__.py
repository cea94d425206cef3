"""Many inputs at once: on all local cores, or on a Ray cluster."""
