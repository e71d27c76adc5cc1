import base64
import gc
import gzip
import socket
import tempfile
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from targets import formats
from targets.errors import TargetsError
from targets.formats import downloads

ROWS = b"id,ra,dec\n4611686018427387905,1.5,2.5\n2,3.5,4.5\n"
SECRET = "s3cret"


class Archive(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(f'me:{SECRET}'.encode()).decode()}"
        status, headers, body = {
            "/stars.csv": (200, {}, ROWS),
            "/packed": (200, {}, gzip.compress(ROWS)),
            "/private.csv": (200, {}, b"id,id\n1,2\n") if is_known else (401, {}, b""),
            "/moved": (302, {"Location": "/stars.csv"}, b""),
            "/loop": (302, {"Location": self.path}, b""),
            "/short.csv": (200, {"Content-Length": len(ROWS)}, ROWS[:-10]),
            "/chunked.csv": (200, {"Transfer-Encoding": "chunked"}, b"%x\r\n%s\r\n" % (len(ROWS), ROWS)),
            "/stalled.csv": (200, {"Content-Length": len(ROWS)}, ROWS[:10]),
            "/login": (200, {}, b"<html><body>Log in</body></html>"),
        }.get(path, (404, {}, b""))
        self.send_response(status)
        for name, value in (headers or {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        if path == "/stalled.csv":
            self.rfile.read(1)  # until the client hangs up

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Archive) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.parametrize("name", ["stars.csv", "packed?format=csv", "moved"])
def test_a_url_gives_the_catalog_of_its_file(store, host, text_file, scratch, name):
    assert store.ingest(f"http://{host}/{name}").id == store.ingest(text_file(ROWS)).id
    gc.collect()
    assert list(scratch.iterdir()) == []


def test_urls_and_paths_mix(load, host, text_file):
    assert load([f"http://{host}/stars.csv", text_file(ROWS)])["id"].to_pylist() == [2**62 + 1, 2] * 2


def test_credentials_are_sent_but_never_shown_or_saved(store, host, tmp_path):
    with pytest.warns(match=rf"^http://{host}/private\.csv: column 2 repeats"):
        assert store.ingest(f"http://me:{SECRET}@{host}/private.csv?token={SECRET}", name="mine").count() == 1
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "status 404"),
        ("private.csv", "status 401; give a user"),
        ("short.csv", "truncated"),
        ("chunked.csv", "truncated"),
        ("stalled.csv", "timed out"),
        ("loop", "redirects without end"),
        ("login", "a web page"),
    ],
)
def test_a_failed_download_is_an_error_that_keeps_secrets(host, scratch, monkeypatch, name, message):
    if name == "stalled.csv":
        monkeypatch.setattr(downloads, "SILENT_SECONDS", 0.1)
    with pytest.raises(TargetsError, match=f"^http://{host}/{name}: .*{message}") as caught:
        formats.read(f"http://you:{SECRET}@{host}/{name}?token={SECRET}")
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert list(scratch.iterdir()) == []


def test_mistaken_urls_keep_secrets_too():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        mistakes = [f"http://127.0.0.1:{SECRET}{mark}{SECRET}@{host}/a" for mark in "/?#"]
        for source in [*mistakes, f"http://{host}/a?key={SECRET}", Path(f"http://me:{SECRET}@{host}/a")]:
            with pytest.raises(TargetsError, match=r"not a valid URL|cannot be reached|not as a Path") as caught:
                formats.read(source)
            assert SECRET not in "".join(traceback.format_exception(caught.value))
