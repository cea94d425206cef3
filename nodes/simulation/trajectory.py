"""A real head's movement, for the renderer to replay."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.nodes.simulation.footage import tracked_frames

# As far as a portrait can be warped: yaw, pitch and roll in radians, x and y in face widths, and relative size.
_REACH = np.array([0.5, 0.35, 0.25, 0.25, 0.2, 0.12])
_LEAST_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Trajectory:
    name: str
    times: NDArray[np.float64]
    """(frames,): rising seconds from 0."""
    poses: NDArray[np.float64]
    """(6, frames): yaw, pitch, roll, x, y and change of size, about the usual pose."""

    @classmethod
    def read(cls, video: Path) -> Self:
        """That of the face which stays longest. A movement too wide for a portrait is eased into its reach."""
        tracks = defaultdict(list)
        for frame, faces in tracked_frames(video):
            for number, face in faces.items():
                tracks[number].append((frame.time, *face.motion))
        rows = np.array(max(tracks.values(), key=len, default=[(0.0,)])).T
        if np.ptp(rows[0]) < _LEAST_SECONDS:
            raise UsageError(f"{video}: no face stays in view for {_LEAST_SECONDS:g} s, so there is no motion to copy")
        poses = rows[[4, 5, 6, 1, 2, 3]]
        poses -= np.median(poses, axis=1, keepdims=True)
        return cls(video.name, rows[0] - rows[0, 0], _REACH[:, None] * np.tanh(poses / _REACH[:, None]))

    def __call__(self, time: float) -> NDArray[np.float64]:
        """(6,). Past its end it plays backward, and then forward again."""
        length = self.times[-1]
        time = length - abs(time % (2 * length) - length)
        return np.array([np.interp(time, self.times, values) for values in self.poses])
