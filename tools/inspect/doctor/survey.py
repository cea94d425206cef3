"""Watching a source for a while through the heart-rate graph."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rppg_engine.engine import Keyed, Node, Skip, Tick
from rppg_engine.engine.message import Message
from rppg_engine.engine.runtime.run import Run
from rppg_engine.nodes.face.payloads import Face, Skin
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.video.files import VideoFile
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.tools import api

# A camera may take `connect_timeout` to answer, and many send a keyframe only every ten seconds.
CONNECTING_SECONDS = 30.0
# Windows a second apart share nearly all of their frames, so it takes several window lengths to judge a camera. One
# that reads well after the first figure is not watched up to the second.
LEAST_SECONDS, MOST_SECONDS = 30.0, 60.0
GOOD_SHARE = 0.7


@dataclass
class Survey:
    """Of the largest face in each frame."""

    times: list[float] = field(default_factory=list)
    size: tuple[int, int] = (0, 0)
    widths: list[float] = field(default_factory=list)
    colours: list[Any] = field(default_factory=list)
    """The skin's mean RGB."""
    clipped: list[float] = field(default_factory=list)
    """The share of the skin that is burnt out."""
    records: list[dict[str, Any]] = field(default_factory=list)
    counters: Counter[str] = field(default_factory=Counter)
    bits_per_second: float | None = None

    def fps(self) -> float:
        """Frames that this machine shed did come from the camera."""
        return (len(self.times) - 1 + self.counters["shed_frame"]) / (self.times[-1] - self.times[0])

    def windows(self) -> list[dict[str, Any]]:
        """The records for which a window was full."""
        return [row for row in self.records if row["status"] != Status.WARMING_UP]

    def share_read(self) -> float:
        """Of the windows, those with a reading of any face."""
        windows = self.windows()
        return len({row["t"] for row in windows if row["status"] == Status.OK}) / max(
            1, len({row["t"] for row in windows})
        )

    def look(self, time: float, frame: Frame, faces: Keyed[Face], skins: Keyed[Skin]) -> None:
        self.times.append(time)
        self.size = frame.size
        if skins:
            key = max(skins, key=lambda key: faces[key].width)
            self.widths.append(faces[key].width)
            if (skin := faces[key].rgb[:, skins[key].mask * faces[key].visible > 0.5]).size:
                self.colours.append(skin.mean(axis=1))
                self.clipped.append(float(np.mean(skin.max(axis=0) > 250)))


class _Surveyor(Node):
    look: Any

    def process(self, tick: Tick, frame: Frame, faces: Keyed[Face] | Skip, skins: Keyed[Skin] | Skip) -> None:
        self.look(tick.time, frame, faces, Keyed() if isinstance(skins, Skip) else skins)


def survey_source(source: str, seconds: float | None, settings: Mapping[str, str]) -> Survey:
    """Read `seconds` of video, or as much as there is. With None, read as long as it takes to judge."""
    survey = Survey()

    def take_records(message: Message) -> None:
        # A file is read on for a while after the stop.
        if survey.times and not run.stopped:
            survey.records += message.body.rows
        enough = seconds or (LEAST_SECONDS if survey.share_read() >= GOOD_SHARE else MOST_SECONDS)
        if message.tick.time >= (survey.times[0] + enough if survey.times else CONNECTING_SECONDS):
            run.stop()

    graph = api.load("heart_rate", settings).upstream_of(["record"])
    graph.add("survey", _Surveyor(look=survey.look), frame="camera", faces="face", skins="skin")
    run = Run(graph, [source])
    run.watch("record", take_records)
    run.execute()
    ((name, statistics),) = run.statistics().sources.items()
    survey.counters.update(statistics.nodes["camera"].counters)
    if run.sources[name].live and len(survey.times) > 1:
        bytes_per_frame = survey.counters["bytes_received"] / (survey.counters["pictures_received"] or math.inf)
        survey.bits_per_second = 8 * bytes_per_frame * survey.fps()
    elif Path(source).is_file():
        with VideoFile(Path(source)) as video:
            survey.bits_per_second = video.stream.bit_rate or video.container.bit_rate
    return survey
