"""What `bp_live` shows for videos with known pressures, beside the training mean."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np

from rppg_engine.engine import RunError
from rppg_engine.engine.display import progress
from rppg_engine.engine.graph.parameters import parameters_of
from rppg_engine.nodes.pressure.bundle import describe
from rppg_engine.tools import api
from rppg_engine.training.pressure import card, metrics
from rppg_engine.training.pressure.manifest import read_manifest

log = logging.getLogger(__name__)


def score_manifest(manifest: Path, settings: dict[str, str]) -> str:
    """A Markdown table. The mean is scored on the same records, with the interval of an unfamiliar window."""
    recordings, graph = read_manifest(manifest), api.load("bp_live", settings)
    calibration = describe(parameters_of(graph.steps["bp"].node)["bundle"]).calibration
    seconds = parameters_of(graph.steps["window"].node)["seconds"]
    people = {name: number for number, name in enumerate(dict.fromkeys(each.person for each in recordings))}
    outcomes, statuses = [], Counter[str]()
    for recording in progress(recordings, "Scoring"):
        state = {"prompts.state": recording.state} if recording.state else {}
        records = list(api.records(api.load("bp_live", state | settings), recording.video.absolute()))
        if len({record["t"] for record in records}) < len(records):
            log.warning("%s: shows several faces; left out", recording.origin)
            continue
        statuses.update(record["bp_status"] for record in records if record["t"] >= seconds)
        for record in (record for record in records if record["bp_status"] == "ok"):
            truth = recording.pressure((record["t"] - np.arange(1, seconds)).tolist()).mean(axis=0)
            widths = (np.ptp(record[name]) / 2 for name in ("sbp_interval", "dbp_interval"))
            if np.isfinite(truth).all():
                outcomes.append([people[recording.person], *truth, record["sbp_mmhg"], record["dbp_mmhg"], *widths])
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common()) or "none"
    if not outcomes:
        raise RunError(f"{manifest}: no record has both a pressure and a reference (windows: {counts})")

    shown, mean = np.array(outcomes), np.array(outcomes)
    mean[:, 3:] = *calibration.population, *calibration.fallback_half_width
    rows = {"bp_live": metrics.figures([shown], [mean]), "training mean": metrics.figures([mean], [mean])}
    table = card.table(rows, (*card.TRANSFER, "SD", "r", "BHS", "IEEE 1708"), "SBP / DBP, mmHg")
    return f"{table}\n\n{np.unique(shown[:, 0]).size} of {len(people)} people got a pressure. Windows: {counts}."
