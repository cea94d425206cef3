"""Who may use the server."""

import base64
import hmac

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from rppg_engine.nodes.network.addresses import is_loopback

# The page's script sends it. A browser lets another site's script do so only with our leave, which it never gets.
_SCRIPT_HEADER = "x-requested-with"


def refusal(request: Request, token: str | None) -> Response | None:
    from_script = _SCRIPT_HEADER in request.headers
    if token is None:
        # Another site can point its own name at 127.0.0.1, but it cannot make the browser send ours.
        host = request.headers.get("host", "")
        if not (is_loopback(host) or is_loopback(host.rpartition(":")[0])):
            return PlainTextResponse("open this page as localhost, or set a token", 403)
    elif not hmac.compare_digest(offered := _offered_token(request), token.encode()):
        # A challenge to the script would open the browser's prompt at every poll.
        challenge = {} if from_script else {"WWW-Authenticate": 'Basic realm="rppg-engine", charset="UTF-8"'}
        advice = "give the token as a bearer token, or as the password of any user"
        return PlainTextResponse(f"the token is wrong: {advice}" if offered else advice, 401, challenge)
    if request.method not in ("GET", "HEAD") and not from_script:
        return PlainTextResponse("this needs an X-Requested-With header", 403)
    return None


def _offered_token(request: Request) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
