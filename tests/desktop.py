"""A desktop for tests and benchmarks: real SAMP hubs and viewers, found through SAMP_HUB and HOME."""

import itertools
import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import ProxyHandler, build_opener

from astropy.table import Table
from programs import wait_until
from pyvo import samp

samp.conf.use_internet = False

FITS, VOTABLE = "table.load.fits", "table.load.votable"
# Java programs listen on every interface, so they get a network with loopback alone. They end with its first process.
ISOLATED = [
    *["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"],
    *["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "sh"],
]
_PYVO_HUB = """
import signal
from pyvo import samp
samp.conf.use_internet = False
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
hub = samp.SAMPHubServer(addr="127.0.0.1", web_profile=False)
hub.start()
signal.sigwait([signal.SIGTERM])
hub.stop()
"""


def variables(home):
    return {"HOME": str(home), "SAMP_HUB": f"std-lockurl:{(home / '.samp').as_uri()}"}


def lock_file():
    return Path(os.environ["HOME"]) / ".samp"


class Program(AbstractContextManager):
    def __init__(self, *command, **options):
        self.log = Path(os.environ["HOME"]) / f"{os.urandom(4).hex()}.log"
        java = f"-Duser.home={os.environ['HOME']} -Djava.io.tmpdir={os.environ['HOME']} -XX:-UsePerfData"
        java += f" {os.environ.get('JAVA_TOOL_OPTIONS', '')}"
        options["env"] = os.environ | {"JAVA_TOOL_OPTIONS": java} | options.get("env", {})
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)

    def output(self):
        return self.log.read_text()

    def until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output()
        return self

    def says(self, words, times=1):
        return self.until(lambda: self.output().count(words) >= times)

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # with the Java that a script has started
        self.process.wait()


def _hub(*command):
    lock_file().unlink(missing_ok=True)
    return Program(*command).until(lambda: lock_file().exists() and "samp.hub.xmlrpc.url" in lock_file().read_text())


def pyvo_hub():
    return _hub(sys.executable, "-c", _PYVO_HUB)


def jsamp_hub():
    return _hub("jsamp", "hub", "-mode", "no-gui", "-profiles", "std")


def bridge_command(store, *options):
    return Program(sys.executable, "-m", "targets", "--store", str(store), "samp", *options)


@contextmanager
def screen(size="1280x800"):
    """Gives DISPLAY. Its only socket belongs to the isolated network, so no two screens clash."""
    ready, written = os.pipe()
    options = ["-displayfd", str(written), "-nolisten", "tcp", "-nolisten", "unix", "-screen", "0", f"{size}x24"]
    with Program("Xvfb", *options, pass_fds=[written]) as server, open(ready) as numbers:
        os.close(written)
        number = numbers.readline().strip()
        assert number, server.output()
        yield f":{number}"


@contextmanager
def topcat(client, display):
    """Gives its id on the hub."""
    with Program("topcat", "-nohub", "-samp", env={"DISPLAY": display}) as program:
        program.until(lambda: client.samp.get_subscribed_clients("table.get.stil"))
        yield next(iter(client.samp.get_subscribed_clients("table.get.stil")))


class Received(NamedTuple):
    mtype: str
    params: dict
    is_call: bool

    @property
    def path(self):
        return Path(unquote(urlsplit(self.params["url"]).path))

    def table(self):
        return Table.read(self.path, format="fits" if self.mtype == FITS else "votable")


class Viewer(AbstractContextManager):
    """pyvo's ordinary client, which keeps what it is sent."""

    def __init__(self, name="viewer", takes=(FITS, VOTABLE), calls_only=False, failure=None):
        self.received, self._failure, self._tags = queue.Queue(), failure, itertools.count()
        self.samp = samp.SAMPIntegratedClient(name=name, addr="127.0.0.1")
        self.samp.connect()
        for mtype in takes:
            (self.samp.bind_receive_call if calls_only else self.samp.bind_receive_message)(mtype, self._receive)
        self.id = self.samp.get_public_id()

    def _receive(self, key, sender, call_id, mtype, params, extra):
        self.received.put(Received(mtype, params, call_id is not None))
        if call_id:
            failure = {"samp.status": "samp.error", "samp.error": {"samp.errortxt": self._failure}}
            with suppress(Exception):  # the test is over
                self.samp.reply(call_id, failure if self._failure else {"samp.status": "samp.ok", "samp.result": {}})

    def next(self):
        return self.received.get(timeout=60)

    def is_left_alone(self, seconds=0.5):
        with suppress(queue.Empty):
            self.received.put(self.received.get(timeout=seconds))
        return self.received.empty()

    def peer(self, name):
        names = {self.samp.get_metadata(each).get("samp.name"): each for each in self.samp.get_registered_clients()}
        return names.get(name)

    @property
    def bridge(self):
        (found,) = self.samp.get_subscribed_clients("catalog.pull")
        return found

    def start_call(self, to, message):
        """Gives a queue of the responses."""
        tag, responses = f"tag{next(self._tags)}", queue.Queue()
        self.samp.bind_receive_response(tag, lambda key, responder, tag, response: responses.put(response))
        self.samp.call(to, tag, message)
        return responses

    def respond(self, mtype, params, to=None):
        return self.start_call(to or self.bridge, {"samp.mtype": mtype, "samp.params": params}).get(timeout=60)

    def ask(self, mtype, params, to=None):
        response = self.respond(mtype, params, to)
        assert response["samp.status"] == "samp.ok", response
        return response["samp.result"]

    def refusal(self, mtype, params, to=None):
        response = self.respond(mtype, params, to)
        assert response["samp.status"] == "samp.error", response
        return response["samp.error"]["samp.errortxt"]

    def tell(self, mtype, params):
        self.samp.notify(self.bridge, {"samp.mtype": mtype, "samp.params": params})

    def pull(self, attributes, query="", startsc="survey", **rest):
        return self.ask("catalog.pull", {"startsc": startsc, "query": query, "attributes": attributes, **rest})["id"]

    def held_by(self, topcat_id, table_id, format="fits"):
        """TOPCAT's own copy of a table, as a file's bytes; None until it has loaded it."""
        response = self.respond("table.get.stil", {"table-id": table_id, "format": format}, topcat_id)
        if response["samp.status"] != "samp.ok":
            return None
        with build_opener(ProxyHandler({})).open(response["samp.result"]["url"]) as served:
            return served.read()

    def crash(self):
        """It stops listening, and does not tell the hub."""
        self.samp.client.stop()
        self.samp.client.client.server_close()

    def __exit__(self, *_):
        with suppress(Exception):  # its hub was killed
            self.samp.disconnect()


@contextmanager
def running(store, follow=None, **options):
    """A bridge in this process, with a hub of its own if there is none. Gives the lines that it logs."""
    from samp_bridge.bridge import Bridge

    lines, stop = [], threading.Event()
    thread = threading.Thread(target=Bridge(store, follow, log=lines.append, **options).run, args=[stop])
    thread.start()
    try:
        wait_until(lambda: any("joined" in line for line in lines) or not thread.is_alive())
        yield lines
    finally:
        stop.set()
        thread.join()
    assert not [line for line in lines if "Traceback" in line]
