"""All the clips of a training run. Each is kept as it is made, so that a stopped run carries on."""

import logging
import zlib
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from rppg_engine.engine import UsageError
from rppg_engine.engine.display import progress
from rppg_engine.engine.files.fingerprint import fingerprint
from rppg_engine.nodes.simulation.trajectory import Trajectory
from rppg_engine.training.datasets.portraits import Person
from rppg_engine.training.datasets.videos import Clip
from rppg_engine.training.pulse import clips
from rppg_engine.training.pulse.backdrops import read_crops
from rppg_engine.training.pulse.rhythms import Heart
from rppg_engine.training.pulse.traces import LEAST_SECONDS, Traces

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sources:
    footage: Sequence[Path] = ()
    """Real video to implant pulses in, whose own pulse cannot be read. Files named `ID-ANYTHING` show one person."""
    people: Sequence[Person] = ()
    """Portraits to animate."""
    motions: Sequence[Path] = ()
    """Videos whose head movement the portraits replay."""
    hearts: Sequence[Heart] = ()
    recorded: Sequence[Clip] = ()
    """Videos with a reference of their own."""
    per_face: int = 48
    """Clips for each face in the footage. A portrait, which shows less, gets a third as many."""
    seed: int = 0


def make_corpus(sources: Sources, folder: Path, workers: int) -> list[Traces]:
    with ProcessPoolExecutor(workers, get_context("spawn"), cv2.setNumThreads, (1,)) as pool:
        try:
            trajectories = list(pool.map(Trajectory.read, sources.motions))
            jobs = [pool.submit(_implanted, video, sources, folder) for video in sources.footage]
            jobs += [pool.submit(_recorded, clip, folder) for clip in sources.recorded]
            jobs += [pool.submit(_rendered, person, trajectories, sources, folder) for person in sources.people]
            for job in progress(as_completed(jobs), "Making clips", len(jobs)):
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
    corpus = [Traces.load(path) for job in jobs for path in job.result() if path.stat().st_size]
    if not corpus:
        raise UsageError(f"no video shows a face for {LEAST_SECONDS:g} s, so there is nothing to train on")
    return corpus


def _implanted(video: Path, sources: Sources, folder: Path) -> list[Path]:
    crops, paths = read_crops(video), []
    for face, crop in enumerate(crops):
        person = video.stem.partition("-")[0] + (f" {face}" if len(crops) > 1 else "")
        for number in range(sources.per_face):
            path, random = _place(folder, video, sources.seed, face, number)
            if not path.exists():
                _keep(clips.implanted_clip(crop, f"footage {person}", sources.hearts, random), path)
            paths.append(path)
    if len(crops) == 1:
        path, _ = _place(folder, video)
        if not path.exists():
            _keep(clips.untouched_clip(video, f"footage {person}"), path)
        paths += [path] * max(sources.per_face // 8, 1)
    return paths


def _rendered(person: Person, trajectories: Sequence[Trajectory], sources: Sources, folder: Path) -> list[Path]:
    paths = []
    for number in range(max(sources.per_face // 3, 1)):
        portrait = person.portraits[number % len(person.portraits)]
        path, random = _place(folder, portrait, sources.seed, number)
        if not path.exists():
            _keep(clips.rendered_clip(portrait, f"portrait {person.id}", trajectories, sources.hearts, random), path)
        paths.append(path)
    return paths


def _recorded(clip: Clip, folder: Path) -> list[Path]:
    known = fingerprint(clip.video.absolute(), clip.person, *vars(clip.reference).values())
    path, _ = _place(folder, clip.video, int(known[:8], 16))
    if not path.exists():
        _keep(clips.recorded_clip(clip), path)
    if not path.stat().st_size:
        logger.warning("%s is left out: no face stays in view for %g s", clip.name, LEAST_SECONDS)
    return [path]


def _place(folder: Path, source: Path, *numbers: int) -> tuple[Path, np.random.Generator]:
    """Where a clip is kept, and its own random numbers. Both follow from the source's name and size."""
    key = [zlib.crc32(source.name.encode(errors="replace")), source.stat().st_size, *numbers]
    return folder / f"{'-'.join(map(str, key))}.npz", np.random.default_rng(key)


def _keep(traces: Traces | None, path: Path) -> None:
    """An empty file stands for a clip in which the face was lost."""
    if traces:
        traces.save(path)
    else:
        path.touch()
