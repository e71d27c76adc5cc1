import itertools
import json
from contextlib import ExitStack

import browsing
import numpy as np
import pytest
from websockets.sync.client import connect

from explorer.catalogs import Catalogs
from explorer.server import Server


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright's event loop would be in the way of later tests' own."""
    if not browsing.CHROMIUM:
        pytest.skip("needs the program chromium")
    with browsing.chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport={"width": 1280, "height": 760}) as context:
        yield (opened := browsing.Tab(context.new_page()))
        assert opened.problems == []


@pytest.fixture
def server(store):
    with Server(Catalogs(store), port=0) as running:
        yield running


class Client:
    """Speaks as the page does."""

    def __init__(self, socket):
        self.socket, self._ids = socket, itertools.count(1)

    def send(self, type, lane="test", urgent=False, **ask):
        request = {"lane": lane, "id": next(self._ids), "urgent": urgent, "ask": {"type": type, **ask}}
        self.socket.send(json.dumps([request]))
        return request["id"]

    def receive(self):
        data = self.socket.recv(60)
        end = 8 + int.from_bytes(data[:8], "little")
        header = json.loads(data[8:end])
        for name, width, size in header["arrays"]:
            header["fields"][name] = np.frombuffer(data, f"<f{width}", size, end := end + -end % 8)
            end += width * size
        return header["fields"]

    def ask(self, type, **ask):
        """The last answer."""
        id = self.send(type, **ask)
        while (answer := self.receive())["id"] != id or answer.get("exact") is False:
            pass
        return answer


@pytest.fixture
def connected():
    with ExitStack() as stack:
        yield lambda url, **options: Client(
            stack.enter_context(
                connect(url.partition("#")[0].replace("http", "ws", 1) + "socket", proxy=None, max_size=None, **options)
            )
        )


@pytest.fixture
def client(server, connected):
    return connected(server.url())
