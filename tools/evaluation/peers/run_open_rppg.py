"""Reads videos with open-rppg's default model. Runs in that tool's own venv."""

import json
import math
import sys
from contextlib import redirect_stdout
from typing import Any


def read(model: Any, video: str, window: float) -> list[list[float]]:
    model.process_video(video)
    ends = range(math.ceil(window), int(model.now + 2 / model.fps) + 1)
    results = ((end, model.hr(end - window, end, return_hrv=False)) for end in ends)
    return [[end, float(result["hr"]), float(result["SQI"])] for end, result in results if result and result["hr"]]


def main() -> None:
    output = sys.stdout
    with redirect_stdout(sys.stderr):
        import rppg  # type: ignore[import-not-found]

        model = rppg.Model()
        initial_state = model.state
        for video in sys.argv[2:]:
            # The model is recurrent and would carry one video's state into the next.
            model.state = initial_state
            try:
                answer: object = read(model, video, float(sys.argv[1]))
            except Exception as error:
                answer = repr(error)
            print(json.dumps(answer), file=output, flush=True)


if __name__ == "__main__":
    main()
