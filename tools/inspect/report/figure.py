"""One stretch's panels: waveform, spectrogram, each vital sign, quality and pressure range."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from rppg_engine.nodes.pressure.payloads import Basis
from rppg_engine.nodes.records.fields import FIELDS
from rppg_engine.nodes.records.pressure import NOT_MEDICAL
from rppg_engine.tools.inspect.report.reading import VITALS
from rppg_engine.tools.inspect.report.series import Floats, Series, Stretch

PANEL_INCHES = 1.55
SPECTROGRAM_SECONDS = 8.0
MOST_SPECTROGRAMS = 8
RATE_RANGE_BPM = (35, 205)
# About two for each pixel of a panel's width. Drawing more takes time and shows nothing.
COLUMNS = 2000
# More would overlap, and hide the estimates.
PRESSURE_BARS = 100
_DAY_SECONDS = 86_400


def title(stretch: Stretch) -> str:
    parts = [stretch.source, *([] if stretch.face is None else [f"face {stretch.face}"])]
    if _is_live(stretch):
        start = next(iter(stretch.series.values())).values("clock")[0]
        parts.append(f"from {datetime.fromtimestamp(start, UTC):%Y-%m-%d %H:%M:%S} UTC")
    elif stretch.number > 1:
        parts.append(f"stretch {stretch.number}")
    return ", ".join(parts)


def figure_of(stretches: Sequence[Stretch]) -> Figure:
    heights = [len(_panels(each)) * PANEL_INCHES + 0.8 for each in stretches]
    figure = Figure((10, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(stretches), squeeze=False, height_ratios=heights).flat
    for part, stretch in zip(parts, stretches, strict=True):
        _draw(part, stretch)
    return figure


def _is_live(stretch: Stretch) -> bool:
    return not any(np.isnan(series.values("clock")).any() for series in stretch.series.values())


def _panels(stretch: Stretch) -> list[Callable[[Axes, Stretch], None]]:
    labelled = stretch.series.values()
    spectrograms = [partial(_spectrogram, series) for series in labelled if series.windows]
    present = [name for name in VITALS if name == "hr_bpm" or any(series.has(name) for series in labelled)]
    return [
        *[_waveform] * bool(spectrograms),
        *spectrograms[:MOST_SPECTROGRAMS],
        *(partial(_vital, name) for name in present if FIELDS[name].group != "pressure"),
        _quality,
        *[_pressure] * ("sbp_mmhg" in present),
    ]


def _draw(part: SubFigure, stretch: Stretch) -> None:
    panels = _panels(stretch)
    part.suptitle(title(stretch), parse_math=False)
    column = part.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(column, panels, strict=True):
        panel(axes, stretch)
        axes.spines[["top", "right"]].set_visible(False)
    if live := _is_live(stretch):
        locator = AutoDateLocator(UTC)  # type: ignore[no-untyped-call]
        column[-1].xaxis.set_major_locator(locator)
        column[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC))  # type: ignore[no-untyped-call]
        low, high = np.nanmin(spans := _span(stretch)), np.nanmax(spans)
        column[-1].set_xlim(low - (margin := max(0.02 * (high - low), 2 / _DAY_SECONDS)), high + margin)
    column[-1].set_xlabel(f"{'Time, UTC' if live else 'Media time, s'}. A reading stands at the end of its window.")
    part.align_ylabels()


def _span(stretch: Stretch) -> Floats:
    """Positions of the first and last things drawn. Left alone, an axis of dates pads a short run to years."""
    ends = []
    for series in stretch.series.values():
        starts = [end - len(pulse) / (series.pulse_hz or 1) for end, pulse in series.windows[:1]]
        ends.append(_positions(stretch, series, np.array([*starts, *series.values("t")[[0, -1]]])))
    return np.concatenate(ends)


def _positions(stretch: Stretch, series: Series, times: Floats) -> Floats:
    """Media times as they are, or for a live source as Matplotlib's dates, which are days since 1970."""
    clock = series.clock_at(times) if _is_live(stretch) else None
    return times if clock is None else clock / _DAY_SECONDS


