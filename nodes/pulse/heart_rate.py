"""The node that reads a heart rate."""

import numpy as np

from rppg_engine.engine import Node
from rppg_engine.nodes.pulse.payloads import HeartRate, Pulse
from rppg_engine.nodes.signal.arrays import TINY, to_host
from rppg_engine.nodes.signal.filters import band_pass
from rppg_engine.nodes.signal.payloads import Window


class HeartRateEstimator(Node):
    """Pulse and Window in, HeartRate out. Patches are weighted by their own noise."""

    min_quality: float = 0.5
    """The quality, 0 to 1, below which no rate is given."""

    def process(self, pulse: Pulse, window: Window) -> HeartRate:
        traces = band_pass(to_host(pulse.traces), window.rate_hz)
        weights = to_host(window.weight).min(axis=-1) / (traces.var(axis=-1) + 1e-10)
        fused = weights @ traces / (weights.sum() + TINY)
        power = np.abs(np.fft.rfft(fused, 8192)) ** 2
        bpm = np.fft.rfftfreq(8192, 1 / window.rate_hz) * 60
        best = float(bpm[np.argmax(power * (bpm > 40) * (bpm < 200))])
        near = (np.abs(bpm - best) < 6) | (np.abs(bpm - 2 * best) < 12)
        quality = float(power[near].sum() / (power.sum() + TINY))
        status = "ok" if quality >= self.min_quality else "low_quality"
        return HeartRate(best if status == "ok" else None, status, quality, best, fused, window.rate_hz)
