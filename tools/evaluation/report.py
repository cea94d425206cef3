"""The figures of an evaluation by method and by group, with real, implanted and rendered input apart."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple, get_args

from rppg_engine.tools.evaluation.measure import NO_REFERENCE
from rppg_engine.tools.evaluation.metrics import Figures, Reading, summarise
from rppg_engine.training.datasets.videos import Clip, Kind

REPORT_VERSION = 1
BASELINE = "constant"
"""Always answers the median true rate of the windows in the report: the best that any constant can do on them."""


class Result(NamedTuple):
    input: str
    """`real`, `implanted` or `rendered`."""
    pulse: bool
    """False for clips without a pulse, on which every answer is wrong."""
    method: str
    group: str
    """`all`, `clip`, `skin_tone` or a column of the manifest."""
    value: str
    people: int
    figures: Figures


@dataclass
class Report:
    clips: Sequence[Clip]
    methods: list[str]
    """The graph's own comes first."""
    setup: dict[str, Any]
    readings: list[Reading] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def scored(self, kind: str, pulse: bool = True) -> dict[str, list[Reading]]:
        """The readings that count on one kind of input, by method."""
        names = {clip.name for clip in self.clips if clip.kind == kind and clip.reference.pulseless != pulse}
        by_method: dict[str, list[Reading]] = {method: [] for method in self.methods}
        for reading in self.readings:
            if reading.clip in names and reading.status != NO_REFERENCE:
                by_method[reading.method].append(reading)
        return {method: readings for method, readings in by_method.items() if readings}

    def unscored_windows(self) -> int:
        return len({(reading.clip, reading.t) for reading in self.readings if reading.status == NO_REFERENCE})

    def results(self) -> list[Result]:
        clips = {clip.name: clip for clip in self.clips}
        results = []
        for kind, pulse in product(get_args(Kind), (True, False)):
            by_method = self.scored(kind, pulse)
            if pulse and by_method:
                by_method[BASELINE] = _constant(next(iter(by_method.values())))
            quarters = skin_quarters([clip for clip in self.clips if clip.kind == kind]) if pulse else {}
            for method, readings in by_method.items():
                groups: dict[tuple[str, str], list[Reading]] = defaultdict(list)
                for reading in readings:
                    clip = clips[reading.clip]
                    tone = {"skin_tone": quarters[clip.person]} if clip.person in quarters else {}
                    for label in {**clip.groups, **tone, "all": "", "clip": clip.name}.items():
                        groups[label].append(reading)
                for (group, value), members in sorted(groups.items()):
                    people = len({clips[reading.clip].person for reading in members})
                    results.append(Result(kind, pulse, method, group, value, people, summarise(members)))
        return results

    def to_json(self) -> dict[str, Any]:
        results = [result._asdict() for result in self.results()]
        return {
            "version": REPORT_VERSION,
            **self.setup,
            "failures": self.failures,
            "unscored_windows": self.unscored_windows(),
            "results": [result | asdict(figures) for result in results for figures in [result.pop("figures")]],
            "readings": [asdict(reading) for reading in self.readings],
        }


def skin_quarters(clips: Sequence[Clip]) -> dict[str, str]:
    """The darkest and the lightest quarter of the people. Equal tones, as on a coarse scale, stay together."""
    measured = defaultdict(list)
    for clip in clips:
        if clip.skin_tone is not None:
            measured[clip.person].append(clip.skin_tone)
    if len(measured) < 4:
        return {}
    tones = {person: statistics.fmean(values) for person, values in measured.items()}
    ranked, quarter = sorted(tones.values()), math.ceil(len(tones) / 4)
    dark, light = ranked[quarter - 1], ranked[-quarter]
    darkest = {person: "darkest quarter" for person, tone in tones.items() if tone <= dark and tone < light}
    return darkest | {person: "lightest quarter" for person, tone in tones.items() if tone >= light and tone > dark}


def _constant(readings: Sequence[Reading]) -> list[Reading]:
    median = statistics.median(reading.true_bpm or 0 for reading in readings)
    return [
        replace(reading, method=BASELINE, status="ok", bpm=median, candidate_bpm=median, quality=1.0, snr_db=None)
        for reading in readings
    ]
