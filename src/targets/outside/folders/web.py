"""Files on a web server, read in ranges. A URL's user, password and query may be secrets, and are never shown."""

import contextlib
import html
import io
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urljoin, urlsplit

import pyarrow as pa
import requests

from targets.errors import TargetsError
from targets.formats.downloads import CONNECT_SECONDS, failure, refusal, shown
from targets.formats.scratch import ScratchFile
from targets.outside.folders.places import COARSEST_TICK, Place, Stamp, Stop, changed, check
from targets.threads import in_background, ordered_map

Result = TypeVar("Result")

SILENT_SECONDS = 60.0
PAUSES = (0.5, 2.0, 6.0)  # before each further try
CONNECTIONS = 8
_LONGEST_PAUSE = 30.0
_GAP_BYTES = 1 << 15  # Ranges this close come in one request.
_COPIES_BYTES = 4 << 30  # of whole files, from a server that knows no ranges
_ABSENT = (403, 404, 410)  # Object stores answer 403 for what they lack.
_PASSING = (408, 429, 500, 502, 503, 504)
_TRANSIENT = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)


class Web(Place):
    def __init__(self, url: str, session: Any = None) -> None:
        base, mark, query = url.strip().partition("#")[0].partition("?")
        self._base, self._query = base, mark + query
        self._own = requests.Session()
        self._session = session or self._own
        self._turns = threading.Semaphore(CONNECTIONS)
        self._lock = threading.Lock()
        self._copies: OrderedDict[str, tuple[Stamp, ScratchFile]] = OrderedDict()
        self._copying: dict[str, threading.Lock] = {}
        self._has_ranges = True

    def label(self, name: str) -> str:
        return shown(self._url(name))

    def _url(self, name: str) -> str:
        return (f"{self._base.rstrip('/')}/{quote(name, '/=')}" if name else self._base) + self._query

    def stamp(self, name: str, stop: Stop) -> Stamp | None:
        def read(response: requests.Response) -> Stamp | None:
            if response.status_code in _ABSENT:
                return None
            if response.status_code == 416:
                return Stamp(0, None, False) if name else None
            is_ranged = response.status_code == 206
            start = response.content if is_ranged else next(response.iter_content(4), b"")
            if not start.startswith(b"PAR1") and (not name or _is_page(response)):
                return None
            self._has_ranges = is_ranged and _stamp(response).size >= 0
            return _stamp(response)

        # Not HEAD, which a signed URL does not allow
        return self._get(self._url(name), read, stop, (0, 4), also=(*_ABSENT, 416))

    def content(self, name: str, stop: Stop) -> bytes | None:
        def read(response: requests.Response) -> bytes | None:
            is_absent = response.status_code != 200 or _is_page(response)
            return None if is_absent else b"".join(_pieces(response, stop))

        return self._get(self._url(name), read, stop, also=(400, *_ABSENT))

    def children(self, name: str, stop: Stop) -> list[str] | None:
        """From the links of the server's index page."""

        def read(response: requests.Response) -> list[str] | None:
            if response.status_code != 200 or not _is_page(response):
                return None
            own = unquote(urlsplit(response.url).path).rstrip("/") + "/"
            links = re.findall(r"""(?i)<a\s[^>]*?href\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", response.text)
            paths = []
            for link in links:
                with contextlib.suppress(ValueError):
                    paths.append(unquote(urlsplit(urljoin(response.url, html.unescape("".join(link)))).path))
            below = {path[len(own) :] for path in paths if path.startswith(own)}
            return [each for each in below if re.fullmatch("[^/]+/?", each)]

        url = self._url(name) if name else f"{self._base.rstrip('/')}/{self._query}"
        return self._get(url, read, stop, also=(400, 404, 405, 410))

    @contextlib.contextmanager
    def opened(self, name: str, stamp: Stamp, stop: Stop) -> Iterator[Any]:
        if self._has_ranges:
            yield RangedFile(stamp.size, lambda span: self._range(name, stamp, span, stop))
            return
        copy = self._copy(name, stamp, stop)
        with pa.OSFile(str(copy.path)) as file:
            yield file

    def _range(self, name: str, stamp: Stamp, span: tuple[int, int], stop: Stop) -> bytes:
        def read(response: requests.Response) -> bytes:
            if response.status_code not in (200, 206) or _stamp(response) != stamp:
                raise changed()
            sent = re.search(r"(\d+)-", response.headers.get("Content-Range", ""))
            first = int(sent[1]) if sent and response.status_code == 206 else 0
            data = b"".join(_pieces(response, stop))[span[0] - first : span[1] - first]
            if first > span[0] or not data:
                raise TargetsError("the server sent other bytes than were asked for; download the files instead")
            return data

        data = self._get(self._url(name), read, stop, span, also=(404, 410, 416))
        rest = span[0] + len(data), span[1]  # A server may send less than was asked for.
        return data + self._range(name, stamp, rest, stop) if rest[0] < rest[1] else data

    def _copy(self, name: str, stamp: Stamp, stop: Stop) -> ScratchFile:
        def read(response: requests.Response) -> ScratchFile:
            if stamp.size >= 0 and _stamp(response) != stamp:
                raise changed()
            copy = ScratchFile("copy", name)
            with copy.filling() as path, path.open("wb") as file:
                file.writelines(_pieces(response, stop))
            return copy

        with self._copying.setdefault(name, threading.Lock()):
            kept = self._copies.get(name)
            if not (kept and kept[0].vouches_for(stamp)):
                kept = stamp, self._get(self._url(name), read, stop)
            with self._lock:
                self._copies[name] = kept
                self._copies.move_to_end(name)
                while sum(copy.path.stat().st_size for _, copy in list(self._copies.values())[:-1]) > _COPIES_BYTES:
                    self._copies.popitem(last=False)
        return kept[1]

    def _get(
        self,
        url: str,
        read: Callable[[requests.Response], Result],
        stop: Stop,
        span: tuple[int, int] | None = None,
        also: tuple[int, ...] = (),
    ) -> Result:
        """What `read` makes of the answer, which has a status of success or one of `also`."""
        # Ranges count the bytes as sent, and no proxy may answer from memory.
        headers = {"Accept-Encoding": "identity", "Cache-Control": "no-cache"}
        if span:
            headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"

        def attempts() -> Result:
            for pause in (*PAUSES, None):
                try:
                    with self._turns:
                        check(stop)
                        timeout = CONNECT_SECONDS, SILENT_SECONDS
                        with self._session.get(url, headers=headers, stream=True, timeout=timeout) as response:
                            if response.status_code in (200, 206, *also):
                                return read(response)
                    problem, may_pass = refusal(response.status_code, b""), response.status_code in _PASSING
                    if pause is not None and (asked := response.headers.get("Retry-After", "")).isdecimal():
                        pause = min(max(pause, int(asked)), _LONGEST_PAUSE)
                except (requests.RequestException, ValueError) as error:
                    problem = failure(error)
                    may_pass = isinstance(error, _TRANSIENT) and not isinstance(error, requests.exceptions.SSLError)
                if pause is None or not may_pass:
                    break
                wait([stop], pause)
            raise TargetsError(problem)

        return _unless_stopped(attempts, stop)

    def close(self) -> None:
        self._own.close()
        with self._lock:
            self._copies.clear()


def _unless_stopped(step: Callable[[], Result], stop: Stop) -> Result:
    """On a thread of its own, since nothing interrupts the wait for a silent server."""
    outcome: Future[Any] = in_background("targets-web", step)
    wait([outcome, stop], return_when=FIRST_COMPLETED)
    check(stop)
    result: Result = outcome.result()
    return result


def _pieces(response: requests.Response, stop: Stop) -> Iterator[bytes]:
    for piece in response.iter_content(1 << 18):
        check(stop)
        yield piece


def _is_page(response: requests.Response) -> bool:
    return "html" in response.headers.get("Content-Type", "")


def _stamp(response: requests.Response) -> Stamp:
    headers = response.headers
    size = headers.get("Content-Range" if response.status_code == 206 else "Content-Length", "").rpartition("/")[2]
    tag, modified = headers.get("ETag"), headers.get("Last-Modified")
    is_settled = tag is not None
    with contextlib.suppress(KeyError, TypeError, ValueError):  # Many servers make their tags from the date.
        age = parsedate_to_datetime(headers["Date"]) - parsedate_to_datetime(headers["Last-Modified"])
        is_settled = age.total_seconds() > COARSEST_TICK
    # Mirrors behind one name may share a tag and differ in date.
    return Stamp(int(size) if size.isdecimal() else -1, tag or modified, is_settled)


class RangedFile(io.RawIOBase):
    """Fetches what is read, unless that was expected and has been fetched."""

    def __init__(self, size: int, fetch: Callable[[tuple[int, int]], bytes]) -> None:
        self._size, self._fetch, self._position = size, fetch, 0
        self._held: list[tuple[int, bytes]] = []

    def expect(self, spans: list[tuple[int, int]]) -> None:
        joined: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            if joined and start <= joined[-1][1] + _GAP_BYTES:
                start = joined.pop()[0]
            joined.append((start, min(end, self._size)))
        fetched = ordered_map(self._fetch, joined, threads=CONNECTIONS)
        self._held = [(start, data) for (start, _), data in zip(joined, fetched, strict=True)]

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        self._position = end = self._size if size is None or size < 0 else min(start + size, self._size)
        for first, data in self._held:
            if first <= start and end <= first + len(data):
                return data[start - first : end - first]
        return self._fetch((start, end)) if start < end else b""

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
