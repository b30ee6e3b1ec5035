"""Which failures pass by themselves, how long to wait for that, and how the last one is reported."""

from __future__ import annotations

import random
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import urlsplit

from ...errors import LdtsaError, ReadError, redact

Result = TypeVar("Result")

#: Seconds to wait before each further attempt, after a failure that is likely to last.
RETRY_WAITS: tuple[float, ...] = (0.1, 0.5)
#: A busy or interrupted server is asked again for at least this many seconds.
PATIENCE = 60.0
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 15.0
_LONGEST_RETRY_AFTER = 300.0
BUSY_STATUSES = (408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524)
#: Errors of aiohttp and botocore, by name, so that neither is imported for a local file.
_UNREACHABLE = {"ClientConnectorError", "EndpointConnectionError"}
_INTERRUPTED = {"ClientConnectionError", "ClientPayloadError", "HTTPClientError", "IncompleteReadError"}
_BAD_CERTIFICATE = {"ClientSSLError", "SSLCertVerificationError"}

_known_hosts: set[str] = set()


def note_host(url: str) -> None:
    """Record that a URL's server exists, so that failing to reach it is an outage and not a typo."""
    _known_hosts.add(urlsplit(url).netloc)


class Backoff:
    """The waits between the attempts at one read."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.began = time.monotonic()
        self.waited = 0.0
        self.attempts = 0

    def wait_after(self, error: BaseException) -> float:
        """Seconds until the next attempt. If there is none, raises `ReadError` with the file and cause."""
        self.attempts += 1
        spent = max(self.waited, time.monotonic() - self.began)
        if _is_transient(error, self.url):
            if spent >= PATIENCE:
                raise self._failure(error, f" (tried {self.attempts} times in {spent:.0f} s)") from None
            # The random part keeps a thousand workers from coming back in the same instant.
            wait = min(_FIRST_WAIT * 2 ** (self.attempts - 1), _LONGEST_WAIT) * random.uniform(1, 1.5)
            wait = max(wait, _retry_after(error))
        elif self.attempts > len(RETRY_WAITS) or status_of(error):
            raise self._failure(error) from None
        else:
            wait = RETRY_WAITS[self.attempts - 1]
        self.waited += wait
        return wait

    def _failure(self, error: BaseException, tries: str = "") -> ReadError:
        # It has no chained traceback, since the cause may quote a signed URL.
        kind = Refused if 400 <= (status_of(error) or 0) < 500 and not tries else ReadError
        return kind(redact(f"Cannot read {self.url}: {_cause(error)}{tries}"))


class Refused(ReadError):
    """The server will not give this file. Some say so of any file that does not exist."""


def retried(url: str, read: Callable[[], Result]) -> Result:
    """`read()`, tried again after a failure. The last failure is a `ReadError` with the file and cause."""
    backoff = Backoff(url)
    while True:
        try:
            return read()
        except (LdtsaError, ReadError, MemoryError):
            raise
        except Exception as error:  # Decoders and storage clients share no base class.
            time.sleep(backoff.wait_after(error))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error and its causes. fsspec reports most failures over HTTP as a missing file, caused by them."""
    while error is not None:
        yield error
        error = error.__cause__


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for link in _chain(error) for kind in type(link).__mro__}


def _answer(error: BaseException) -> tuple[int, Mapping[str, str]] | None:
    """The HTTP status and headers behind an error of aiohttp or botocore."""
    for link in _chain(error):
        if getattr(link, "request_info", None) and getattr(link, "status", 0):
            return link.status, link.headers or {}  # type: ignore[attr-defined]
        response = getattr(link, "response", None)
        if isinstance(response, dict) and "HTTPStatusCode" in response.get("ResponseMetadata", {}):
            metadata = response["ResponseMetadata"]
            return metadata["HTTPStatusCode"], metadata.get("HTTPHeaders", {})
    return None


def status_of(error: BaseException) -> int | None:
    """The HTTP status that caused an error, if one did."""
    answer = _answer(error)
    return answer[0] if answer else None


def _is_transient(error: BaseException, url: str) -> bool:
    if status := status_of(error):
        return status in BUSY_STATUSES
    kinds = _kinds(error)
    if kinds & _BAD_CERTIFICATE:
        return False
    if kinds & _UNREACHABLE:
        return urlsplit(url).netloc in _known_hosts
    lost = any(isinstance(link, ConnectionError | TimeoutError | socket.gaierror) for link in _chain(error))
    return lost or bool(kinds & _INTERRUPTED)


def _retry_after(error: BaseException) -> float:
    """The seconds that a server asked for, as a number or a date."""
    answer = _answer(error)
    text = answer[1].get("retry-after", "").strip() if answer else ""
    if text.isdecimal():
        return min(float(text), _LONGEST_RETRY_AFTER)
    if date := parsedate_tz(text):
        return min(mktime_tz(date) - time.time(), _LONGEST_RETRY_AFTER)
    return 0.0


def _cause(error: BaseException) -> str:
    status = status_of(error)
    if status not in (None, 404):
        return _refusal(error, status)
    links = list(_chain(error))
    if status is None and len(links) > 1 and isinstance(error, FileNotFoundError):
        error = links[1]
    while "previous exception" in str(error) and error.__cause__:
        error = error.__cause__
    if status == 404 or isinstance(error, FileNotFoundError):
        return "it is missing, or this machine cannot see it"
    if isinstance(error, TimeoutError):
        return "the server did not answer in time"
    return " ".join(str(error).split()) or type(error).__name__


def _refusal(error: BaseException, status: int) -> str:
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    request = next(filter(None, (getattr(link, "request_info", None) for link in _chain(error))), None)
    if request is None:
        return f"the server answered {status} {phrase}: {error}"
    answer = f"{request.url.host} answered {status} {phrase}".rstrip()
    if status == 401 and "Authorization" in request.headers:
        return f"{answer}. It refused the login; check the name and password"
    if status == 401:
        return f"{answer}. Add a login for machine {request.url.host} to ~/.netrc, on every worker"
    if status == 403:
        return (
            f"{answer}. Check that the file exists, your access to it, and that a signed URL has not expired"
        )
    return answer
