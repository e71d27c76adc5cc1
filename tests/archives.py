"""A real TAP service on loopback, and a proxy that gives it the faults and habits of others."""

import grp
import os
import re
import signal
import subprocess
import tempfile
import threading
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode
from xml.etree.ElementTree import Element, SubElement, tostring

import psycopg
import pyarrow as pa
import requests
from programs import wait_until
from psycopg import sql
from servers import PostgreSQL, free_port, listens, program

_TYPES = {"int16": "smallint", "int32": "integer", "int64": "bigint", "float": "real", "double": "double precision"}
_TYPES |= {"bool": "boolean", "string": "unicode", "large_string": "unicode", "timestamp[us]": "timestamp"}
_SETTINGS = """
[general]
rootDir: {root}
group: {group}
gavoGroup: {group}
[web]
user:
bindAddress: 127.0.0.1
serverPort: {port}
serverURL: http://127.0.0.1:{port}
"""


class DaCHS(AbstractContextManager):
    """GAVO's server, with a PostgreSQL and a root folder of its own. It is in no registry, and calls no other host."""

    def __init__(self):
        self._program, port = program("dachs"), free_port()
        self.url = f"http://127.0.0.1:{port}/tap"
        with ExitStack() as stack:
            self._root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._database = stack.enter_context(PostgreSQL()).new_database()
            settings = self._root / "gavo.rc"
            settings.write_text(_SETTINGS.format(root=self._root, group=grp.getgrgid(os.getgid()).gr_name, port=port))
            variables = {"PATH": os.environ["PATH"], "HOME": str(self._root), "GAVOSETTINGS": str(settings)}
            self._options = {"env": variables | {"LANG": "C.UTF-8", "OPENBLAS_NUM_THREADS": "1"}, "cwd": self._root}
            self._run("init", "--dsn", psycopg.conninfo.make_conninfo(self._database, sslmode="disable"))
            command = [self._program, "serve", "start", "--foreground"]
            server = subprocess.Popen(command, start_new_session=True, **self._options)
            stack.callback(server.wait)
            stack.callback(os.killpg, server.pid, signal.SIGKILL)  # with the processes of its jobs
            wait_until(lambda: server.poll() is not None or listens(port))
            assert server.poll() is None
            self._stack = stack.pop_all()

    def publish(self, schema, **tables):
        """Arrow tables. A field's metadata give its unit, ucd and description; a table's, its `primary` and `nrows`."""
        resource = Element("resource", schema=schema, resdir=".")
        data = Element("data", id="import")
        for name, table in tables.items():
            element = SubElement(resource, "table", id=name, onDisk="True", adql="True", **_texts(table.schema))
            for column in table.schema:
                plain = re.fullmatch("[a-z][a-z0-9_]*", column.name) and column.name not in ("select", "size")
                is_vector = pa.types.is_fixed_size_list(column.type)
                kind = f"real[{column.type.list_size}]" if is_vector else _TYPES[str(column.type)]
                given = {"name": column.name if plain else f"quoted/{column.name}", "type": kind} | _texts(column)
                declared = SubElement(element, "column", given)
                if pa.types.is_integer(column.type):
                    SubElement(declared, "values", nullLiteral="-32123")
            SubElement(SubElement(data, "make", table=name), "rowmaker")
        resource.append(data)
        (self._root / "inputs" / f"{schema}.rd").write_bytes(tostring(resource))
        self._run("import", schema)
        for name, table in tables.items():
            self.fill(schema, name, table)

    def fill(self, schema, name, table):
        with psycopg.connect(self._database) as connection:
            connection.execute(sql.SQL("TRUNCATE {}").format(sql.Identifier(schema, name)))
            with connection.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(sql.Identifier(schema, name))) as copy:
                for row in zip(*table.to_pydict().values(), strict=True):
                    copy.write_row(row)

    def execute(self, statement):
        """In its database."""
        with psycopg.connect(self._database) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def __exit__(self, *_):
        self._stack.close()

    def _run(self, *arguments):
        done = subprocess.run([self._program, *arguments], capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr


def _texts(described):
    return {key.decode(): value.decode() for key, value in (described.metadata or {}).items()}


@dataclass
class Request:
    method: str
    path: str  # after the service's URL
    form: dict
    headers: dict

    @property
    def query(self):
        return self.form.get("QUERY", "")


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def _sent(method, url, form):
    fields = {"data" if method == "POST" else "params": form}
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    return requests.request(method, url, headers=kind, allow_redirects=False, timeout=60, **fields)


_sent_once = cache(_sent)


class Proxy(AbstractContextManager):
    """Notes each request, and answers with `habit(request)`, or hangs up if that is None.

    To save time, the service is asked each question only once, but for those about jobs.
    """

    def __init__(self, service_url):
        self.requests, self.habit, self._service, proxy = [], self.forward, service_url, self
        self._closed = threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                path, _, query = self.path.removeprefix("/tap").partition("?")
                form = dict(parse_qsl(query or self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
                proxy.requests.append(request := Request(self.command, path, form, dict(self.headers)))
                if reply := proxy.habit(request):
                    with suppress(ConnectionError):
                        self.send_response(reply.status)
                        for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
                            if value is not None:
                                self.send_header(name, str(value))
                        self.end_headers()
                        self.wfile.write(reply.body)

            do_GET = do_HEAD = do_POST = do_DELETE = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/tap"
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()

    def forward(self, request):
        send = _sent if request.path.startswith("/async") else _sent_once
        reply = send(request.method, self._service + request.path, urlencode(request.form))
        ours, body = {"Content-Type": reply.headers.get("Content-Type")}, reply.content
        for theirs in (self._service.replace("/tap", "/__system__/tap/run"), self._service):
            body = body.replace(theirs.encode(), self.url.encode())
            if reply.headers.get("Location", "").startswith(theirs):
                ours["Location"] = reply.headers["Location"].replace(theirs, self.url)
        return Reply(body, reply.status_code, ours)

    def stall(self):
        self._closed.wait()

    @property
    def queries(self):
        return [request.query for request in self.requests if request.query]

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
