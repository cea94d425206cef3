"""Rendered people through the relight node, read through the renderer's own masks."""

from dataclasses import replace
from functools import cache

import numpy as np

from rppg_engine.engine import Tick
from rppg_engine.nodes.face.tracker import FaceTracker
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.relight.node import Relight
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import Subject
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.tools.evaluation import relight_measures as measures
from support.clips import scene

OWN = Rhythm(70)
TIMES = np.arange(240) / 30


@cache
def footage(*pulses, **settings):
    """Frames, the tracker's faces and the true skin."""
    subjects = tuple(Subject(None, pulse, 0.004) for pulse in pulses or [OWN])
    # The masks are fixed, so more motion would put the noise floor above the figures that are asserted.
    settings = {"motion": 0.02, "size": (192 * len(subjects), 192)} | settings
    renderer = Renderer(scene(subjects=subjects, seconds=8, **settings))
    frames = [replace(Frame.from_rgb(rgb), time=time) for time, rgb in renderer.frames()]
    tracker = FaceTracker()
    tracker.open()
    return frames, [tracker.process(frame, Tick(time=frame.time)) for frame in frames], renderer.skin(0) > 0.5


def relit(frames, faces, **parameters):
    node = Relight(**parameters)
    node.open()
    pairs = zip(frames, faces, strict=True)
    return [new for frame, face in pairs for new in node.process(frame, face, Tick(time=frame.time))] + [*node.flush()]


@cache
def relit_at_120():
    return relit(*footage()[:2], bpm=120)


def colour(frames, mask):
    trace = np.array([to_rgb(frame)[mask].mean(axis=0) for frame in frames]).T
    return np.array([np.interp(TIMES, [frame.time for frame in frames], channel) for channel in trace])


def green(frames, mask):
    return METHODS["green"](colour(frames, mask), 30.0)


def remnant(before, after, mask, own=OWN, bpm=120):
    return measures.remnant(green(before, mask), green(after, mask), measures.in_band(own(TIMES)), sine(bpm))


def sine(bpm):
    return Rhythm(bpm, harmonics=(1.0,))(TIMES)
