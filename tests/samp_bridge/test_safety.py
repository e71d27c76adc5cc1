"""Bad messages, the limits on what is read, and the bridge's life as a command."""

import gzip
import os
import random
import socket
import threading
import time
import xmlrpc.client
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import desktop
import psutil
import pytest
from desktop import FITS, VOTABLE, Viewer
from programs import wait_until
from pyvo import samp

from samp_bridge import files, limits
from samp_bridge.fetching import fetched
from samp_bridge.following import Follow
from samp_bridge.hub import Hub
from targets import TargetsError

GOOD_PULL = {"startsc": "survey", "query": "id < 5", "attributes": ["id"]}
ABOUT = {"class": "SourceCollection", "id": "survey"}
# With the words that the refusal must hold, or None for a good one
MESSAGES = [
    ("catalog.pull", GOOD_PULL, None),
    ("catalog.derive", GOOD_PULL | {"attributes": ["gal_l"]}, None),
    ("target.object.info", ABOUT, None),
    ("target.object.highlight", ABOUT, None),
    ("target.object.change", ABOUT | {"property": "query", "value": "mag < 14"}, None),
    ("target.object.action", ABOUT | {"action": "process"}, None),
    ("coord.pointAt.sky", {"ra": "1.5e1", "dec": "-3"}, None),
    ("samp.app.ping", {}, None),
    ("catalog.pull", None, "samp.params"),
    ("catalog.pull", ["survey"], "samp.params"),
    ("catalog.pull", {}, "'startsc'"),
    ("catalog.pull", GOOD_PULL | {"startsc": "survy"}, "did you mean 'survey'"),
    ("catalog.pull", GOOD_PULL | {"startsc": 7}, "is text"),
    ("catalog.pull", GOOD_PULL | {"attributes": [["id"]]}, "list of texts"),
    ("catalog.pull", GOOD_PULL | {"attributes": ["m\N{LATIN SMALL LETTER A WITH GRAVE}g"]}, r"m\xe0g"),
    ("catalog.pull", GOOD_PULL | {"query": "__import__('os').getpid() > 0"}, ""),
    ("catalog.pull", GOOD_PULL | {"parameters": "q=1"}, "a map"),
    ("catalog.pull", GOOD_PULL | {"parameters": {"q": {"a": "b"}}}, "list of numbers"),
    ("catalog.pull", GOOD_PULL | {"parameters": {"model": __file__}}, "names a file"),
    ("catalog.pull", GOOD_PULL | {"limit": "-1"}, "whole number"),
    ("target.object.info", ABOUT | {"class": "Frame"}, "SourceCollection"),
    ("target.object.action", ABOUT | {"action": "delete"}, "process, send, refresh"),
    ("coord.pointAt.sky", {"ra": "nan", "dec": "0"}, "a number"),
    ("coord.pointAt.sky", {"ra": "0", "dec": "91"}, "between -90 and 90"),
    ("table.select.rowList", {"table-id": "x", "row-list": ["one"]}, "row numbers"),
    ("table.highlight.row", {"table-id": "targets:0123456789", "row": "0"}, "not from this store"),
    ("coverage.load.moc.fits", {"url": "data:,x"}, "only file: and http:"),
    (VOTABLE, {}, "'url'"),
]


@pytest.mark.filterwarnings("ignore::pyvo.samp.errors.SAMPWarning")  # the hub's, on tables for clients that have left
def test_two_hundred_mixed_messages_from_four_clients_are_each_answered_once(home, store, cat):
    def converse(seed):
        chosen = random.Random(seed).sample(MESSAGES * 2, 50)
        calls = [
            clients[seed].start_call(
                bridge, {"samp.mtype": mtype} | ({} if params is None else {"samp.params": params})
            )
            for mtype, params, _ in chosen
        ]
        return [(message, call, call.get(timeout=60)) for message, call in zip(chosen, calls, strict=True)]

    with desktop.running(store, Follow("survey", 1)), ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        viewer, *clients = (stack.enter_context(Viewer()) for _ in range(5))
        bridge = viewer.bridge
        answered = [each for part in pool.map(converse, range(4)) for each in part]
        viewer.pull(["id"], "id = 3")
        assert list(viewer.next().table()["id"]) == [3]
    assert len(answered) == 200 and all(call.empty() for _, call, _ in answered)
    for (_, _, words), _, response in answered:
        assert response["samp.status"] == ("samp.ok" if words is None else "samp.error"), response
        assert words is None or words in response["samp.error"]["samp.errortxt"]


def test_nothing_probes_the_internet(home, store, cat, monkeypatch):
    probes = []
    monkeypatch.setattr("pyvo.samp.utils.urlopen", lambda *arguments, **_: probes.append(arguments))
    with samp.conf.set_temp("use_internet", True), desktop.running(store):  # pyvo's default
        with samp.conf.set_temp("use_internet", False):
            viewer = Viewer()
        with viewer:
            cat.pull(limit=1).send()
            assert viewer.next().mtype == FITS
    assert probes == []


