"""Fit the face signature on the tuning portraits and on videos, and print how well it tells people apart."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from rppg_engine.nodes.face.signature import SAME_PERSON
from rppg_engine.training.datasets.portraits import people
from rppg_engine.training.signature.examples import of_portrait, of_video
from rppg_engine.training.signature.fitting import cross_validate, fit


def main(
    portraits: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    videos: Annotated[list[str], typer.Argument(help="One argument a person: their videos, joined by commas.")],
    output: Annotated[typer.FileBinaryWrite, typer.Option("-o", mode="xb", lazy=True, help="A new .npz file.")],
) -> None:
    random, recordings = np.random.default_rng(0), []
    for person in people(portraits, "tuning"):
        recordings += [one for path in person.portraits for one in of_portrait(person.id, path, random)]
    for paths in (list(map(Path, group.split(","))) for group in videos):
        recordings += [one for path in paths for one in of_video(paths[0].stem, path, random)]
    mean, projection = fit(recordings)
    np.savez(output, mean=mean, projection=projection.astype(np.float16))
    own, strangers = cross_validate(recordings)
    pairs = np.concatenate([[], *own.values()])
    print("Likeness between recordings of people left out of the fit:")
    print(f"  strangers, {len(strangers)} pairs: 99th percentile {np.percentile(strangers, 99):.2f}")
    print(f"  one person, {len(pairs)} pairs: 10th percentile {np.percentile(pairs, 10):.2f}")
    for name, scores in own.items():
        if min(scores) < SAME_PERSON:
            print(f"  below {SAME_PERSON}: {name}, {np.round(scores, 2)}")


if __name__ == "__main__":
    typer.run(main)
