"""From one person's videos and cuff readings to their profile."""

from collections.abc import Sequence

import numpy as np

from rppg_engine.engine import UsageError
from rppg_engine.engine.graph.parameters import fresh
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.nodes.pressure import bundle
from rppg_engine.nodes.pressure.estimator import Estimator
from rppg_engine.nodes.pressure.profile import Profile, Reading
from rppg_engine.nodes.pressure.prompt_builder import PromptBuilder
from rppg_engine.training.pressure import videos
from rppg_engine.training.pressure.manifest import Continuous, Recording


def make_profile(recordings: Sequence[Recording], graph: Graph) -> Profile:
    """Each video gives one reading, however long it is: only separate measurements can narrow an interval."""
    if len(people := sorted({recording.person for recording in recordings} - {""})) > 1:
        raise UsageError(f"a profile is for one person, and the table names {len(people)}; choose one with --person")
    nodes = {type(step.node): step.node for step in graph.steps.values()}
    builder, estimator = nodes.get(PromptBuilder), nodes.get(Estimator)
    if not isinstance(builder, PromptBuilder) or not isinstance(estimator, Estimator):
        raise UsageError(f"{graph.origin}: the graph needs a prompt_builder and a bp_estimator")
    estimator = fresh(estimator, profile=None)
    estimator.open()

    readings: list[Reading] = []
    for recording in recordings:
        if isinstance(recording.reference, Continuous):
            raise UsageError(f"{recording.origin}: calibration takes a cuff reading, not a bp_file")
        prompts = fresh(builder, state=recording.state or builder.state)
        prompts.open()
        assessed = [estimator.assess(seen, prompts.process(seen)) for seen in videos.windows(graph, recording)]
        deviations, familiarity = map(np.array, zip(*assessed, strict=True))
        reading = Reading(
            cuff=recording.reference,
            state=prompts.state,
            deviation=np.average(deviations, axis=0, weights=familiarity + 1e-9).tolist(),
            familiarity=float(familiarity.mean()),
        )
        if any(reading.deviation == earlier.deviation for earlier in readings):
            raise UsageError(f"{recording.origin}: the same video as an earlier one; each reading needs its own")
        readings.append(reading)
    digest = bundle.describe(estimator.bundle).digest
    return Profile(format="rppg-engine bp profile", version=1, bundle=digest, readings=tuple(readings))
