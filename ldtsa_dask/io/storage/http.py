"""The HTTP client: logins from .netrc, cookies, proxies, and one request for a range of bytes."""

from __future__ import annotations

import base64
import netrc
import os
import ssl
import urllib.request
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
import certifi
import yarl

from ...errors import LdtsaError, ReadError, redact
from .reply import Reply, range_header, size_in

#: Requests in flight in one process.
_CONNECTIONS = 128
#: From a server that ignores ranges, nothing is read beyond this many bytes into a file.
_MOST_SKIPPED = 64 << 20


async def new_session(**options: Any) -> aiohttp.ClientSession:
    """The session that fsspec's HTTP file system uses. Options from fsspec's configuration win."""
    defaults: dict[str, Any] = {
        "connector": aiohttp.TCPConnector(limit=_CONNECTIONS, ssl=_tls_context()),
        "timeout": aiohttp.ClientTimeout(total=None, sock_connect=20, sock_read=60),
        # A login such as NASA Earthdata's ends in a cookie. "unsafe" lets a host be an IP address.
        "cookie_jar": aiohttp.CookieJar(unsafe=True),
        "middlewares": (_with_login_and_proxy,),
        "requote_redirect_url": False,  # requoting breaks a signature
        "read_bufsize": 4 << 20,
    }
    return aiohttp.ClientSession(**(defaults | options))


def _tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities, and those that GDAL does: Python may know of none, as on macOS."""
    context = ssl.create_default_context()
    bundles = [os.environ.get(name, "") for name in ("GDAL_CURL_CA_BUNDLE", "CURL_CA_BUNDLE")]
    for bundle in filter(os.path.isfile, {certifi.where(), *bundles}):
        context.load_verify_locations(bundle)
    return context


async def _with_login_and_proxy(
    request: aiohttp.ClientRequest, send: Callable[[aiohttp.ClientRequest], Awaitable[aiohttp.ClientResponse]]
) -> aiohttp.ClientResponse:
    """Runs for each hop of a redirect, so a login goes only to the machine that it names.

    aiohttp's own `trust_env` would also send .netrc's `default` login to any host.
    """
    host = request.url.host or ""
    netrc_file = _netrc()
    login = netrc_file.logins.get(host.lower())
    if login and "Authorization" not in request.headers:
        request.headers["Authorization"] = login
    if request.proxy is None and (proxy := _proxy(request.url.scheme, host)):
        request.update_proxy(proxy, None, None)
    response = await send(request)
    if response.status == 401 and netrc_file.problem:  # public files do not depend on it
        response.close()
        raise LdtsaError(f"{host} asks for a login, but {netrc_file.problem}")
    return response


class _Netrc(NamedTuple):
    """The Authorization header for each machine, or what is wrong with the file."""

    logins: dict[str, str]
    problem: str = ""


def _netrc() -> _Netrc:
    home = [os.path.expanduser(name) for name in ("~/.netrc", "~/_netrc")]
    for path in [os.environ["NETRC"]] if "NETRC" in os.environ else home:
        if os.path.isfile(path):
            return _parse_netrc(path, os.stat(path).st_mtime_ns)
    return _Netrc({})


@lru_cache(2)
def _parse_netrc(path: str, changed: int) -> _Netrc:
    try:
        machines = netrc.netrc(path).hosts
    except OSError as error:
        return _Netrc({}, f"{path} cannot be read ({error.strerror}).")
    except (netrc.NetrcParseError, UnicodeError):
        # The parser's own message quotes the file, and so may show a password.
        return _Netrc({}, f"{path} cannot be parsed; expected 'machine HOST login NAME password PASSWORD'.")
    logins = {
        host.lower(): "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()
        for host, (name, _, password) in machines.items()
        if host != "default"
    }
    return _Netrc(logins)


@lru_cache(256)
def _proxy(scheme: str, host: str) -> yarl.URL | None:
    address = urllib.request.getproxies().get(scheme)
    if not address or urllib.request.proxy_bypass(host):
        return None
    return yarl.URL(address if "://" in address else f"http://{address}")


async def get(fs: Any, url: str, start: int, stop: int | None) -> Reply:
    """Some bytes of a file, through fsspec's HTTP file system `fs` and with its configured headers."""
    options = dict(fs.kwargs)
    # Ranges and sizes count the bytes of the file itself, not of a compressed transfer.
    headers = options.pop("headers", {}) | {"Accept-Encoding": "identity"}
    if wanted := range_header(start, stop):
        headers["Range"] = wanted
    # What is quoted already stays as it is, since a signature covers those very characters.
    address = yarl.URL(quote(url, safe="%/:?#[]@!$&'()*+,;=~"), encoded=True)
    session = await fs.set_session()
    async with session.get(address, headers=headers, **options) as response:
        if response.status in (404, 410):
            raise FileNotFoundError(redact(url))
        if response.status == 416:  # the file ends before the range
            return Reply(b"", size_in(response.headers.get("Content-Range")) or 0)
        response.raise_for_status()
        if response.status == 206:
            data = await response.read()
            size = size_in(response.headers.get("Content-Range"))
        else:
            data, size = await _cut_from_whole(response, url, start, stop)
        sent = [hop.request_info.headers for hop in (*response.history, response)]
        return Reply(
            data,
            size,
            etag=response.headers.get("ETag"),
            modified=response.headers.get("Last-Modified"),
            logged_in=any("Authorization" in hop or "Cookie" in hop for hop in sent),
        )


async def _cut_from_whole(
    response: aiohttp.ClientResponse, url: str, start: int, stop: int | None
) -> tuple[bytes, int]:
    """A range and the file's size, from an answer that holds the whole file."""
    size = None if "Content-Encoding" in response.headers else response.content_length
    if start > _MOST_SKIPPED:
        raise ReadError(
            f"Cannot read {redact(url)}: its server does not send ranges of bytes, which a file of over "
            f"{_MOST_SKIPPED >> 20} MB needs. Download it first."
        )
    if size is None or stop is None or stop >= size:
        whole = await response.read()
        return whole[start:stop], len(whole)
    pieces = bytearray()
    async for piece in response.content.iter_any():
        pieces += piece
        if len(pieces) >= stop:
            break
    return bytes(pieces[start:stop]), size
