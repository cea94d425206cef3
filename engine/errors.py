"""Errors whose message is meant for the user, with the exit status that each stands for."""

import re
import traceback
from pathlib import Path

# Greedy up to the last "@" of the word, because passwords hold "@", "#" and "/" unescaped.
# One slash is enough: a typo, or a trip through `Path`, leaves only one.
_CREDENTIALS = re.compile(r"(\w:/+)\S*@")
_SECRET_PARAMETER = re.compile(r"(pass(?:word|wd)?|pwd|token|secret|key|auth|jwt)=[^&]*", re.IGNORECASE)
_URL = re.compile(r"\w:/\S*")


class RunError(Exception):
    """The run failed for a cause that the message names. Shown without a traceback."""

    exit_status = 1


class UsageError(RunError):
    """The graph or the arguments are wrong."""

    exit_status = 2


class OutputClosedError(RunError):
    """Whoever read the output has gone, as after `| head`. The run stops quietly."""

    exit_status = 0


def mask_secret_parameters(url: str) -> str:
    """Some cameras take the password in the path or the query."""
    return _SECRET_PARAMETER.sub(r"\1=***", url)


def without_credentials(text: str) -> str:
    """Drop `user:password@` from every URL in `text`, and mask its secret parameters."""
    return _URL.sub(lambda url: mask_secret_parameters(url[0]), _CREDENTIALS.sub(r"\1", text))


def user_traceback(error: BaseException) -> str:
    """The traceback of `error` from the first frame that is not the engine's own."""
    frames = error.__traceback__
    while frames and Path(frames.tb_frame.f_code.co_filename).is_relative_to(Path(__file__).parent):
        frames = frames.tb_next
    return without_credentials("".join(traceback.format_exception(type(error), error, frames)).rstrip())
