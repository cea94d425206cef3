"""Files that release 0.1.0 wrote."""

from pathlib import Path

RELEASED = Path(__file__).parents[1] / "fixtures/0.1.0"
FACE = RELEASED / "clip/face.mp4"
"""10 s of a face at 66 bpm: the smallest clip that gives a reading."""
