"""The model card, and the Markdown tables in it."""

from collections.abc import Callable, Mapping, Sequence

from rppg_engine.engine.display import markdown_table
from rppg_engine.nodes.pressure.bundle import Description
from rppg_engine.training.pressure.metrics import Figures


def _pair(name: str, form: str) -> Callable[[Figures], str]:
    return lambda figures: " / ".join(format(value, form) for value in figures[name])


def _with_interval(name: str, form: str) -> Callable[[Figures], str]:
    def cell(figures: Figures) -> str:
        pairs = zip(figures[name], figures[f"{name}_ci"], strict=True)
        return " / ".join(f"{value:{form}} ({low:{form}} to {high:{form}})" for value, (low, high) in pairs)

    return cell


_COLUMNS = {
    "MAE": _pair("mae", ".2f"),
    "MAE (95% CI)": _with_interval("mae", ".1f"),
    "SD over seeds": _pair("mae_sd_over_seeds", ".2f"),
    "Change in MAE (95% CI)": _with_interval("difference", "+.2f"),
    "Bias": _pair("bias", "+.1f"),
    "SD": _pair("sd", ".1f"),
    "r": _pair("r", ".2f"),
    "Coverage": _pair("coverage", ".0%"),
    "Half-width": _pair("half_width", ".0f"),
    "BHS": _pair("bhs", ""),
    "IEEE 1708": _pair("ieee_1708", ""),
}
ACCURACY = ("MAE (95% CI)", "Bias", "SD", "r", "Coverage", "Half-width", "BHS", "IEEE 1708")
COMPARISON = ("MAE", "SD over seeds", "Change in MAE (95% CI)")
TRANSFER = ("MAE", "Change in MAE (95% CI)", "Bias", "Coverage", "Half-width")
_SECTIONS = {
    "accuracy": ("Accuracy", ACCURACY, "Coverage and half-width are those of the 90% intervals."),
    "other_sensors": ("Other sensors", TRANSFER, "Responses outside the training range. Changes are from the mean."),
    "ablations": (
        "Ablations and controls",
        COMPARISON,
        "Changes are from CALM-BP; with shuffled labels, from the mean.",
    ),
}


def table(rows: Mapping[str, Figures], columns: Sequence[str], title: str) -> str:
    cells = [[name, *(_COLUMNS[column](figures) for column in columns)] for name, figures in rows.items()]
    return markdown_table([title[:1].upper() + title[1:], *columns], cells, aligned=False)


def model_card(bundle: Description) -> str:
    report, calibration = bundle.report, bundle.calibration

    def pair(values: Sequence[float], digits: int = 1) -> str:
        return " / ".join(f"{value:.{digits}f}" for value in values)

    facts = {
        "Data": report["data"],
        "Size": f"{report['people']} people, {report['observations']} training rows of {bundle.samples} samples",
        "Recording states": ", ".join(state or "not given" for state in bundle.states),
        "Split": f"{report['folds']} folds by person, for each of the seeds {', '.join(map(str, report['seeds']))}; "
        "the weights were then fitted on everybody",
        "Frozen encoder": bundle.encoder,
        "Population mean": pair(calibration.population),
        "Share of the net's deviation kept": pair(calibration.gain, 2),
        "Half-width of the 90% interval": f"{pair(calibration.half_width)}, "
        f"and up to {pair(calibration.fallback_half_width)} for an unfamiliar window",
        "Export against torch": f"at most {report['export_error_mmhg']:.5f} mmHg apart",
        "Digest": bundle.digest,
    }
    parts = [
        "# CALM-BP weights",
        "For research. This is no medical device and has met no standard: the grades only say where the errors fall. "
        "The figures hold for people and recordings like the data below. Pairs are SBP / DBP, in mmHg.",
        "\n".join(f"- **{name}:** {value}" for name, value in facts.items()),
    ]
    for section, (heading, columns, note) in _SECTIONS.items():
        if tables := report["figures"].get(section):
            parts += [f"## {heading}", note, *(table(rows, columns, title) for title, rows in tables.items())]
    return "\n\n".join(parts) + "\n"
