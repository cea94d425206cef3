"""A report as one HTML page that loads nothing from elsewhere."""

import base64
from html import escape

from rppg_engine.tools.evaluation import plots
from rppg_engine.tools.evaluation.report import BASELINE, Report
from rppg_engine.tools.evaluation.tables import TextTable, text_tables

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Heart-rate evaluation</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2330; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; border-bottom: 2px solid #1d2330; }
h3 { margin: 1.6rem 0 .4rem; font-size: 1rem; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #dde1e8; white-space: nowrap; }
th:first-child, td:first-child { text-align: left; white-space: normal; }
th { background: #f2f4f8; }
img { width: 100%; }
summary { cursor: pointer; margin: .5rem 0; }
.note { color: #566074; }
.failed { color: #a3201a; }
</style>
<h1>Heart-rate evaluation</h1>"""
_TERMS = (
    "Errors are in bpm, over the windows answered. PTE6 is the share of those within 6 bpm of the truth, and "
    f"“>5 off” the share more than 5 bpm from it. “Ungated ±5” is the share of all windows whose best guess, "
    f"given or withheld, is within 5 bpm. “{BASELINE}” always answers the median true rate. "
    "Windows overlap, so they are not independent samples."
)


def render_page(report: Report) -> str:
    setup = "; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in report.setup.items() if value)
    parts = [_HEAD, _paragraph(setup), _paragraph(_TERMS, "note")]
    parts += [_paragraph(f"Left out: {failure}", "failed") for failure in report.failures]
    if unscored := report.unscored_windows():
        parts.append(_paragraph(f"Windows left out for want of a usable reference: {unscored}", "failed"))
    results = report.results()
    for kind in dict.fromkeys(result.input for result in results):
        tables = list(text_tables(results, kind))
        parts.append(f"<h2>{kind.capitalize()} input</h2>")
        parts += [_table(table) for table in tables if table.main]
        if by_method := report.scored(kind):
            parts += [
                _plot(
                    "Bland-Altman",
                    "Lines: bias and 95% limits of agreement. Each panel has its own scale.",
                    plots.bland_altman(by_method),
                ),
                _plot(
                    "Error against coverage",
                    "Lines: best guesses, taken in order of falling quality. Dots: what each method answered.",
                    plots.coverage_curves(by_method),
                ),
                _plot(
                    "Calibration",
                    "A quality that is a true chance lies on the diagonal. Larger dots hold more windows.",
                    plots.calibration_plot(by_method),
                ),
            ]
        if others := [_table(table) for table in tables if not table.main]:
            parts += ["<details><summary>Every method by group and by clip</summary>", *others, "</details>"]
    return "\n".join([*parts, "</html>\n"])


def _paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>'


def _table(table: TextTable) -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in table.headings)
    body = "\n".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in table.rows)
    return f'<h3>{escape(table.title)}</h3><div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>'


def _plot(title: str, caption: str, png: bytes) -> str:
    image = f'<img alt="{title}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
    return f"<h3>{title}</h3>{_paragraph(caption, 'note')}{image}"
