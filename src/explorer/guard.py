"""Who is let in: those who reach the server by a loopback name, from its own page, with its token."""

import hmac
import re

from starlette.datastructures import Headers, QueryParams
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?")  # any port, since a tunnel may change it
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self' ws://{host}; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {"referrer-policy": "no-referrer", "x-content-type-options": "nosniff", "cache-control": "no-cache"}


class Guard:
    """The token is the first part of every path. Unlike a cookie, it then reaches no other port of this machine."""

    def __init__(self, app: ASGIApp, token: str, *, embedded: bool) -> None:
        self._app, self._token = app, token.encode()
        self._policy = _POLICY + "; frame-ancestors 'none'" * (not embedded)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, given = headers.get("host", ""), scope["path"].removeprefix("/").partition("/")[0]
        own = {**_HEADERS, "content-security-policy": self._policy.format(host=host)}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *Headers(own).raw]
            await send(message)

        if not _LOOPBACK.fullmatch(host) or headers.get("origin", f"http://{host}") != f"http://{host}":
            await _refuse("The explorer answers only its own page, at 127.0.0.1 or localhost.", scope, receive, send)
        elif scope["type"] == "http" and scope["path"] == "/proof":
            await PlainTextResponse(self._proof(scope))(scope, receive, send_with_headers)
        elif hmac.compare_digest(given.encode(errors="replace"), self._token):
            await self._app(scope, receive, send_with_headers)
        else:
            await _refuse("Open the whole address that `targets explore` printed.", scope, receive, send)

    def _proof(self, scope: Scope) -> str:
        """A page that has lost its server shows the token again only to one that knows it."""
        return hmac.new(self._token, QueryParams(scope["query_string"]).get("of", "").encode(), "sha256").hexdigest()


async def _refuse(reason: str, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
    else:
        await PlainTextResponse(reason, 403)(scope, receive, send)
