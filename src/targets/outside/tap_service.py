"""Running one ADQL query at a TAP service: at once, or as a job that is always deleted."""

import io
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, urlsplit

import pyarrow as pa
import requests
from pyvo.dal import TAPQuery
from pyvo.io import uws, vosi

from targets.errors import TargetsError
from targets.formats.normalising import normalised
from targets.formats.scratch import ScratchFile
from targets.formats.votable_reader import read_votable
from targets.outside.tap_requests import Link, Passing, Refused, TooSlow, content, failure, location, retried, save

MOST_QUERIES = 3  # at once, from one process to one host
SYNC_SECONDS = 30.0  # of silence, after which a query is asked again as a job
JOB_SECONDS = 2 * 3600.0
_LONGEST_POLL_SECONDS = 5.0
_TIDYING_SECONDS = 10.0  # that a cancelled request waits for its job to be deleted
_TIMED_OUT = re.compile(r"(?i)time[ds]?[ -]?out|time limit|too long to|took too long")
_turns: dict[str, threading.Semaphore] = {}
_parsing = threading.Lock()


@dataclass(frozen=True)
class Reply:
    table: pa.Table
    may_be_cut: bool
    ragged: frozenset[str]  # the columns of arrays that have no fixed length


@dataclass(frozen=True)
class _Abilities:
    hard_limit: int | None = None  # in rows
    limits: frozenset[int] = frozenset()
    limits_bytes: bool = False
    format: str | None = None


@dataclass
class _Errand:
    stop: threading.Event = field(default_factory=threading.Event)
    has_job: bool = False


class Service:
    def __init__(self, url: str, credentials: Any, most_rows: int) -> None:
        self._link, self._most_rows = Link(url, credentials), most_rows
        self._turn = _turns.setdefault(urlsplit(url).netloc.rpartition("@")[2], threading.Semaphore(MOST_QUERIES))
        self._abilities: _Abilities | None = None

    def run(self, adql: str, cancelled: Future[None] | None = None, *, is_long: bool = False) -> Reply:
        """On a thread of its own, so that neither a cancellation nor Ctrl-C can come between a job and its deletion."""
        errand, reply = _Errand(), Future[Reply]()

        def work() -> None:
            try:
                with self._turn:
                    reply.set_result(self._run(adql, errand, is_long))
            except BaseException as error:
                reply.set_exception(error)

        try:
            threading.Thread(target=work, name="targets-tap", daemon=True).start()
            either: list[Future[Any]] = [reply, cancelled or reply]
            wait(either, return_when=FIRST_COMPLETED)
            if not reply.done():
                raise CancelledError
        except BaseException:
            errand.stop.set()
            wait([reply], _TIDYING_SECONDS if errand.has_job else 0)
            raise
        return reply.result()

    def described(self, table: str) -> Any:
        """pyvo's account of one table, from a service that gives them singly; otherwise None."""
        with suppress(TargetsError):
            document = content(self._link.get(self._link.endpoint(f"tables/{quote(table)}")))
            found = list(_parsed(vosi.parse_tables, document).iter_tables())
            return next((each for each in found if each.name.strip('"') == table.strip('"')), None)
        return None

    def close(self) -> None:
        self._link.close()

    def _run(self, adql: str, errand: _Errand, is_long: bool) -> Reply:
        able = self._abilities = self._abilities or self._ask_abilities(errand.stop)
        most = min(able.hard_limit or self._most_rows, self._most_rows)
        options = {"FORMAT": able.format} if able.format else {}
        form = dict(TAPQuery(self._link.endpoint(""), adql, maxrec=most, **options))
        reply = self._answer(form, errand, is_long)
        # Some services stop at a limit without a word, even at one that they do not declare: those are round numbers.
        rows = len(reply.table)
        is_at_limit = rows >= most or rows in able.limits or (rows >= 1000 and (_is_round(rows) or able.limits_bytes))
        return replace(reply, may_be_cut=reply.may_be_cut or is_at_limit)

    def _ask_abilities(self, stop: threading.Event) -> _Abilities:
        try:
            document = retried(lambda: content(self._link.get(self._link.endpoint("capabilities"))), stop)
        except Refused:
            return _Abilities()
        try:
            capabilities = _parsed(vosi.parse_capabilities, document)
        except Passing:
            return _Abilities()
        if hasattr(self._link.credentials, "update_from_capabilities"):
            self._link.credentials.update_from_capabilities(capabilities)
        tap = next((each for each in capabilities if hasattr(each, "outputlimits")), None)
        if tap is None:
            return _Abilities()
        hard = [each.hard for each in tap.outputlimits if each.hard is not None]
        every = hard + [each.default for each in tap.outputlimits if each.default is not None]
        binary = (each.mime for each in tap.outputformats if (each.ivo_id or "").lower().endswith("votable-binary2"))
        return _Abilities(
            max((each.content for each in hard if each.unit != "byte" and (each.content or 0) > 0), default=None),
            frozenset(each.content for each in every if each.unit != "byte" and each.content),
            any(each.unit == "byte" for each in hard),
            next(binary, None),
        )

    def _answer(self, form: dict[str, Any], errand: _Errand, is_long: bool) -> Reply:
        def at_once() -> Reply:
            response = self._link.post(self._link.endpoint("sync"), form, SYNC_SECONDS)
            if response.is_redirect:
                response.close()
                response = self._link.get(location(response) or "", SYNC_SECONDS)
            return _read(response, errand.stop)

        if not is_long:
            with suppress(TooSlow):
                return retried(at_once, errand.stop, but=(TooSlow,))
        with self._job(form, errand) as job:
            if job:
                self._await(job, errand.stop)
                return retried(lambda: _read(self._link.get(_below(job, "results/result")), errand.stop), errand.stop)
        if not is_long:
            raise TargetsError("the query timed out, and the service takes no jobs; ask for less at a time")
        return retried(at_once, errand.stop)

    @contextmanager
    def _job(self, form: dict[str, Any], errand: _Errand) -> Iterator[str | None]:
        """Its URL, or None if the service takes no jobs from this user."""

        def create() -> str | None:
            with suppress(Refused), self._link.post(self._link.endpoint("async"), form) as response:
                if not response.ok:
                    raise failure(response)
                return location(response)
            return None

        def delete(job: str) -> None:
            with self._link.delete(job) as response:
                if response.ok or response.status_code == 404:
                    return
            self._link.post(job, {"ACTION": "DELETE"}).close()  # the standard's other way

        errand.has_job = True
        job = retried(create, errand.stop)
        try:
            yield job
        finally:
            if job:
                with suppress(TargetsError):  # then the service's own expiry removes it
                    retried(lambda: delete(job), threading.Event())

    def _await(self, job: str, stop: threading.Event) -> None:
        def state() -> Any:
            found = _parsed(uws.parse_job, content(self._link.get(job)))
            if found.phase == "PENDING":
                content(self._link.post(_below(job, "phase"), {"PHASE": "RUN"}))
            return found

        start = time.monotonic()
        while (found := retried(state, stop)).phase != "COMPLETED":
            if found.phase in ("ERROR", "ABORTED", "ARCHIVED"):
                said = getattr(getattr(found.errorsummary, "message", None), "content", None) or found.phase
                raise TargetsError(f"the service gave the job up ({' '.join(said.split())[:500]!r}); {_CURE}")
            if (waited := time.monotonic() - start) > JOB_SECONDS:
                raise TargetsError(f"the job is still {found.phase} after {waited:.0f} s; ask for less at a time")
            stop.wait(min(0.1 + waited / 5, _LONGEST_POLL_SECONDS))


