"""`rppg-engine doctor`"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from rppg_engine.tools.commands.options import SetOption, parse_settings

if TYPE_CHECKING:
    from rppg_engine.tools.inspect.doctor import Finding


def doctor(
    source: Annotated[str | None, typer.Argument(help="A camera or video, with a person keeping still in it.")] = None,
    seconds: Annotated[
        float | None,
        typer.Option(min=1, max=600, help="How much of it to watch. Default: 30 s, or 60 s if it reads badly."),
    ] = None,
    settings: SetOption = None,
) -> None:
    """Check the install, and whether a source's frame rate, bit rate, light and face size can carry a pulse."""
    from rppg_engine.engine import RunError, UsageError
    from rppg_engine.engine.logs import configure_logging
    from rppg_engine.tools.inputs import expand_inputs
    from rppg_engine.tools.inspect.doctor.grading import grade_survey
    from rppg_engine.tools.inspect.doctor.install import check_install
    from rppg_engine.tools.inspect.doctor.survey import survey_source

    configure_logging()
    failed = _show(check_install())
    if source is not None and not failed:
        first, *others = expand_inputs([source])
        if others:
            raise UsageError(f"{source} matches {1 + len(others)} files, and doctor looks at one; name it")
        failed = _show(grade_survey(survey_source(first, seconds, parse_settings(settings))))
    if failed:
        raise RunError(f"failed: {', '.join(failed)}")


def _show(findings: Iterable["Finding"]) -> list[str]:
    """Print the findings as they come, and give the topics that failed."""
    failed = []
    for topic, grade, figure, remedy in findings:
        typer.echo(f"{grade:5} {topic:12} {figure}" + (f"\n{'':19}{remedy}" if remedy and grade != "ok" else ""))
        failed += [topic] * (grade == "FAIL")
    return failed
