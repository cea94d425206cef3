"""The node that gives a blood pressure."""

import datetime
import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Batched, Keyed, Skip, Tick, UsageError
from rppg_engine.nodes.face.signature import SAME_PERSON, likeness
from rppg_engine.nodes.pressure import bundle, prior
from rppg_engine.nodes.pressure.payloads import Basis, Observations, Pressure, Prompts
from rppg_engine.nodes.pressure.person import DEMO_PERSON, NOBODY, Age, Height, Person, Sex, Weight, plays_demo
from rppg_engine.nodes.pressure.profile import CuffPrior, Profile
from rppg_engine.nodes.pressure.trust import informs
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.stacking import replacing

_SLOWEST_CAPTURE = 0.75  # of the training frame rate; slower, the harmonics that make the shape are lost
_POSSIBLE = (20.0, 300.0)  # mmHg
_RATE_ONLY = (Status.NO_FOREHEAD, Status.SHORT_WINDOW)  # the observer's skips for a face that has a rate
_NO_TICK = Tick()


class Evidence(NamedTuple):
    """What the net makes of a face's pulse."""

    deviation: NDArray[np.float64]
    """SBP and DBP less the population's, in mmHg."""
    quality: float


class _Seen(NamedTuple):
    observations: Observations
    prompts: Prompts


NO_EVIDENCE = Evidence(np.zeros(2), 0.0)


