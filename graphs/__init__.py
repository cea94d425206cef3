"""The shipped graphs."""

from pathlib import Path

FOLDER = Path(__file__).parent
