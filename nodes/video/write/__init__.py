"""Encoding video and its sound."""