def _extremes(positions: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest value of each of `COLUMNS` runs of points, so that no spike is lost."""
    starts = np.linspace(0, len(values), COLUMNS, endpoint=False).astype(int)
    extremes = np.stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)], axis=1)
    return positions[starts].repeat(2), extremes.ravel()


def _line(axes: Axes, positions: Floats, values: Floats, style: str) -> Line2D:
    if len(values) > 2 * COLUMNS:
        return axes.plot(*_extremes(positions, values), linewidth=0.6)[0]
    return axes.plot(positions, values, style, linewidth=0.9)[0]


def _lines(axes: Axes, stretch: Stretch, name: str) -> list[Line2D]:
    return [
        _line(axes, _positions(stretch, series, series.values("t")), series.values(name), ".-")
        for series in stretch.series.values()
    ]


def _waveform(axes: Axes, stretch: Stretch) -> None:
    for series in stretch.series.values():
        if waveform := series.waveform():
            _line(axes, _positions(stretch, series, waveform[0]), waveform[1], "-")
    axes.set(ylabel="Pulse", yticks=[])


def _spectrogram(series: Series, axes: Axes, stretch: Stretch) -> None:
    from scipy.signal import ShortTimeFFT  # Its import takes a second, and most records hold no waveform.

    waveform = series.waveform()
    assert waveform is not None
    times, pulse = waveform
    rate_hz = 1 / (times[1] - times[0]) if len(times) > 1 else 1.0
    length = min(len(pulse), round(SPECTROGRAM_SECONDS * rate_hz))
    hop = max(round(rate_hz / 4), len(pulse) // COLUMNS, 1)
    transform = ShortTimeFFT(np.hanning(length + 2)[1:-1], hop, rate_hz, mfft=8 * length)
    power = transform.spectrogram(np.nan_to_num(pulse), p0=0, p1=-(-len(pulse) // hop))
    shown = (60 * transform.f >= RATE_RANGE_BPM[0]) & (60 * transform.f <= RATE_RANGE_BPM[1])
    columns = _positions(stretch, series, times[0] + transform.delta_t * np.arange(power.shape[1]))
    axes.pcolormesh(columns, 60 * transform.f[shown], np.sqrt(power[shown]), cmap="Blues", rasterized=True)
    axes.set_ylabel("Spectrum, bpm" + (f"\n({series.label})" if series.label else ""), parse_math=False)


def _vital(name: str, axes: Axes, stretch: Stretch) -> None:
    lines = _lines(axes, stretch, name)
    low, high = axes.get_ylim()
    if not any(series.has(name) for series in stretch.series.values()):
        axes.set_yticks([])
    elif high - low < 10:  # Rounding noise should not look like a trend.
        axes.set_ylim((low + high) / 2 - 5, (low + high) / 2 + 5)
    if name == "hr_bpm" and any(stretch.series):
        legend = axes.legend(lines, [label or "" for label in stretch.series], ncols=8, fontsize=8, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.set_ylabel(f"{FIELDS[name].title},\n{FIELDS[name].unit}")


def _quality(axes: Axes, stretch: Stretch) -> None:
    _lines(axes, stretch, "quality")
    axes.set(ylabel="Quality", ylim=(-0.05, 1.05))


def _pressure(axes: Axes, stretch: Stretch) -> None:
    for series in stretch.series.values():
        positions = _positions(stretch, series, series.values("t"))
        answered = np.flatnonzero(~np.isnan(series.values("sbp_mmhg")))
        shown = answered[:: len(answered) // PRESSURE_BARS + 1]
        for name, colour in (("sbp", "C3"), ("dbp", "C0")):
            low, high, value = (series.values(f"{name}_{part}")[shown] for part in ("low", "high", "mmhg"))
            axes.vlines(positions[shown], low, high, color=colour, alpha=0.25, linewidth=5)
            axes.plot(positions[shown], value, ".", color=colour)
    axes.set_ylabel("SBP, DBP, mmHg\n90% intervals")
    bases = {basis for series in stretch.series.values() for basis in series.bases}
    named = " and ".join(basis for basis in get_args(Basis) if basis in bases) or "not recorded"
    axes.set_title(f"Basis: {named}. This is {NOT_MEDICAL}.", loc="right", fontsize="small")
