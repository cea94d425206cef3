"""What `bp_live` shows for videos with known pressures, beside the prior alone."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np

from rppg_engine.engine import RunError
from rppg_engine.engine.display import progress
from rppg_engine.engine.graph.parameters import parameters_of
from rppg_engine.tools import api
from rppg_engine.training.pressure import card, metrics
from rppg_engine.training.pressure.manifest import read_manifest

log = logging.getLogger(__name__)


def score_manifest(manifest: Path, settings: dict[str, str]) -> str:
    """A Markdown table. The manifest's facts and states are given to the graph."""
    recordings, graph = read_manifest(manifest), api.load("bp_live", settings)
    seconds = parameters_of(graph.steps["window"].node)["seconds"]
    people = {name: number for number, name in enumerate(dict.fromkeys(each.person for each in recordings))}
    outcomes, statuses = [], Counter[str]()
    for recording in progress(recordings, "Scoring"):
        told = {"prompts.state": recording.state} | {f"bp.{k}": fact for k, fact in recording.facts._asdict().items()}
        given = {name: value for name, value in told.items() if value is not None} | settings
        records = list(api.records(api.load("bp_live", given), recording.video.absolute()))
        if len({record["t"] for record in records}) < len(records):
            log.warning("%s: shows several faces; left out", recording.origin)
            continue
        statuses.update(record["bp_status"] for record in records if record["t"] >= seconds)
        for record in (record for record in records if record["bp_status"] == "ok"):
            truth = recording.mean_pressure(record["t"] - seconds, record["t"])
            shown, shift = (np.array([record[f"{x}bp_{part}"] for x in "sd"]) for part in ("mmhg", "shift_mmhg"))
            widths = (np.ptp(record[name]) / 2 for name in ("sbp_interval", "dbp_interval"))
            if np.isfinite(truth).all():
                outcomes.append([people[recording.person], *truth, *shown, *widths, *(shown - shift)])
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common()) or "none"
    if not outcomes:
        raise RunError(f"{manifest}: no record has both a pressure and a reference (windows: {counts})")

    figures = metrics.figures([np.array(outcomes)])
    table = card.table({"bp_live": figures}, (*card.ADDITION, "Bias", "SD", "r", "BHS", "IEEE 1708"), "SBP / DBP, mmHg")
    return f"{table}\n\n{figures['people']} of {len(people)} people got a pressure. Windows: {counts}."
