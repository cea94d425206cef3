"""The breathing rate, from the movement of shoulders and head and from the pulse's modulation."""

NODES: dict[str, str] = {"breathing": "estimator:BreathingEstimator"}
