"""The node that gives a blood pressure."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import Keyed, Node, Skip, UsageError
from rppg_engine.nodes.pressure import bundle
from rppg_engine.nodes.pressure.payloads import Observations, Pressure, Prompts
from rppg_engine.nodes.pressure.profile import Profile, personalise

_SLOWEST_CAPTURE = 0.75  # of the training frame rate; slower, the harmonics that make the shape are lost
_POSSIBLE = (20.0, 300.0)  # mmHg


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

    def open(self) -> None:
        self._bundle = bundle.describe(self.bundle)
        self._network = bundle.Network.load(self.bundle)
        profile = Profile.load(self.profile, self._bundle) if self.profile else None
        self._personal = personalise(profile, self._bundle.calibration) if profile else {}

    def process(
        self, observations: Keyed[Observations | Skip], prompts: Keyed[Prompts | Skip]
    ) -> Keyed[Pressure | Skip]:
        alone = len(observations) == 1
        return Keyed({face: self._estimate(seen, prompts[face], alone) for face, seen in observations.items()})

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

    def _estimate(self, observations: Observations | Skip, prompts: Prompts | Skip, alone: bool) -> Pressure | Skip:
        if isinstance(observations, Skip):
            return observations
        if isinstance(prompts, Skip):
            return prompts
        personal = self._personal.get(prompts.state or "resting") if alone else None
        pressure, half_width = (personal or self._bundle.calibration).apply(*self.assess(observations, prompts))
        (sbp, dbp), low, high = np.clip([pressure, pressure - half_width, pressure + half_width], *_POSSIBLE).tolist()
        if not sbp > dbp:
            return Skip("implausible")
        sbp_interval, dbp_interval = zip(low, high, strict=True)
        return Pressure(sbp, dbp, sbp_interval, dbp_interval, "cuff" if personal else "population", prompts.audit)
