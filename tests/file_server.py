"""A web server on loopback for the files of a folder, which notes what it sends and can be made to misbehave."""

import contextlib
import html
import re
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote


class FileServer(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.has_ranges = self.has_index = self.has_tags = True
        self.age = 60  # seconds by which files seem older
        self.sent = []  # the path and the number of bytes of each answer with a file
        self.fault = lambda handler: False  # true if it has answered

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def bytes_sent(self):
        """By file, since it was last asked."""
        totals = {}
        for path, size in self.sent:
            totals[path] = totals.get(path, 0) + size
        self.sent.clear()
        return totals


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def do_GET(self):
        server, name = self.server, unquote(self.path.partition("?")[0]).lstrip("/")
        path = server.folder / name
        if server.fault(self):
            return None
        if path.is_dir() and server.has_index:
            if not self.path.partition("?")[0].endswith("/"):
                return self.answer(301, Location=re.sub(r"(?=\?)|$", "/", self.path, count=1))
            links = ["../", "?C=N;O=D", *(quote(each.name) + "/" * each.is_dir() for each in path.iterdir())]
            page = "".join(f'<a href="{html.escape(link)}">x</a>' for link in links)
            return self.answer(200, page.encode(), Content_Type="text/html")
        if not path.is_file():
            return self.answer(404)
        body, status, headers = path.read_bytes(), 200, {}
        if server.has_tags:
            headers["ETag"] = f'"{path.stat().st_mtime_ns}"'
            headers["Last_Modified"] = formatdate(path.stat().st_mtime - server.age, usegmt=True)
        if server.has_ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
            first, last = int(asked[1]), min(int(asked[2]), len(body) - 1)
            if first > last:
                return self.answer(416)
            headers["Content_Range"] = f"bytes {first}-{last}/{len(body)}"
            body, status = body[first : last + 1], 206
        server.sent.append((name, len(body)))
        return self.answer(status, body, **headers)

    def log_message(self, *_):
        pass
