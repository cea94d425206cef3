"""The model card, and the Markdown tables in it."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from rppg_engine.engine.display import markdown_table
from rppg_engine.nodes.pressure.bundle import Description
from rppg_engine.nodes.pressure.trust import Calibration
from rppg_engine.training.pressure.metrics import Figures
from rppg_engine.training.pressure.nhanes import CREDIT
from rppg_engine.training.pressure.uncertainty import QUALITIES


def _pair(name: str, form: str) -> Callable[[Figures], str]:
    return lambda figures: " / ".join(format(value, form) for value in figures[name])


def _with_interval(name: str, form: str) -> Callable[[Figures], str]:
    def cell(figures: Figures) -> str:
        pairs = zip(figures[name], figures[f"{name}_ci"], strict=True)
        return " / ".join(f"{value:{form}} ({low:{form}} to {high:{form}})" for value, (low, high) in pairs)

    return cell


_COLUMNS: dict[str, Callable[[Figures], str]] = {
    "People": lambda figures: str(figures["people"]),
    "Prior's MAE": _pair("prior_mae", ".2f"),
    "RMS shift": _pair("shift", ".1f"),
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
ADDITION = ("People", "Prior's MAE", "MAE", "Change in MAE (95% CI)", "RMS shift", "Coverage", "Half-width")
_SECTIONS = {
    "accuracy": ("Accuracy", ACCURACY, "All who were left out, with nothing known of them."),
    "sources": (
        "What the pulse adds",
        ADDITION,
        "Changes are from the prior alone: the population's mean, or the fit on the facts that the source has.",
    ),
    "quality": ("By signal quality", ADDITION, "All who were left out, with nothing known of them."),
    "states": ("By recording state", ADDITION, "With nothing else known."),
    "tracking": (
        "Tracking",
        ADDITION,
        "The prior is the first reading of a sitting, held. The later readings are scored.",
    ),
    "ablations": (
        "Ablations and controls",
        COMPARISON,
        "Changes are from CALM-BP; with shuffled labels, from the prior alone.",
    ),
}


def table(rows: Mapping[str, Figures], columns: Sequence[str], title: str) -> str:
    cells = [[name, *(_COLUMNS[column](figures) for column in columns)] for name, figures in rows.items()]
    return markdown_table([title[:1].upper() + title[1:], *columns], cells, aligned=False)


def results(bundle: Description) -> str:
    """Every table of figures, under its heading."""
    parts = []
    for section, (heading, columns, note) in _SECTIONS.items():
        if tables := bundle.report["figures"].get(section):
            parts += [f"## {heading}", note, *(table(rows, columns, title) for title, rows in tables.items())]
    return "\n\n".join(parts)


def gains(calibration: Calibration) -> str:
    curves = {"Nothing known": calibration.alone, "Age known": calibration.beside_age, "Tracking": calibration.tracking}
    rows = [[name, *(_both(gain, 2) for gain in curve.at(QUALITIES)[0])] for name, curve in curves.items()]
    return markdown_table(["Gain at a quality of", *(f"{each:g}" for each in QUALITIES)], rows, aligned=False)


def model_card(bundle: Description) -> str:
    report, calibration = bundle.report, bundle.calibration
    facts = {
        **{f"Source `{name}`": credit for name, credit in report["sources"].items()},
        **({"Only checked on": ", ".join(report["checks"])} if report["checks"] else {}),
        **({"Camera noise": report["noise"]} if report["noise"] else {}),
        "Demographic prior": CREDIT,
        "Size": f"{report['people']} people, {report['observations']} training rows of {bundle.samples} samples",
        "Beats averaged over": f"{bundle.stretch:g} s",
        "Recording states": ", ".join(state or "not given" for state in bundle.states),
        "Split": f"{report['split']}, for each of the seeds {', '.join(map(str, report['seeds']))}; "
        "the weights were then fitted on everybody",
        "Frozen encoder": bundle.encoder,
        "Population mean": f"{_both(calibration.population)}, with 90% within {_both(calibration.half_width)}",
        "Export against torch": f"at most {report['export_error_mmhg']:.5f} mmHg apart",
        "Digest": bundle.digest,
    }
    scope = (
        "**Every figure is for contact PPG passed through a model of a camera. None is for a camera recording.**"
        if report["noise"]
        else "The figures hold for people and recordings like the data below."
    )
    parts = [
        "# CALM-BP weights",
        "For research. This is no medical device and has met no standard: the grades only say where the errors fall. "
        f"{scope} Pairs are SBP / DBP, in mmHg. Coverage and half-width are those of the 90% intervals. Each person "
        "counts once, and confidence intervals resample people.",
        "\n".join(f"- **{name}:** {value}" for name, value in facts.items()),
        gains(calibration),
        results(bundle),
    ]
    return "\n\n".join(parts) + "\n"


def _both(values: Iterable[float], digits: int = 1) -> str:
    return " / ".join(f"{value:.{digits}f}" for value in values)
