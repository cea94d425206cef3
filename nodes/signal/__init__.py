"""Sliding windows and filters."""

NODES: dict[str, str] = {
    "sliding_window": "window:SlidingWindow",
    "detrend": "filter_nodes:Detrend",
    "normalise": "filter_nodes:Normalise",
    "suppress_motion": "filter_nodes:SuppressMotion",
    "select_modes": "filter_nodes:SelectModes",
    "band_pass": "filter_nodes:BandPass",
}
