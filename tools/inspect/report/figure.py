"""One face's panels: waveform, spectrogram, rate, quality and pressure range."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from scipy.signal import ShortTimeFFT

from rppg_engine.tools.inspect.report.series import Series

PANEL_INCHES = 1.55
SPECTROGRAM_SECONDS = 8.0
SPECTROGRAM_COLUMNS = 2000
MOST_SPECTROGRAMS = 8
RATE_RANGE_BPM = (35, 205)

Face = Sequence[Series]
"""The series of one face, one per label."""


def title(face: Face) -> str:
    return face[0].source + ("" if face[0].face is None else f", face {face[0].face}")


def figure_of(faces: Sequence[Face]) -> Figure:
    heights = [len(_panels(face)) * PANEL_INCHES + 0.8 for face in faces]
    figure = Figure((10, sum(heights)), layout="constrained")
    for part, face in zip(figure.subfigures(len(faces), squeeze=False, height_ratios=heights).flat, faces, strict=True):
        _draw(part, face)
    return figure


def _panels(face: Face) -> list[Callable[[Axes, Face], None]]:
    spectrograms = [partial(_spectrogram, series) for series in face if series.waveform() is not None]
    has_pressure = any(record.sbp_mmhg is not None for series in face for record in series.records)
    return [
        *[_waveform] * bool(spectrograms),
        *spectrograms[:MOST_SPECTROGRAMS],
        _rate,
        _quality,
        *[_pressure] * has_pressure,
    ]


def _draw(part: SubFigure, face: Face) -> None:
    panels = _panels(face)
    part.suptitle(title(face), parse_math=False)
    column = part.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(column, panels, strict=True):
        panel(axes, face)
        axes.spines[["top", "right"]].set_visible(False)
    column[-1].set_xlabel("Media time, s. A reading stands at the end of its window.")
    part.align_ylabels()


def _waveform(axes: Axes, face: Face) -> None:
    for series in face:
        if waveform := series.waveform():
            axes.plot(*waveform, linewidth=0.8)
    axes.set(ylabel="Pulse", yticks=[])


def _spectrogram(series: Series, axes: Axes, _: Face) -> None:
    waveform = series.waveform()
    assert waveform is not None
    times, pulse = waveform
    rate_hz = 1 / (times[1] - times[0]) if len(times) > 1 else 1.0
    length = min(len(pulse), round(SPECTROGRAM_SECONDS * rate_hz))
    hop = max(round(rate_hz / 4), len(pulse) // SPECTROGRAM_COLUMNS, 1)
    transform = ShortTimeFFT(np.hanning(length + 2)[1:-1], hop, rate_hz, mfft=8 * length)
    power = transform.spectrogram(np.nan_to_num(pulse), p0=0, p1=-(-len(pulse) // hop))
    shown = (60 * transform.f >= RATE_RANGE_BPM[0]) & (60 * transform.f <= RATE_RANGE_BPM[1])
    columns = times[0] + transform.delta_t * np.arange(power.shape[1])
    axes.pcolormesh(columns, 60 * transform.f[shown], np.sqrt(power[shown]), cmap="Blues", rasterized=True)
    axes.set_ylabel("Spectrum, bpm" + (f"\n({series.label})" if series.label else ""), parse_math=False)


def _rate(axes: Axes, face: Face) -> None:
    lines = [axes.plot(series.values("t"), series.values("hr_bpm"), ".-", linewidth=1)[0] for series in face]
    low, high = axes.get_ylim()
    if all(record.hr_bpm is None for series in face for record in series.records):
        axes.set_yticks([])
    elif high - low < 10:  # Rounding noise should not look like a trend.
        axes.set_ylim((low + high) / 2 - 5, (low + high) / 2 + 5)
    if any(series.label for series in face):
        legend = axes.legend(lines, [series.label or "" for series in face], ncols=8, fontsize=8, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.set_ylabel("Heart rate, bpm")


def _quality(axes: Axes, face: Face) -> None:
    for series in face:
        axes.plot(series.values("t"), series.values("quality"), ".-", linewidth=1)
    axes.set(ylabel="Quality", ylim=(-0.05, 1.05))


def _pressure(axes: Axes, face: Face) -> None:
    for series in face:
        for name, colour in (("sbp", "C3"), ("dbp", "C0")):
            times = series.values("t")
            axes.vlines(times, *series.intervals(f"{name}_interval"), color=colour, alpha=0.25, linewidth=5)
            axes.plot(times, series.values(f"{name}_mmhg"), ".", color=colour)
    axes.set_ylabel("SBP, DBP, mmHg\n90% intervals")
