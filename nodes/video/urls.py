"""The address of a stream, and keeping its password out of sight."""

import re
from urllib.parse import quote, unquote_to_bytes

from rppg_engine.engine.errors import mask_secret_parameters

# The last "@" ends the credentials, because passwords hold "@", "#" and "/" unescaped.
_URL = re.compile(r"(?P<scheme>\w+)://(?:(?P<credentials>.*)@)?(?P<rest>.*)", re.DOTALL)


def is_url(address: str) -> bool:
    return bool(_URL.fullmatch(address))


def scheme_of(address: str) -> str:
    """In lower case. Empty for what is no URL."""
    return parts["scheme"].lower() if (parts := _URL.fullmatch(address)) else ""


def public_name(url: str) -> str:
    """A URL without its credentials."""
    parts = _URL.fullmatch(url)
    return f"{parts['scheme']}://" + mask_secret_parameters(parts["rest"]) if parts else url


def spellings(url: str) -> list[str]:
    """The URL with its credentials escaped for FFmpeg: once, or twice where `%41` may or may not stand for `A`."""
    parts = _URL.fullmatch(url)
    assert parts is not None
    scheme, credentials, rest = parts["scheme"].lower(), parts["credentials"], parts["rest"]
    if credentials is None:
        return [f"{scheme}://{rest}"]
    escaped = dict.fromkeys([quote(unquote_to_bytes(credentials), safe=":"), quote(credentials, safe=":")])
    return [f"{scheme}://{spelling}@{rest}" for spelling in escaped]
