"""The node that gives a blood pressure."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Keyed, Node, Skip, Tick, UsageError
from rppg_engine.nodes.pressure import bundle, prior
from rppg_engine.nodes.pressure.payloads import Observations, Pressure, Prompts
from rppg_engine.nodes.pressure.person import DEMO_PERSON, Age, Height, Person, Sex, Weight, plays_demo
from rppg_engine.nodes.pressure.profile import Profile, personalise
from rppg_engine.nodes.records.statuses import Status

_SLOWEST_CAPTURE = 0.75  # of the training frame rate; slower, the harmonics that make the shape are lost
_POSSIBLE = (20.0, 300.0)  # mmHg
LEAST_SHIFT_MMHG = 2.0
"""A manual cuff is read in steps of 2 mmHg. A smaller shift of SBP leaves the population's mean as it was."""
_RATE_ONLY = (Status.NO_FOREHEAD, Status.SHORT_WINDOW)  # the observer's skips for a face that has a rate
_NO_TICK = Tick()


class Estimator(Node):
    """Observations and Prompts in; out, for each face, a Pressure with its 90% intervals.

    The net's answers are pooled over the window. The less the window is like the training data, the nearer the
    result is to the population's mean and the wider its interval. It sees all faces at once, because a profile
    belongs to one person and is not applied while several are in view.
    """

    bundle: Path | None = None
    """The folder that `train bp` wrote; the shipped weights if unset. Set it for all nodes as `defaults.bundle`."""
    profile: Path | None = None
    """The file that `calibrate` wrote for the person in view."""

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
        profile = Profile.load(self.profile, self._bundle) if self.profile else None
        self._personal = personalise(profile, self._bundle.calibration) if profile else {}

    def process(
        self, observations: Keyed[Observations | Skip], prompts: Keyed[Prompts | Skip], tick: Tick = _NO_TICK
    ) -> Keyed[Pressure | Skip]:
        alone = len(observations) == 1
        person = DEMO_PERSON if plays_demo(tick) and not self._person.known else self._person
        return Keyed({face: self._estimate(seen, prompts[face], person, alone) for face, seen in observations.items()})

    def assess(self, observations: Observations, prompts: Prompts) -> tuple[NDArray[np.float64], float]:
        """The net's pooled deviation from the population in mmHg, and the window's familiarity, 0 to 1."""
        known = self._bundle
        if observations.signals.shape[-1] != known.samples or prompts.thresholds != known.thresholds:
            raise UsageError("the blood-pressure nodes have different bundles; name one with --set defaults.bundle=DIR")
        deviation = self._network.deviations(observations.signals, prompts.numbers).mean(axis=0, dtype=np.float64)
        if prompts.state not in known.states or observations.capture_hz < _SLOWEST_CAPTURE * known.capture_hz:
            return deviation, 0.0
        strangeness = known.territory.strangeness(observations.signals, observations.descriptors)
        return deviation, float(known.territory.familiarity(strangeness.mean(axis=0)))

    def _estimate(
        self, observations: Observations | Skip, prompts: Prompts | Skip, person: Person, alone: bool
    ) -> Pressure | Skip:
        if isinstance(observations, Skip) and not (observations.reason in _RATE_ONLY and person.known and alone):
            return observations
        if person.minor:
            return Skip(Status.UNDER_AGE)
        state, audit = (prompts.state, prompts.audit) if isinstance(prompts, Prompts) else (None, None)
        personal = self._personal.get(state or "resting") if alone else None
        if isinstance(observations, Skip) or isinstance(prompts, Skip) or (alone and person.known and not personal):
            centre, half_width = prior.shipped().expect(person)
            pressure, basis = centre, "demographic"
        else:
            pressure, half_width = (personal or self._bundle.calibration).apply(*self.assess(observations, prompts))
            centre = np.array((personal.calibration if personal else self._bundle.calibration).population)
            basis = "cuff" if personal else "population"
        shift = pressure - centre
        if basis == "population" and abs(shift[0]) < LEAST_SHIFT_MMHG:
            return Skip(Status.UNINFORMATIVE)
        (sbp, dbp), low, high = np.clip([pressure, pressure - half_width, pressure + half_width], *_POSSIBLE).tolist()
        if not sbp > dbp:
            return Skip(Status.IMPLAUSIBLE)
        sbp_interval, dbp_interval = zip(low, high, strict=True)
        profile = "unverified" if personal else None
        return Pressure(sbp, dbp, sbp_interval, dbp_interval, basis, audit, *shift.tolist(), profile)
