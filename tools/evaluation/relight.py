"""The relighting report: the rePPG paper's tables, and what is left of the original pulse."""

import importlib.util
import logging
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import typer

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.tools import api
from rppg_engine.tools.evaluation import relight_measures as measures
from rppg_engine.tools.evaluation.relight_measures import GRID_HZ, Signal
from rppg_engine.tools.evaluation.relight_tables import render
from rppg_engine.tools.evaluation.report import skin_quarters
from rppg_engine.training.datasets.videos import Clip

__all__ = ["evaluate_relighting", "render"]

FORMAT_VERSION = 1
TARGET_BPM = (50.0, 160.0)
_LEAST_TARGETS = 3
_APART_BPM = 12.0
_PEOPLE_IN_SIDE_TESTS = 4
_CLIPS_IN_ABLATION = 2
_SHARED_PULSE = Rhythm(96, harmonics=(1.0, 0.3), variability=0.04)
_CHOSEN_HERE = ("relight.bpm", "relight.waveform", "relight.factor", "relight.mask", "output.path")

log = logging.getLogger(__name__)


@dataclass
class Trial:
    """One clip, relit once and read back."""

    test: str
    method: str
    clip: str
    input: str
    skin_tone: float | None
    target_bpm: float
    psnr_db: float
    ssim: float
    rates: dict[str, list[float]]
    """By extractor, the rate in each window."""
    waveform_r: float
    """Of OMIT's output with the target."""
    background: float | None
    """The RMS of the target beside the head, as a share of green."""
    remnants: dict[str, dict[str, float]] = field(default_factory=dict)
    """By region and extractor."""


def evaluate_relighting(clips: Sequence[Clip], folder: Path, settings: Mapping[str, str]) -> dict[str, Any]:
    """Relight each clip that has a pulse, with each method unless `settings` names one."""
    if chosen := [key for key in _CHOSEN_HERE if key in settings]:
        raise UsageError(f"--set {chosen[0]}: the relighting report sets this itself")
    api.load("relight", settings)
    methods = ["optical", "neural"] if importlib.util.find_spec("torch") else ["optical"]
    methods = [settings["relight.method"]] if "relight.method" in settings else methods
    trials: list[Trial] = []
    with tempfile.TemporaryDirectory(prefix="relit-", dir=folder) as scratch:
        for rendered in (False, True):
            alike = [clip for clip in clips if clip.rendered == rendered and not clip.reference.pulseless]
            trials += _trials(alike, methods, settings, Path(scratch))
    if not trials:
        raise RunError(f"no clip has a pulse and a face that stays for {measures.WINDOW_SECONDS} s")
    return {
        "version": FORMAT_VERSION,
        "settings": dict(settings),
        "groups": _groups(clips),
        "trials": [asdict(trial) for trial in trials],
    }


def _groups(clips: Sequence[Clip]) -> dict[str, list[str]]:
    """By clip, its labels in the manifest and its quarter of the skin tones."""
    quarters = {person: [f"skin tone: {label}"] for person, label in skin_quarters(clips).items()}
    return {
        clip.name: [*(f"{column}: {label}" for column, label in clip.groups.items()), *quarters.get(clip.person, [])]
        for clip in clips
    }


def _trials(clips: list[Clip], methods: list[str], settings: Mapping[str, str], scratch: Path) -> Iterator[Trial]:
    each = math.ceil(_LEAST_TARGETS / max(len(clips), 1))
    targets = np.linspace(*TARGET_BPM, each * len(clips)).reshape(each, -1).T
    people: list[str] = []
    for clip, rates in zip(clips, targets, strict=True):
        typer.echo(f"Relighting {clip.name}", err=True)
        bench = _Bench(clip, settings, scratch)
        if "face" not in bench.before:
            log.warning("%s is left out: no face stays for %d s", clip.name, measures.WINDOW_SECONDS)
            continue
        if side_tests := clip.person not in people and len(people) < _PEOPLE_IN_SIDE_TESTS:
            people.append(clip.person)
        for method in methods:
            for bpm in rates:
                yield bench.trial("sweep", method, bench.apart_from_own(bpm))
            if side_tests:
                yield bench.trial("fixed", method, 120.0)
                yield bench.trial("shared", method, _SHARED_PULSE)
            if side_tests and len(people) <= _CLIPS_IN_ABLATION:
                yield bench.trial("unmasked", method, 120.0)
        if side_tests:
            yield bench.trial("sweep", "none", bench.apart_from_own(rates[0]))


