"""Fitting the linear map of `nodes.face.signature`. Run it with `python -m rppg_engine.training.signature`."""
