"""Reads videos with vitallens's local POS method. Its rolling rate has a window of its own choosing.

Runs in that tool's own venv.
"""

import json
import math
import sys
from contextlib import redirect_stdout
from typing import Any


def read(tool: Any, video: str, window: float) -> list[list[float]]:
    faces = tool(video)
    if not faces or not (rolling := faces[0]["rolling_vitals"].get("heart_rate")):
        return []
    fps, count = faces[0]["fps"], len(rolling["data"])
    ends = range(math.ceil(window), int((count + 1) / fps) + 1)
    frames = ((end, min(round(end * fps), count) - 1) for end in ends)
    readings = ([end, rolling["data"][frame], rolling["confidence"][frame]] for end, frame in frames)
    return [reading for reading in readings if reading[1] > 0]


def main() -> None:
    output = sys.stdout
    with redirect_stdout(sys.stderr):
        import vitallens  # type: ignore[import-not-found]

        # Its default method uploads the video to a cloud service.
        tool = vitallens.VitalLens(method="pos", export_to_json=False)
        for video in sys.argv[2:]:
            try:
                answer: object = read(tool, video, float(sys.argv[1]))
            except Exception as error:
                answer = repr(error)
            print(json.dumps(answer), file=output, flush=True)


if __name__ == "__main__":
    main()
