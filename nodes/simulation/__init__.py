"""Rendering video of a portrait with a known pulse."""
