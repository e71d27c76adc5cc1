"""HTTP requests to one TAP service, with its credentials and time-outs. No message shows a secret."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from pyvo.utils.http import create_session
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from targets.errors import TargetsError
from targets.formats import downloads

TRIES = 4
FIRST_PAUSE_SECONDS = 1.0  # it doubles with each try
LONGEST_PAUSE_SECONDS = 120.0  # that a service may ask for
REPLY_SECONDS = 60.0

Result = TypeVar("Result")


class Passing(TargetsError):
    """A failure that may not come again."""

    pause_seconds = 0.0


class TooSlow(Passing):
    pass


class Refused(TargetsError):
    """By an HTTP status."""


def retried(step: Callable[[], Result], stop: threading.Event, but: tuple[type[Passing], ...] = ()) -> Result:
    for done in range(TRIES):
        if stop.is_set():
            raise CancelledError
        try:
            return step()
        except but:
            raise
        except Passing as error:
            problem, pause = str(error), max(error.pause_seconds, FIRST_PAUSE_SECONDS * 2**done)
        if pause > LONGEST_PAUSE_SECONDS:
            raise TargetsError(f"{problem}, and asks for a pause of {pause:.0f} s; try again after that")
        if done < TRIES - 1:
            stop.wait(pause)
    raise Passing(f"{problem}, in {TRIES} tries; check the URL and the network, or try again later")


class Link:
    def __init__(self, url: str, credentials: Any) -> None:
        if credentials is not None and not all(hasattr(credentials, verb) for verb in ("get", "post", "delete")):
            raise TargetsError("`credentials` for a TAP service are a pyvo AuthSession or a requests Session")
        try:
            self._parts = urlsplit(url.strip())
            requests.Request("GET", url).prepare()
        except (requests.RequestException, ValueError):
            raise TargetsError("this is not a valid URL; check it") from None
        self.credentials, self._anonymous = credentials, create_session()  # which still reads ~/.netrc
        if credentials is None and any(login := requests.utils.get_auth_from_url(url)):  # a job's URL will lack it
            self.credentials = create_session()
            self.credentials.auth = login

    def endpoint(self, name: str) -> str:
        base = self._parts.path.rstrip("/").removesuffix("/sync").removesuffix("/async")
        return self._parts._replace(path=f"{base}/{name}", fragment="").geturl()

    def get(self, url: str, seconds: float | None = None) -> requests.Response:
        return self._send("get", url, seconds)

    def post(self, url: str, form: dict[str, Any], seconds: float | None = None) -> requests.Response:
        """A redirection to a result or a job is not followed, but one to the same endpoint elsewhere is."""
        for _ in range(5):
            response = self._send("post", url, seconds, data=form, allow_redirects=False)
            moved = location(response)
            if not moved or response.status_code == 303 or _last_step(moved) != _last_step(url):
                return response
            response.close()
            url = moved
        raise TargetsError("the server redirects without end; check the URL")

    def delete(self, url: str) -> requests.Response:
        return self._send("delete", url, None, allow_redirects=False)

    def close(self) -> None:
        self._anonymous.close()

    def _send(self, verb: str, url: str, seconds: float | None, **options: Any) -> requests.Response:
        is_ours = self.credentials is not None and not self._anonymous.should_strip_auth(self._parts.geturl(), url)
        send = getattr(self.credentials if is_ours else self._anonymous, verb)
        timeout = (downloads.CONNECT_SECONDS, seconds or REPLY_SECONDS)
        response: requests.Response = _guarded(lambda: send(url, stream=True, timeout=timeout, **options))
        if response.status_code in (401, 403, 408, 429, 502, 503, 504):
            response.close()
            raise failure(response)
        return response


def location(response: requests.Response) -> str | None:
    return urljoin(response.url, response.headers["Location"]) if "Location" in response.headers else None


def failure(response: requests.Response) -> TargetsError:
    status = response.status_code
    said = f"the service answered with status {status}"
    if status in (401, 403):
        return Refused(f"{said}; put a user and password in ~/.netrc, or pass `credentials`, and check your rights")
    if status not in (408, 429, 500, 502, 503, 504):
        return Refused(f"{said}; check that the URL is that of a TAP service")
    error = TooSlow(said) if status in (408, 504) else Passing(said)
    try:
        error.pause_seconds = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        error.pause_seconds = 0
    return error


def content(response: requests.Response, most_bytes: int = 1 << 22) -> bytes:
    """Of a short document. A longer one is cut."""

    def read() -> bytes:
        body = bytearray()
        for piece in response.iter_content(1 << 16):
            body += piece
            if len(body) > most_bytes:
                break
        return bytes(body)

    with response:
        if not response.ok:
            raise failure(response)
        return _guarded(read)


def save(response: requests.Response, path: Path, stop: threading.Event) -> None:
    def write() -> None:
        for piece in response.iter_content(1 << 16):
            if stop.is_set():
                raise CancelledError
            file.write(piece)

    with response, path.open("wb") as file:
        _guarded(write)


def _last_step(url: str) -> str:
    return urlsplit(url).path.rstrip("/").rpartition("/")[2]


def _guarded(step: Callable[[], Result]) -> Result:
    """The library's messages quote the URL, so they are neither repeated nor chained."""
    try:
        return step()
    except requests.exceptions.SSLError:
        problem = TargetsError("the server's certificate is not trusted; check the URL, or set REQUESTS_CA_BUNDLE")
    except (requests.exceptions.ChunkedEncodingError, requests.exceptions.ContentDecodingError):
        problem = Passing("the reply was cut short")
    except (requests.Timeout, requests.ConnectionError) as error:
        is_silent = "Read timed out" in str(error)
        problem = TooSlow("the service timed out") if is_silent else Passing("the service cannot be reached")
    except requests.RequestException:
        problem = TargetsError("the server redirects without end, or to no valid URL; check the URL")
    raise problem
