"""Pulse extractors, heart rate and its variability."""

NODES: dict[str, str] = {
    "extractor": "extractor:Extractor",
    "onnx": "onnx_extractor:OnnxExtractor",
    "heart_rate": "heart_rate:HeartRateEstimator",
    "variability": "variability:VariabilityEstimator",
}
