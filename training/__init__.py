"""Datasets, models, losses, training and export."""
