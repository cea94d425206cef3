"""The plots of a report, as PNG."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from rppg_engine.tools.evaluation.metrics import Reading, calibration, error_against_coverage, summarise

_WIDTH_INCHES, _PANELS_ACROSS = 10.0, 3


def bland_altman(by_method: Mapping[str, Sequence[Reading]]) -> bytes:
    """One panel a method: error against the mean of reading and truth, with the bias and 95% limits of agreement."""
    across = min(_PANELS_ACROSS, len(by_method))
    down = -(-len(by_method) // across)
    figure = Figure((_WIDTH_INCHES, 2.5 * down + 0.6), layout="constrained")
    panels = figure.subplots(down, across, sharex=True, squeeze=False).ravel()
    for index, (axes, (method, readings)) in enumerate(zip(panels, by_method.items(), strict=False)):
        pairs = [(reading.bpm, reading.true_bpm) for reading in readings if reading.bpm is not None]
        read, true = np.array(pairs, float).reshape(-1, 2).T
        error, caption = read - true, "too few answers"
        axes.scatter((read + true) / 2, error, s=9, alpha=0.5, linewidths=0, color=f"C{index}")
        if len(error) > 1:
            bias, spread = error.mean(), 1.96 * error.std(ddof=1)
            for level, style in ((bias, "-"), (bias - spread, "--"), (bias + spread, "--")):
                axes.axhline(level, color="0.25", linestyle=style, linewidth=0.8)
            caption = f"{bias:+.2f} ± {spread:.2f} bpm"
        axes.set_title(f"{method}: {caption}", fontsize=10)
        axes.tick_params(labelbottom=True)
    for axes in panels[len(by_method) :]:
        axes.set_visible(False)
    figure.supxlabel("Mean of reading and truth, bpm", fontsize=10)
    figure.supylabel("Reading minus truth, bpm", fontsize=10)
    return _png(figure)


def coverage_curves(by_method: Mapping[str, Sequence[Reading]]) -> bytes:
    """MAE as more windows are answered in order of falling quality. A dot marks what each method really answered."""
    figure = Figure((_WIDTH_INCHES, 4), layout="constrained")
    axes = figure.subplots()
    for index, (method, readings) in enumerate(by_method.items()):
        axes.plot(*error_against_coverage(readings), color=f"C{index}", label=method, linewidth=1.2 if index else 2.4)
        figures = summarise(readings)
        if figures.coverage and figures.mae is not None:
            axes.plot(figures.coverage, figures.mae, "o", color=f"C{index}", markeredgecolor="white", markersize=8)
    # Fixed limits: a log axis cannot scale itself when nothing was answered, and reports then compare at a glance.
    axes.set(ylim=(0.05, 100), xlabel="Windows answered", ylabel="MAE, bpm", xlim=(0, 1.02), yscale="log")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(FuncFormatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "25" else ""))
    axes.grid(alpha=0.25, which="both")
    figure.legend(loc="outside right upper", frameon=False)
    return _png(figure)


def calibration_plot(by_name: Mapping[str, Sequence[Reading]]) -> bytes:
    """How often a best guess is within 5 bpm, against its quality. A dot's area follows its number of windows."""
    figure = Figure((_WIDTH_INCHES, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=0.8)
    for index, (name, readings) in enumerate(by_name.items()):
        quality, right, windows = np.reshape(calibration(readings), (-1, 3)).T
        axes.plot(quality, right, color=f"C{index}", label=name, linewidth=1.2 if index else 2.4)
        axes.scatter(quality, right, 12 + 300 * windows / max(windows.sum(), 1), color=f"C{index}", alpha=0.6)
    axes.set(xlim=(-0.02, 1.03), ylim=(-0.03, 1.06), xlabel="Quality", ylabel="Best guesses within 5 bpm")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", frameon=False)
    return _png(figure)


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150, metadata={"Software": None})
    return picture.getvalue()
