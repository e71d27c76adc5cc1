"""The explorer's server, on a thread of its own and on the loopback interface alone."""

import json
import socket
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any, Self
from urllib.parse import urlencode

import uvicorn

from explorer import messages, tokens
from explorer.app import application
from explorer.catalogs import Catalogs
from explorer.desk import Desk
from targets import TargetsError

USUAL_PORTS = range(8642, 8662)


class Server:
    def __init__(self, catalogs: Catalogs, port: int | None = None, *, embedded: bool = False) -> None:
        """An embedded one may be shown within another page, and its token ends with it."""
        self.desk, self._held = Desk(catalogs), ExitStack()
        self._held.callback(self.desk.downloads.close)
        try:
            listener = self._held.enter_context(_listen(port, embedded))
        except TargetsError:
            self._held.close()
            raise
        self.port: int = listener.getsockname()[1]
        lasting = tokens.lasting_token(catalogs.store.folder, self.port)
        self._token = tokens.new_token() if embedded else self._held.enter_context(lasting)
        config = uvicorn.Config(
            application(self.desk, self._token, embedded=embedded),
            loop="asyncio",
            ws="websockets-sansio",
            ws_max_size=messages.MOST_BYTES,
            ws_per_message_deflate=False,
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=256,
            timeout_graceful_shutdown=1,
        )
        self._uvicorn = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._uvicorn.run, args=[[listener]], name="explorer-server", daemon=True
        )
        self._thread.start()

    def url(self, state: Mapping[str, Any] | None = None) -> str:
        """`state` is what the page opens with."""
        fields = {
            name: each if isinstance(each, str) else json.dumps(each) for name, each in (state or {}).items() if each
        }
        return f"http://127.0.0.1:{self.port}/{self._token}/" + (f"#{urlencode(fields)}" if fields else "")

    def close(self) -> None:
        self._uvicorn.should_exit = True
        self._thread.join()
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _listen(port: int | None, embedded: bool) -> socket.socket:
    for usual in USUAL_PORTS if port is None and not embedded else ():
        with suppress(OSError):
            return _listener(usual)
    try:
        return _listener(port or 0)
    except (OSError, OverflowError, TypeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TargetsError(f"cannot listen on port {port!r}: {cause}; give another, or none") from None


def _listener(port: int) -> socket.socket:
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small frame may wait 40 ms for company
    return listener
