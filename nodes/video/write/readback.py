"""Decoding what is being written, for a node that has to know what the codec left of its edit."""

import logging
import math
from dataclasses import replace
from typing import Any, Protocol

import av
import numpy as np
from av.video.reformatter import ColorRange

from rppg_engine.engine import RunError
from rppg_engine.nodes.video.frame import Frame

# A live stream is sampled: this many seconds from a keyframe on, and how often.
_SAMPLE_SECONDS, _SAMPLE_EVERY_SECONDS = 15.0, 60.0

log = logging.getLogger(__name__)


class Check(Protocol):
    def compare(self, given: "CheckedFrame", decoded: Frame) -> None:
        """Take a frame as the writer got it, and as a player will see it."""

    def conclude(self) -> None:
        """Report, and raise `RunError` if the output must not be used."""


class CheckedFrame(Frame):
    """A frame whose writer has to read its own output back."""

    def new_check(self, name: str, live: bool) -> Check:
        raise NotImplementedError


class ReadBack:
    """Decodes an encoder's packets for a check: all those of a file, and samples of a live stream."""

    def __init__(self, name: str, live: bool, upright: bool) -> None:
        """`upright` says that the encoder turns its pictures."""
        self._name, self._live, self._upright = name, live, upright
        self._given: dict[int, CheckedFrame] = {}
        self._reading: tuple[av.VideoCodecContext, Check] | None = None
        self._began = -math.inf

    def expect(self, pts: int, frame: CheckedFrame) -> None:
        self._given[pts] = frame

    def take(self, packet: "av.Packet[Any]", encoder: av.VideoCodecContext) -> None:
        """Call it before the packet is muxed, which changes its stamps."""
        if packet.pts not in self._given:
            return
        given = self._given[packet.pts]
        if not self._reading and packet.is_keyframe and given.time >= self._began + _SAMPLE_EVERY_SECONDS:
            decoder = av.CodecContext.create("h264", "r")
            decoder.extradata, decoder.thread_count = encoder.extradata, 1
            self._reading, self._began = (decoder, given.new_check(self._name, self._live)), given.time
        if self._reading:
            self._decode(packet)
            if self._live and given.time > self._began + _SAMPLE_SECONDS:
                self.conclude()
        else:
            self._given = {pts: frame for pts, frame in self._given.items() if pts > packet.pts}

    def conclude(self) -> None:
        if self._reading:
            self._decode(None)
            (_, check), self._reading = self._reading, None
            try:
                check.conclude()
            except RunError as error:
                if not self._live:
                    raise
                log.error("%s", error, extra={"event": "check_failed"})

    def _decode(self, packet: "av.Packet[Any] | None") -> None:
        assert self._reading
        decoder, check = self._reading
        for picture in decoder.decode(packet):
            given = self._given.pop(picture.pts or 0)
            if picture.format.is_rgb:
                picture = picture.reformat(format="rgb24", threads=1)
            planes = tuple(np.frombuffer(plane, np.uint8).reshape(plane.height, -1) for plane in picture.planes)  # type: ignore[call-overload]
            layout: Any = picture.format.name.replace("yuvj", "yuv")
            turns = 0 if self._upright else given.quarter_turns
            decoded = Frame(planes, layout, picture.width, picture.height, given.matrix, quarter_turns=turns)
            check.compare(given, replace(decoded, full_range=picture.color_range == ColorRange.JPEG))