class _Bench:
    """One clip as it was, against which each relit copy is read."""

    def __init__(self, clip: Clip, settings: Mapping[str, str], scratch: Path) -> None:
        self._clip, self._settings, self._scratch = clip, settings, scratch
        self.before = measures.read_regions(clip.video)
        if "face" in self.before:
            self._times = np.arange(self.before["face"].shape[1]) / GRID_HZ
            self._old = self._old_pulse()
            self._own_bpm = measures.peak_bpm(self._old)

    def apart_from_own(self, bpm: float) -> float:
        """A target at the person's own rate would be read whether or not anything was written."""
        if abs(bpm - self._own_bpm) >= _APART_BPM:
            return float(bpm)
        return self._own_bpm + 2 * _APART_BPM * (1 if self._own_bpm < np.mean(TARGET_BPM) else -1)

    def trial(self, test: str, method: str, pulse: float | Rhythm) -> Trial:
        """The method `none` is the baseline: a plain re-encode."""
        path = self._scratch / "relit.mp4"
        rhythm = pulse if isinstance(pulse, Rhythm) else Rhythm(pulse, harmonics=(1.0,))
        path.unlink(missing_ok=True)
        # A leak is a figure here, and no reason to stop.
        changes: dict[str, Any] = {"relight.check": False, "output.path": str(path), "relight.mask": test != "unmasked"}
        if isinstance(pulse, Rhythm):
            changes["relight.waveform"] = str(self._write_waveform(pulse))
        else:
            changes["relight.bpm"] = pulse
        graph = api.load(
            "relight", {**self._settings, **changes} | ({} if method == "none" else {"relight.method": method})
        )
        if method == "none":
            graph = graph.add("output", graph.steps["output"].node, frame="camera").upstream_of(["output"])
        api.run(graph, self._clip.video)

        after, target, clip = measures.read_regions(path), rhythm(self._times), self._clip
        if "face" not in after:
            raise RunError(f"{clip.name}: the face was found in the original, but not after relighting")
        beside = measures.in_band(METHODS["green"](after["background"], GRID_HZ)) if "background" in after else None
        trial = Trial(
            *(test, method, clip.name, "rendered" if clip.rendered else "real", clip.skin_tone, rhythm.bpm),
            *measures.fidelity(clip.video, path),
            rates={name: measures.window_rates(after["face"], read).tolist() for name, read in METHODS.items()},
            waveform_r=float(np.corrcoef(measures.in_band(METHODS["omit"](after["face"], GRID_HZ)), target)[0, 1]),
            background=None if beside is None else measures.amplitude(beside, target),
        )
        if abs(rhythm.bpm - self._own_bpm) >= _APART_BPM:
            for region in measures.REGIONS[:-1]:
                for name in ("green", "pos", "chrom") if region in after and region in self.before else ():
                    was, left = (METHODS[name](video[region], GRID_HZ) for video in (self.before, after))
                    trial.remnants[f"{region} {name}"] = measures.remnant(was, left, self._old, target)._asdict()
            # Along the axis on which the head beat more.
            axis = np.argmax([measures.amplitude(measures.in_band(each), self._old) for each in self.before["motion"]])
            was, left = (video["motion"][axis] for video in (self.before, after))
            trial.remnants["face motion"] = measures.remnant(was, left, self._old, target)._asdict()
        return trial

    def _old_pulse(self) -> Signal:
        """The reference's PPG or, where it gives only a rate, what POS reads in the original around that rate."""
        reference = self._clip.reference
        if reference.times is not None and reference.ppg is not None:
            return measures.in_band(np.interp(self._times, reference.times, reference.ppg))
        hertz = (reference.mean_bpm or float(np.mean(list((reference.window_bpm or {}).values())))) / 60
        return measures.in_band(METHODS["pos"](self.before["face"], GRID_HZ), (hertz - 0.15, hertz + 0.15))

    def _write_waveform(self, pulse: Rhythm) -> Path:
        path, times = self._scratch / "target.csv", np.arange(0, self._times[-1] + 1, 1 / 60)
        np.savetxt(path, np.column_stack([times, pulse(times)]), "%.5f", ",", header="t,ppg", comments="")
        return path
