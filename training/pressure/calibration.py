"""From one person's videos and cuff readings to their profile."""

import datetime
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rppg_engine.engine import UsageError
from rppg_engine.engine.files.fingerprint import fingerprint
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.nodes.face import signature as looks
from rppg_engine.nodes.pressure import bundle
from rppg_engine.nodes.pressure.estimator import NO_EVIDENCE, Estimator
from rppg_engine.nodes.pressure.payloads import Observations
from rppg_engine.nodes.pressure.profile import MOST_READINGS, Profile, Reading, Signature
from rppg_engine.nodes.pressure.prompt_builder import PromptBuilder
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.training.pressure import videos
from rppg_engine.training.pressure.manifest import Continuous, LabelledVideo

log = logging.getLogger(__name__)


def make_profile(
    recordings: Sequence[LabelledVideo], graph: Graph, earlier: Profile | None = None, same_person: bool = False
) -> Profile:
    """Add to the `earlier` readings. A video gives one, however long: only separate measurements narrow an interval.

    A video that the profile has already is measured again in its place, so a growing table can be given whole.
    """
    if len(people := sorted({recording.person for recording in recordings} - {""})) > 1:
        raise UsageError(f"a profile is for one person, and the table names {len(people)}; choose one with --person")
    digests = [_digest(recording.video) for recording in recordings]
    readings = {each.video or number: each for number, each in enumerate(earlier.readings if earlier else ())}
    for number, (recording, digest) in enumerate(zip(recordings, digests, strict=True)):
        if digest in digests[:number] or (digest in readings and readings[digest].cuff != recording.reference):
            advice = "each reading needs its own. To correct a reading, delete the profile and give them all again"
            raise UsageError(f"{recording.origin}: the same video as an earlier one; {advice}")
    if len({*readings, *digests}) > MOST_READINGS:
        raise UsageError(f"a profile holds at most {MOST_READINGS} readings; start another")

    for recording, digest in zip(recordings, digests, strict=True):
        day = recording.date or (readings[digest].date if digest in readings else None) or datetime.date.today()
        reading = _measure(recording, graph).model_copy(update={"video": digest, "date": day})
        if readings and not same_person and _stranger(reading, Profile(readings=tuple(readings.values()))):
            raise UsageError(
                f"{recording.origin}: the face is unlike that of the profile's other readings. Give each person "
                "a profile of their own, or add --same-person if it is theirs"
            )
        readings[digest] = reading
    return Profile(readings=tuple(readings.values()))


def _stranger(reading: Reading, profile: Profile) -> bool:
    owner, face = profile.owner(), Profile(readings=(reading,)).owner()
    return owner is not None and face is not None and looks.likeness(owner, face) < looks.SAME_PERSON


def _measure(recording: LabelledVideo, graph: Graph) -> Reading:
    if isinstance(recording.reference, Continuous):
        raise UsageError(f"{recording.origin}: calibration takes a cuff reading, not a bp_file")
    steps = {type(step.node): step for step in graph.steps.values()}
    builder, estimator = (steps[kind].node if kind in steps else None for kind in (PromptBuilder, Estimator))
    if not isinstance(builder, PromptBuilder) or not isinstance(estimator, Estimator):
        raise UsageError(f"{graph.origin}: the graph needs a prompt_builder and a bp_estimator")
    builder, estimator = fresh(builder, state=recording.state or builder.state), fresh(estimator, profile=None)
    builder.open()
    estimator.open()

    # Only what the estimator itself will get: a signature that the graph cannot compare would lock the owner out.
    inputs = [node for port, node in steps[Estimator].producers.items() if port != "prompts"]
    evidence, signatures, skips = [], [], []
    for seen in videos.lone_face(graph, recording, inputs):
        if isinstance(seen, Observations):
            evidence.append(estimator.prepared(seen, builder.process(seen)))
        elif not isinstance(seen, Window):
            skips.append(seen)
        elif seen.signature is not None:
            signatures.append(seen.signature)
    if not evidence and not signatures:
        raise videos.UnusableError(f"{recording.origin}: gives no usable observation ({videos.why_none(skips)})")
    if any(looks.likeness(signatures[0], later) < looks.SAME_PERSON for later in signatures[1:]):
        raise videos.UnusableError(f"{recording.origin}: shows one person after another")
    if not evidence:
        log.warning("%s: shows no pulse (%s); its cuff reading counts", recording.origin, videos.why_none(skips))
    deviations, qualities = map(np.array, zip(*(evidence or [NO_EVIDENCE]), strict=True))
    vector = looks.unit(np.sum(signatures, axis=0)).astype(float).round(4).tolist() if signatures else None
    return Reading(
        cuff=recording.reference,
        state=builder.state,
        deviation=np.average(deviations, axis=0, weights=qualities + 1e-9).tolist(),
        quality=float(qualities.mean()),
        bundle=bundle.describe(estimator.bundle).digest,
        signature=Signature(version=looks.VERSION, vector=vector) if vector else None,
    )


def _digest(video: Path) -> str:
    """Of a file's content, or of a folder of frames' names and sizes."""
    try:
        if video.is_dir():
            return fingerprint(sorted((each.name, each.stat().st_size) for each in video.iterdir()))
        with video.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise UsageError(f"{video}: {error.strerror}") from None
