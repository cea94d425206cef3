"""The relighting report as Markdown."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rppg_engine.engine.display import markdown_table
from rppg_engine.tools.evaluation.metrics import Figures, Reading, summarise

Trials = Sequence[dict[str, Any]]

_GOAL_DB, _OTHER_GOAL_DB = 20, 15
# Noise alone reads twice its RMS about one time in twenty.
_ABOVE_NOISE_DB = 6


def render(report: dict[str, Any]) -> str:
    parts = []
    for kind in ("real", "rendered"):
        if trials := [trial for trial in report["trials"] if trial["input"] == kind]:
            parts.append(f"# {kind.capitalize()} video, {len({trial['clip'] for trial in trials})} clips\n")
            parts.append("The method `none` is a plain re-encode of the first few. Rates are in bpm, on 5 s windows.\n")
            parts += _tables(trials)
            parts += _by_group(trials, report["groups"])
    return "\n".join(parts)


def _tables(trials: Trials) -> Iterator[str]:
    sweep, fixed, shared, unmasked = (_by_method(trials, test) for test in ("sweep", "fixed", "shared", "unmasked"))
    extractors = list(trials[0]["rates"])
    yield _table(
        "Reading the target, 50 to 160 bpm",
        ["Method", "Extractor", "MAE", "RMSE", "PTE6", "r", "Worst clip's MAE"],
        [[method, name, *_accuracy(own, name)] for method, own in sweep.items() for name in extractors],
    )
    yield _table(
        "Picture quality",
        ["Method", "PSNR dB", "Lowest", "SSIM", "Lowest"],
        [[method, *_spread(own, "psnr_db", ".1f"), *_spread(own, "ssim", ".3f")] for method, own in sweep.items()],
    )
    yield _table(
        "What is left of the original pulse",
        [
            "Method",
            "Read from",
            "Down dB, median",
            "Lowest",
            "Noise floor dB",
            "Still there",
            "Correlation, median",
            "Highest",
        ],
        [
            [method, place, *_remnants(own, place)]
            for method, own in sweep.items()
            for place in dict.fromkeys(place for trial in own for place in trial["remnants"])
        ],
    )
    yield _table(
        "A fixed 120 bpm: MAE",
        ["Method", *extractors],
        [[method, *(f"{_figures(own, name).mae:.2f}" for name in extractors)] for method, own in fixed.items()],
    )
    yield _table(
        "One waveform on several people: OMIT's correlation with it",
        ["Method", "People", "Mean", "Lowest"],
        [[method, str(len(own)), *_spread(own, "waveform_r", ".3f")] for method, own in shared.items()],
    )
    rows = []
    for method, own in unmasked.items():
        masked = [trial for trial in fixed[method] if trial["clip"] in {trial["clip"] for trial in own}]
        for label, group in (("with", masked), ("without", own)):
            beside = [trial["background"] for trial in group if trial["background"] is not None]
            error, psnr = _figures(group, "omit").mae, _spread(group, "psnr_db", ".1f")[0]
            rows.append([method, label, f"{error:.2f}", psnr, f"{np.mean(beside):.3%}" if beside else "-"])
    yield _table(
        "The skin mask, at 120 bpm", ["Method", "Mask", "OMIT's MAE", "PSNR dB", "Target beside the head"], rows
    )


def _by_group(trials: Trials, groups: dict[str, list[str]]) -> Iterator[str]:
    rows = []
    for method, own in _by_method(trials, "sweep").items():
        for label in sorted({label for trial in own for label in groups[trial["clip"]]}) if method != "none" else ():
            group = [trial for trial in own if label in groups[trial["clip"]]]
            errors = {name: _figures(group, name).mae or 0 for name in group[0]["rates"]}
            worst = max(errors, key=errors.__getitem__)
            down = [trial["remnants"]["face pos"]["down_db"] for trial in group]
            reading = f"{errors['omit']:.2f}", f"{errors[worst]:.2f} ({worst})"
            left = f"{np.median(down):.1f}", _still_there(group, "face pos")
            rows.append([method, label, *reading, *left, _spread(group, "psnr_db", ".1f")[0]])
    if rows:
        headings = ["Method", "Group", "OMIT's MAE", "Worst MAE", "Face, POS: down dB", "Still there", "PSNR dB"]
        yield _table("By group", headings, rows)


def _still_there(trials: Trials, place: str) -> str:
    """In how many trials the old pulse has neither fallen by the goal nor sunk into the noise."""
    goal = _OTHER_GOAL_DB if place.startswith("neck") or place.endswith("motion") else _GOAL_DB
    found = [trial["remnants"][place] for trial in trials if place in trial["remnants"]]
    return f"{sum(each['down_db'] < min(goal, each['floor_db'] - _ABOVE_NOISE_DB) for each in found)} of {len(found)}"


def _by_method(trials: Trials, test: str) -> dict[str, Trials]:
    chosen = [trial for trial in trials if trial["test"] == test]
    return {trial["method"]: [other for other in chosen if other["method"] == trial["method"]] for trial in chosen}


def _figures(trials: Trials, extractor: str) -> Figures:
    return summarise(
        [
            Reading(trial["clip"], extractor, second, "ok", trial["target_bpm"], bpm)
            for trial in trials
            for second, bpm in enumerate(trial["rates"][extractor])
        ]
    )


def _accuracy(trials: Trials, extractor: str) -> list[str]:
    figures, worst = _figures(trials, extractor), max(_figures([trial], extractor).mae or 0 for trial in trials)
    r = "-" if figures.pearson_r is None else f"{figures.pearson_r:.3f}"
    return [f"{figures.mae:.2f}", f"{figures.rmse:.2f}", f"{figures.pte6:.1%}", r, f"{worst:.2f}"]


def _spread(trials: Trials, name: str, form: str) -> list[str]:
    values = [trial[name] for trial in trials]
    return [format(np.mean(values), form), format(min(values), form)]


def _remnants(trials: Trials, place: str) -> list[str]:
    found = [trial["remnants"][place] for trial in trials if place in trial["remnants"]]
    down, floor, correlation = np.array([[each["down_db"], each["floor_db"], each["correlation"]] for each in found]).T
    decibels = (f"{value:.1f}" for value in (np.median(down), down.min(), np.median(floor)))
    return [*decibels, _still_there(trials, place), f"{np.median(correlation):.2f}", f"{correlation.max():.2f}"]


def _table(title: str, headings: list[str], rows: list[list[str]]) -> str:
    return f"## {title}\n\n{markdown_table(headings, rows)}\n"
