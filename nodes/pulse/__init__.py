"""Pulse extractors, heart rate and its variability."""

NODES: dict[str, str] = {
    "extractor": "extractor:Extractor",
    "heart_rate": "heart_rate:HeartRateEstimator",
    "variability": "variability:VariabilityEstimator",
}
