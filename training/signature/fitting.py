"""The fit, and its score on people whom it has not seen."""

from collections.abc import Sequence

import numpy as np

from rppg_engine.nodes.face.signature import unit
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.training.signature.examples import Descriptions

LENGTH = 384
# The share of the mean variance that is added in every direction, so that rare ones are not blown up.
_SHRINKAGE = 0.1
_FOLDS = 5


def fit(recordings: Sequence[Descriptions]) -> tuple[Floats, Floats]:
    """The mean description (n,), and the map (n, LENGTH) that whitens what varies within one person."""
    by_person: dict[str, list[Floats]] = {}
    for recording in recordings:
        by_person.setdefault(recording.person, []).extend([recording.plain, recording.varied])
    people = [np.vstack(rows) for rows in by_person.values()]
    centres = np.array([rows.mean(axis=0) for rows in people])
    offsets = np.vstack([rows - centre for rows, centre in zip(people, centres, strict=True)])
    within = offsets.T @ offsets / len(offsets)
    kept = np.linalg.eigh(within + np.cov(centres.T))[1][:, -LENGTH:]
    variances, directions = np.linalg.eigh(kept.T @ within @ kept)
    projection = kept @ directions / np.sqrt(variances + _SHRINKAGE * variances.mean())
    return centres.mean(axis=0), projection.astype(np.float32)


def cross_validate(recordings: Sequence[Descriptions]) -> tuple[dict[str, list[float]], list[float]]:
    """Likenesses between recordings of people left out of the fit: by person among their own, and among strangers."""
    names = sorted({recording.person for recording in recordings})
    own: dict[str, list[float]] = {}
    strangers: list[float] = []
    for fold in range(_FOLDS):
        left_out = set(names[fold::_FOLDS])
        mean, projection = fit([recording for recording in recordings if recording.person not in left_out])
        tested = [recording for recording in recordings if recording.person in left_out]
        signatures = unit(np.array([unit((one.plain - mean) @ projection).mean(axis=0) for one in tested]))
        for first, second in zip(*np.triu_indices(len(tested), 1), strict=True):
            score, person = float(signatures[first] @ signatures[second]), tested[first].person
            (own.setdefault(person, []) if person == tested[second].person else strangers).append(score)
    return own, strangers