def test_the_command_starts_a_hub_on_loopback_and_leaves_nothing_behind(home, store, cat):
    options = ["--follow", "survey", "-a", "id,mag", "--radius-deg", "4", "--where", "mag < 18"]
    with desktop.bridge_command(store.folder, *options) as command:
        command.says("joined")
        listening = [each.laddr for each in psutil.Process(command.process.pid).net_connections() if not each.raddr]
        assert [address.ip for address in listening] == ["127.0.0.1"] * 3
        assert desktop.lock_file().stat().st_mode & 0o077 == 0
        with Viewer() as viewer:
            assert viewer.samp.get_subscribed_clients("client.env.get") == {}
            for address in listening:  # without the key that only the hub has
                forged = {"samp.mtype": "catalog.pull", "samp.params": GOOD_PULL}
                with xmlrpc.client.ServerProxy(f"http://127.0.0.1:{address.port}") as server:  # noqa: SIM117
                    with suppress(xmlrpc.client.Fault):
                        server.samp.client.receiveNotification("guess", viewer.id, forged)
                with socket.create_connection(address, timeout=30) as cut_short:  # as by a sender that dies
                    cut_short.sendall(b"POST / HTTP/1.0\r\nContent-Length: 100\r\n\r\n<methodCall>")
                    cut_short.shutdown(socket.SHUT_WR)
                    assert cut_short.recv(4) == b"HTTP"
            assert viewer.is_left_alone()
            viewer.tell("coord.pointAt.sky", {"ra": "20", "dec": "20"})
            table = viewer.next().table()
            assert table.colnames == ["ra", "dec", "id", "mag"] and 0 < max(table["mag"]) < 18
        assert command.stop() == 0
    assert not desktop.lock_file().exists() and list(files.private_folder().iterdir()) == []


def test_it_joins_again_when_the_hub_restarts_and_takes_over_when_none_does(home, store, cat, monkeypatch):
    monkeypatch.setattr("samp_bridge.bridge.RESTART_SECONDS", 600)

    def is_served(times):
        wait_until(lambda: sum("joined" in line for line in lines) == times)
        with Viewer() as viewer:
            viewer.pull(["id"], f"id = {times}")
            return list(viewer.next().table()["id"]) == [times]

    with desktop.pyvo_hub() as first, desktop.running(store) as lines:
        assert is_served(1)
        first.stop()
        with desktop.pyvo_hub():
            assert is_served(2) and "started a SAMP hub" not in lines
            monkeypatch.setattr("samp_bridge.bridge.RESTART_SECONDS", 0)
        assert is_served(3) and "started a SAMP hub" in lines  # in place of one that was killed


def test_our_hub_forgets_a_viewer_that_crashed(home, store, cat):
    with desktop.running(store), Viewer("crashed") as crashed, Viewer() as viewer:
        crashed.crash()
        with pytest.raises(TargetsError, match="crashed could not load it: it is no longer running"):
            cat.pull(limit=1).send("crashed")
        wait_until(lambda: crashed.id not in viewer.samp.get_registered_clients())
        assert cat.pull(limit=1).send() == ["viewer"]


def test_our_hub_gives_way_to_one_that_came_first(hub, viewer):
    ours = Hub()
    with pytest.warns(samp.SAMPWarning, match="already running"):
        assert not ours.start()
    assert not ours.is_running and viewer.samp.get_registered_clients()


def test_old_files_are_swept_and_a_folder_that_others_can_enter_is_refused(home):
    old, new = (files.Files().new_path(".fits") for _ in range(2))
    old.touch(), new.touch()
    os.utime(old, (0, time.time() - 601))
    files.Files()
    assert list(files.private_folder().iterdir()) == [new]
    new.parent.chmod(0o755)
    with pytest.raises(TargetsError, match="only you"):
        files.Files()


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        with suppress(OSError):
            self.send_response({"/moved": 302}.get(self.path, 200))
            self.send_header("Location", "/good?x=1")
            if self.path == "/short":
                self.send_header("Content-Length", "500")
            self.end_headers()
            self.wfile.write(b"SIMPLE  = T")
            while self.path in ("/endless", "/trickle"):
                self.wfile.write(b" " * (4096 if self.path == "/endless" else 1))
                time.sleep(0.05)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as pages:
        threading.Thread(target=pages.serve_forever, args=[0.01]).start()
        yield f"http://localhost:{pages.server_port}"
        pages.shutdown()


def read(url, format="fits"):
    with fetched(url, files.Files(), format) as path:
        return path.read_bytes()


def test_urls_are_limited_in_scheme_size_and_time(home, server, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2000)
    assert read(f"{server}/good?x=1") == b"SIMPLE  = T"
    os.mkfifo(home / "pipe")
    (home / "large").write_bytes(bytes(2001))
    (home / "packed").write_bytes(gzip.compress(b"SIMPLE  = T"))
    for url, words in [
        (server.replace("http", "ftp"), "only file: and http:"),
        (server.replace("localhost", "127.0.0.2"), "of this machine"),
        (f"{server}/moved", "302"),
        (f"{server}/short", "ended early|IncompleteRead"),
        (f"{server}/endless", "larger than 2,000 bytes"),
        ((home / "large").as_uri(), "larger than 2,000 bytes"),
        ((home / "pipe").as_uri(), "not an ordinary file"),
        ((home / "absent").as_uri(), "No such file"),
        ((home / "packed").as_uri(), "not an uncompressed FITS"),
    ]:
        with pytest.raises(TargetsError, match=words):
            read(url)
    monkeypatch.setattr(limits, "READ_SECONDS", 0.3)
    with pytest.raises(TargetsError, match=r"took over 0\.3 s"):
        read(f"{server}/trickle")
    assert list(files.private_folder().iterdir()) == []


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ('<VOTABLE><TABLE><DATA><BINARY><STREAM href="rows.bin"/></BINARY></DATA></TABLE></VOTABLE>', "another URL"),
        ('<!DOCTYPE VOTABLE [<!ENTITY a "b">]><VOTABLE/>', "entities"),
        ('<VOTABLE><TABLE nrows="99999999999"/></VOTABLE>', "claims"),
        ("ra,dec", "not an uncompressed VOTable"),
    ],
)
def test_a_votable_cannot_get_round_the_limits(home, document, words):
    (home / "table.vot").write_text(document)
    with pytest.raises(TargetsError, match=words):
        read((home / "table.vot").as_uri(), "votable")
