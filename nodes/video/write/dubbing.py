"""Putting a source's sound into a video that is being written."""

import io
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeAlias

import av
import numpy as np
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer

from rppg_engine.nodes.video.containers import open_container
from rppg_engine.nodes.video.frame import Sound
from rppg_engine.nodes.video.recorded import LONGEST_GAP_SECONDS
from rppg_engine.nodes.video.timeline import Placed, Timeline

Packet: TypeAlias = "av.Packet[Any]"

_RATE = 48_000
_PACKET_SECONDS = 1024 / _RATE  # as in AAC
_BITS_PER_CHANNEL = 96_000
_SLACK_SECONDS = 0.1
# A hole is filled with silence: a player that ignores stamps would close it, and lose the sync. Only one that is longer
# than this, and in the picture too, is left to the stamps.
_LONGEST_FILL_SECONDS = 20.0
# How far sound may lag behind the picture before it counts as missing.
_LATEST_SECONDS = 10.0


class Dubbing:
    """An AAC track for sound that cannot be copied as it is."""

    def __init__(self, container: OutputContainer, channels: int) -> None:
        self._container = container
        self._track = container.add_stream("aac", _RATE, layout=f"{channels}c", bit_rate=_BITS_PER_CHANNEL * channels)
        self._resampler = av.AudioResampler("fltp", self._track.layout, _RATE)
        self._format: tuple[object, ...] = ()
        self._samples = 0

    @property
    def reached(self) -> float:
        return self._samples / _RATE

    def add(self, sound: av.AudioFrame, time: float) -> None:
        """Sound runs on without a break, unless its time says that some is missing or that there is too much."""
        lead = time - self.reached
        if lead < -_SLACK_SECONDS or time < 0:
            return
        if not self._samples or lead > _LONGEST_FILL_SECONDS:
            self._samples = max(self._samples, round(time * _RATE))
        elif lead > _SLACK_SECONDS:
            self._fill(time)
        if self._format != (known := (sound.format.name, sound.layout.name, sound.rate)):
            self._format, self._resampler = known, av.AudioResampler("fltp", self._track.layout, _RATE)
        sound.pts = None
        for part in self._resampler.resample(sound):
            self._encode(part)

    def keep_up(self, time: float) -> None:
        """Call it with the picture's time. A muxer holds the picture back for as long as a track has no sound."""
        if time - self.reached > _LATEST_SECONDS + 1:
            self._fill(time - _LATEST_SECONDS)

    def finish(self) -> None:
        self._container.mux(self._track.encode(None))

    def _fill(self, time: float) -> None:
        silence = np.zeros((self._track.channels, round(time * _RATE) - self._samples), np.float32)
        self._encode(audio_frame(Sound(silence, _RATE, 0.0)))

    def _encode(self, part: av.AudioFrame) -> None:
        part.pts, part.time_base = self._samples, Fraction(1, _RATE)
        self._samples += part.samples
        self._container.mux(self._track.encode(part))


class FileSound:
    """Every sound track of a file: copied bit for bit if `copy` and the container takes its codec, else as AAC."""

    def __init__(self, origin: Path, container: OutputContainer, copy: bool) -> None:
        self._source, self._container = open_container(origin), container
        self.start = (self._source.start_time or 0) / av.time_base
        """The file's own clock where its earliest track starts. That becomes time 0."""
        self._filters: dict[int, BitStreamFilterContext] = {}
        self._tracks = {
            track.index: self._add(track, copy) for track in self._source.streams.audio if track.codec_context
        }
        self._progress = self._write() if self._tracks else iter(())
        self._reached = -math.inf

    def write_until(self, time: float) -> None:
        while self._reached < time:
            self._reached = next(self._progress, math.inf)

    def close(self) -> None:
        self._source.close()

    def _add(self, track: av.AudioStream, copy: bool) -> av.AudioStream | Dubbing:
        if copy and _takes(self._container.format.name, track):
            copied = self._container.add_stream_from_template(track)
            copied.metadata["language"] = track.language or "und"
            # MPEG-TS puts a header on each AAC packet. FFmpeg would take it off itself, but not for MP4 in fragments.
            headed = track.codec_context.name == "aac" and not track.codec_context.extradata
            self._filters[track.index] = BitStreamFilterContext("aac_adtstoasc" if headed else "null", track)
            return copied
        return Dubbing(self._container, track.channels)

    def _write(self) -> Iterator[float]:
        """Write packet by packet, yielding the time of each."""
        for packet, time in self._timed_packets():
            track = self._tracks[packet.stream.index]
            if isinstance(track, Dubbing):
                for sound in decoded(packet):
                    track.add(sound, track.reached if sound.time is None else sound.time)
            else:
                for bare in self._filters[packet.stream.index].filter(packet):
                    bare.stream = track
                    self._container.mux(bare)
            yield time
        for index, track in self._tracks.items():
            if isinstance(track, Dubbing):
                for sound in self._source.streams[index].codec_context.decode(None):  # type: ignore[attr-defined]
                    track.add(sound, track.reached)
                track.finish()

    def _timed_packets(self) -> Iterator[tuple[Packet, float]]:
        """Stamped from `start` on. A jump of the clock, as in joined recordings, is cut out as in the picture."""
        timelines = {index: Timeline[Packet](_PACKET_SECONDS, LONGEST_GAP_SECONDS, Counter()) for index in self._tracks}
        leads: dict[int, float] = {}

        def placed() -> Iterator[Placed[Packet]]:
            for packet in self._source.demux(*self._tracks):
                if packet.size:
                    stamp = None if packet.pts is None else float(packet.pts * packet.time_base) - self.start
                    leads.setdefault(packet.stream.index, stamp or 0.0)
                    yield from timelines[packet.stream.index].place(packet, stamp)
            for timeline in timelines.values():
                yield from timeline.flush()

        for packet, since_first, *_ in placed():
            time = leads[packet.stream.index] + since_first
            packet.pts = packet.dts = round(time / packet.time_base)
            yield packet, time


def _takes(container_format: str, track: av.AudioStream) -> bool:
    """Tried out, since a muxer lists codecs that it then refuses, as MOV does Opus and FLAC."""
    with suppress(av.FFmpegError, ValueError), av.open(io.BytesIO(), "w", container_format) as trial:
        trial.add_stream_from_template(track)
        trial.start_encoding()
        return True
    return False


def audio_frame(sound: Sound) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(sound.samples), "fltp", f"{len(sound.samples)}c")
    frame.rate = sound.rate
    return frame


def decoded(packet: Any) -> list[Any]:
    """A damaged packet leaves a hole."""
    try:
        return list(packet.decode())
    except av.InvalidDataError:
        return []
