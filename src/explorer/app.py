"""The ASGI application: the page's files, its socket, and downloads."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from explorer.conversation import Conversation
from explorer.desk import Desk
from explorer.guard import Guard

MOST_PAGES = 16
_TRY_LATER = 1013
# Listed, since a machine's own table of types may call a script plain text, which a browser will not run
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir() if path.suffix in _TYPES}
# Or the browser would find the modules level by level
_PRELOADS = ", ".join(f"<{name}>; rel=modulepreload" for name in _FILES if name.endswith(".js"))


def application(desk: Desk, token: str, *, embedded: bool) -> ASGIApp:
    pages: set[WebSocket] = set()

    async def converse(socket: WebSocket) -> None:
        if len(pages) >= MOST_PAGES:
            await socket.accept()  # a page is told nothing of a refusal before that
            await socket.close(_TRY_LATER, f"{MOST_PAGES} pages are open")
            return
        pages.add(socket)
        try:
            await Conversation(socket, desk).hold()
        finally:
            pages.remove(socket)

    async def download(request: Request) -> Response:
        if not (found := desk.downloads.take(request.path_params["ticket"])):
            return PlainTextResponse("This download has been fetched already.", 404)
        path, name = found
        return FileResponse(
            path, media_type="application/octet-stream", filename=name, background=BackgroundTask(path.unlink)
        )

    routes = [
        WebSocketRoute("/socket", converse),
        Route("/downloads/{ticket}", download),
        Route("/", _file),
        Route("/{name}", _file),
    ]
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=routes)]), token, embedded=embedded)


async def _file(request: Request) -> Response:
    if path := _FILES.get(request.path_params.get("name", "index.html")):
        headers = {"link": _PRELOADS} if path.suffix == ".html" else None
        return Response(path.read_bytes(), headers=headers, media_type=_TYPES[path.suffix])
    return PlainTextResponse("There is no such file.", 404)
