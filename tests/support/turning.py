"""Head turning of any length, made by playing the turns in `turning-head.mp4` forward and backward.

Play reverses only at a crest of the pulse, so neither the picture nor the pulse's phase jumps.
"""

import numpy as np
from scipy.signal import butter, find_peaks, sosfiltfilt

from rppg_engine.nodes.tables import read_waveform
from rppg_engine.nodes.video.files import read_frames
from rppg_engine.nodes.video.sampling import to_rgb

FPS = 25
TURNS = {"paused": (11.0, 30.0), "unbroken": (11.0, 16.3), "fastest": (21.6, 25.2)}
"""The seconds of the recording that each clip is drawn from."""
# Seconds by which the face's colour follows the finger's PPG, from their correlation while the head is still.
_LAG = 0.2


def long_turning(data, turns, seconds, seed=0):
    """The pictures, and the fundamental of the PPG at each."""
    pictures = [to_rgb(frame) for frame in read_frames(data / "clips/turning-head.mp4")]
    ppg = np.interp(np.arange(len(pictures)) / FPS - _LAG, *read_waveform(data / "clips/turning-head.ppg.csv"))
    pulse = sosfiltfilt(butter(2, (0.8, 1.8), "bandpass", fs=FPS, output="sos"), ppg)
    first, last = TURNS[turns]
    crests = [crest for crest in find_peaks(pulse)[0] if first <= crest / FPS <= last]
    random, order, here = np.random.default_rng(seed), [], crests[0]
    while len(order) < seconds * FPS:
        # Legs of uneven length keep the head's motion from becoming a rhythm that is locked to the pulse.
        there = random.choice([crest for crest in crests if abs(crest - here) > FPS])
        order += range(here, there, 1 if there > here else -1)
        here = there
    order = order[: seconds * FPS]
    return [pictures[index] for index in order], pulse[order]