_CURE = "ask for less at a time, or attach the table again if it has changed"


def _read(response: requests.Response, stop: threading.Event) -> Reply:
    scratch = ScratchFile("reply.vot", "the reply")
    with scratch.filling() as path:
        save(response, path, stop)
        if response.ok and "html" in response.headers.get("Content-Type", ""):
            raise Refused(
                "the answer is a web page; check that the URL is that of a TAP service, and log in if it asks"
            )
        try:
            [part] = read_votable(path, None)
            whole = normalised(part)
            table = pa.Table.from_batches(whole.batches(), whole.schema)
        except (TargetsError, EOFError) as error:
            said = str(error).rpartition("; ")[0] or str(error)
            if said.startswith("the service reports"):
                raise TooSlow(said) if _TIMED_OUT.search(said) else TargetsError(f"{said}; {_CURE}") from None
            raise Passing(f"the reply cannot be read ({said})") if response.ok else failure(response) from None
        if not response.ok:
            raise failure(response)
        ragged = (
            name
            for name, kind in zip(table.column_names, part.schema.types, strict=True)
            if pa.types.is_large_list(kind)
        )
        return Reply(table, bool(part.notes), frozenset(ragged))  # the reader's only note is on an overflow


def _parsed(parse: Callable[[io.BytesIO], Any], document: bytes) -> Any:
    """pyvo warns of every departure from the standards, which users can do nothing about."""
    with _parsing, warnings.catch_warnings(action="ignore"):
        try:
            return parse(io.BytesIO(document))
        except Exception:  # it raises all kinds
            raise Passing("the service's answer is not the document that the standard asks for") from None


def _below(url: str, name: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{name}").geturl()


def _is_round(rows: int) -> bool:
    return any(near % 500 == 0 or near.bit_count() == 1 for near in (rows - 1, rows, rows + 1))