class Estimator(Batched):
    """Observations and Prompts in; out, for each face, a Pressure with its 90% intervals.

    A pressure is a prior plus a shift. The prior is the profile's cuff readings for its owner; or a fit on the stated
    facts while one face is in view; or the population's mean, which is `uninformative` unless the pulse moves it. The
    shift is the net's answer, times the gain that was measured for this prior and signal quality. The window
    supplies each face's signature.
    """

    bundle: Path | None = None
    """The folder that `train bp` wrote; the shipped weights if unset. Set it for all nodes as `defaults.bundle`."""
    profile: Path | None = None
    """The file that `calibrate` wrote. It is applied to the face that it was made from."""
    date: datetime.date | None = None
    """The day of the recording, as YYYY-MM-DD, from which the age of a profile's readings counts. Unset, today."""
    age: Age | None = None
    """The age in years of the person in view. Under 18 there is no pressure."""
    sex: Sex | None = None
    """Their sex; `F` and `M` will do."""
    height_cm: Height | None = None
    """Their height in centimetres."""
    weight_kg: Weight | None = None
    """Their weight in kilograms. Each of these four facts is optional, and feeds the prior only."""

    def __post_init__(self) -> None:
        self._person = Person(self.age, self.sex, self.height_cm, self.weight_kg).check()

    def open(self) -> None:
        self._bundle = bundle.describe(self.bundle)
        self._network = bundle.Network.load(self.bundle)
        profile = Profile.load(self.profile) if self.profile else None
        self._readings, self._owner = (profile.by_state(), profile.owner()) if profile else ({}, None)
        self._cuffs: tuple[datetime.date | None, dict[str, CuffPrior]] = (None, {})
        if profile and self._owner is None:
            _warn_once(
                f"{self.profile} has no face signature, so it is applied to whoever is alone in view; "
                f"add one with `rppg-engine calibrate VIDEO --cuff SBP/DBP -o {self.profile}`"
            )

    def process(
        self,
        observations: Keyed[Observations | Skip],
        prompts: Keyed[Prompts | Skip],
        window: Keyed[Window | Skip] | None = None,
        tick: Tick = _NO_TICK,
    ) -> Keyed[Pressure | Skip]:
        person = DEMO_PERSON if plays_demo(tick) and not self._person.known else self._person
        # In company the facts could be anybody's, and so could the child.
        person = person if len(observations) == 1 or person.minor else NOBODY
        owner = self._owner_among([*observations], window or {})
        return Keyed(
            {face: self._estimate(seen, prompts[face], person, face == owner) for face, seen in observations.items()}
        )

    def prepare(self, observations: Sequence[Observations], prompts: Sequence[Prompts]) -> list[Evidence]:
        pairs = [pair if self._knows(*pair) else NO_EVIDENCE for pair in map(_Seen, observations, prompts)]
        return replacing(_Seen, pairs, self._assess)

    def _knows(self, observations: Observations, prompts: Prompts) -> bool:
        """Whether the net was trained on the like of these."""
        known = self._bundle
        if observations.signals.shape[-1] != known.samples or prompts.thresholds != known.thresholds:
            raise UsageError("the blood-pressure nodes have different bundles; name one with --set defaults.bundle=DIR")
        if bool(observations.seconds) != bool(known.stretch):
            _warn_once(
                f"the pulse is not used: these weights need observations with observer.stretch={known.stretch:g}"
            )
            return False
        return prompts.state in known.states and observations.capture_hz >= _SLOWEST_CAPTURE * known.capture_hz

    def _assess(self, pairs: Sequence[_Seen]) -> list[Evidence]:
        signals = np.concatenate([each.observations.signals for each in pairs])
        descriptors = np.concatenate([each.observations.descriptors for each in pairs])
        deviations = self._network.deviations(signals, np.concatenate([each.prompts.numbers for each in pairs]))
        territory, counts = self._bundle.territory, np.array([len(each.observations.signals) for each in pairs])
        each_row = np.hstack([deviations, territory.strangeness(signals, descriptors)], dtype=np.float64)
        means = np.add.reduceat(each_row, counts.cumsum() - counts) / counts[:, None]
        quality = territory.familiarity(means[:, 2:]) * [each.observations.clarity for each in pairs]
        return list(map(Evidence, means[:, :2], quality.tolist()))

    def _owner_among(self, faces: list[int], windows: dict[int, Window | Skip]) -> int | None:
        """The one face that is most like the profile's, if it is like it."""
        if self._owner is None:
            return faces[0] if self.profile and len(faces) == 1 else None
        looks = {face: window.signature for face, window in windows.items() if isinstance(window, Window)}
        if not windows or any(each is None for each in looks.values()):
            if faces:
                _warn_once(f"{self.profile} is not applied: this graph or recording gives no face signature")
            return None
        scores = [(likeness(self._owner, each), face) for face, each in looks.items() if each is not None]
        score, face = max(scores, default=(-1.0, 0))
        return face if score >= SAME_PERSON else None

    def _cuff(self, state: str | None) -> CuffPrior | None:
        day = self.date or datetime.date.today()
        if self._cuffs[0] != day:
            digest = self._bundle.digest
            self._cuffs = day, {name: CuffPrior(readings, day, digest) for name, readings in self._readings.items()}
        return self._cuffs[1].get(state or "resting")

    def _estimate(
        self, observations: Observations | Skip, prompts: Prompts | Skip, person: Person, owner: bool
    ) -> Pressure | Skip:
        if isinstance(observations, Skip) and observations.reason not in _RATE_ONLY:
            return observations
        if person.minor:
            return Skip(Status.UNDER_AGE)
        if isinstance(prompts, Skip):
            return prompts
        deviation, quality = NO_EVIDENCE if isinstance(observations, Skip) else self.prepared(observations, prompts)
        calibration = self._bundle.calibration
        if owner and (cuff := self._cuff(prompts.state)):
            shift = cuff.shift(deviation, quality, calibration.tracking)
            checked: Literal["matched", "unverified"] = "unverified" if self._owner is None else "matched"
            return _pressure("cuff", cuff.pressure, shift, cuff.half_width, prompts.audit, checked)
        gain, narrowing = (calibration.alone if person.age is None else calibration.beside_age).at(quality)
        shift = gain * deviation
        if person.known:
            centre, half_width = _expected(person)
            return _pressure("demographic", centre, shift, narrowing * half_width, prompts.audit)
        if informs(shift, narrowing):
            centre = np.array(calibration.population)
            return _pressure("population", centre, shift, narrowing * calibration.half_width, prompts.audit)
        return observations if isinstance(observations, Skip) else Skip(Status.UNINFORMATIVE)


def _pressure(
    basis: Basis,
    centre: NDArray[np.float64],
    shift: NDArray[np.float64],
    half_width: NDArray[np.float64],
    audit: tuple[dict[str, Any], ...] | None,
    profile: Literal["matched", "unverified"] | None = None,
) -> Pressure | Skip:
    sbp, dbp = map(_possible, centre + shift)
    if not sbp > dbp:
        return Skip(Status.IMPLAUSIBLE)
    ends = (map(_possible, centre + shift + side * half_width) for side in (-1, 1))
    sbp_interval, dbp_interval = zip(*ends, strict=True)
    sbp_shift, dbp_shift = map(float, shift)
    return Pressure(sbp, dbp, sbp_interval, dbp_interval, basis, audit, sbp_shift, dbp_shift, profile)


@cache
def _expected(person: Person) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return prior.shipped().expect(person)


def _possible(mmhg: float) -> float:
    return min(max(float(mmhg), _POSSIBLE[0]), _POSSIBLE[1])


@cache
def _warn_once(message: str) -> None:
    """Each source has a node of its own."""
    logging.getLogger(__name__).warning(message)
