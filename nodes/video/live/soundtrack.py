"""A live stream's audio, carried along on its frames."""

from collections import deque
from contextlib import suppress
from dataclasses import replace

import av
import numpy as np

from rppg_engine.nodes.video.frame import Frame, Sound

MOST_HELD = 1500
"""Packets of sound that may wait for a picture: about half a minute of AAC."""


class Soundtrack:
    def __init__(self) -> None:
        self._held: deque[Sound] = deque(maxlen=MOST_HELD)
        self._to_float = av.AudioResampler("fltp")
        self._end: float | None = None

    def add(self, packet: "av.Packet[av.AudioStream]", decoder: av.AudioCodecContext) -> None:
        """Decode a packet. A damaged one leaves a hole in the sound."""
        with suppress(av.FFmpegError, ValueError):
            for decoded in decoder.decode(packet):
                # RTP packs several frames of AAC together, and stamps only the first.
                if (time := self._end if decoded.time is None else decoded.time) is not None:
                    self._end = time + decoded.samples / decoded.rate
                    for part in self._to_float.resample(decoded):
                        self._held.append(Sound(np.asarray(part.to_ndarray(), np.float32), part.rate, time))

    def attach(self, frame: Frame, stamp: float | None, channels: int) -> Frame:
        """The frame with the sound held so far, timed from the frame's own stamp."""
        if not channels:
            return frame
        sound = () if stamp is None else tuple(replace(sound, time=sound.time - stamp) for sound in self._held)
        if sound:
            self._held.clear()
        return replace(frame, sound=sound, sound_channels=channels)
