"""A live stream's audio, carried along on its frames."""

from collections import deque
from contextlib import suppress
from dataclasses import replace

import av
import numpy as np

from rppg_engine.nodes.video.frame import Frame, Sound

# Some seconds' worth, for when the picture stops and the sound goes on.
_MOST_HELD = 256


class Soundtrack:
    def __init__(self) -> None:
        self._held: deque[Sound] = deque(maxlen=_MOST_HELD)
        self._to_float = av.AudioResampler("fltp")

    def add(self, packet: "av.Packet[av.AudioStream]", decoder: av.AudioCodecContext) -> None:
        """Decode a packet. A damaged one leaves a hole in the sound."""
        with suppress(av.FFmpegError):
            for decoded in decoder.decode(packet):
                if decoded.time is not None:
                    for part in self._to_float.resample(decoded):
                        self._held.append(Sound(np.asarray(part.to_ndarray(), np.float32), part.rate, decoded.time))

    def attach(self, frame: Frame, stamp: float | None) -> Frame:
        """The frame with the sound held so far, timed from the frame's own stamp."""
        if not self._held or stamp is None:
            return frame
        sound = tuple(replace(sound, time=sound.time - stamp) for sound in self._held)
        self._held.clear()
        return replace(frame, sound=sound)
