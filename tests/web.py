"""A web server on loopback that records requests, and can be busy or behind a login."""

import base64
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pytest

from ldtsa_dask.io.storage import blocks, retries


class Request(NamedTuple):
    path: str
    range: str | None
    headers: dict


class Server(ThreadingHTTPServer):
    """Serves `folder`. `intercept(handler)` may answer first, with (status, headers) or "drop"."""

    request_queue_size = 256

    def __init__(self, folder, host):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://{host}:{self.server_port}"
        self.intercept = lambda handler: None
        self.ranges = True
        self.barriers = []
        self.reset()

    def reset(self):
        self.requests = []
        self.sent = 0

    def handle_error(self, request, client_address):
        """Clients hang up on answers that they no longer need."""

    @contextmanager
    def expecting(self, *rounds):
        """Require just so many requests in each round trip: none is answered until its round is complete."""
        self.reset()
        barriers = [threading.Barrier(count, timeout=10) for count in rounds]
        self.barriers = [barrier for barrier in barriers for _ in range(barrier.parties)]
        yield
        assert len(self.requests) == sum(rounds), [request[:2] for request in self.requests]
        assert not any(barrier.broken for barrier in barriers), "a request waited for another of its round"

    def fail(self, *answers):
        """Give these answers to the next requests."""
        waiting = list(answers)

        def intercept(handler):
            with suppress(IndexError):
                return waiting.pop(0)

        self.intercept = intercept


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        server = self.server
        server.requests.append(Request(self.path, self.headers["Range"], dict(self.headers)))
        with suppress(IndexError, threading.BrokenBarrierError):
            server.barriers.pop(0).wait()
        answer = server.intercept(self)
        if answer == "drop":
            self.close_connection = True
            self._send(206, {"Content-Range": "bytes 0-99/100"}, b"cut", length=100)
        elif answer:
            self._send(*answer, b"")
        else:
            self._send_file(server.folder / unquote(urlsplit(self.path).path).lstrip("/"))

    do_HEAD = do_GET

    def _send_file(self, path):
        if not path.is_file():
            return self._send(404, {}, b"")
        data = path.read_bytes()
        headers = {"ETag": f'"{path.stat().st_mtime_ns}"'}
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")
        if not (wanted and self.server.ranges):
            return self._send(200, headers, data)
        start = int(wanted[1]) if wanted[1] else max(0, len(data) - int(wanted[2]))
        part = data[start : int(wanted[2]) + 1 if wanted[1] and wanted[2] else None]
        if not part:
            return self._send(416, {"Content-Range": f"bytes */{len(data)}"}, b"")
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
        return self._send(206, headers, part)

    def _send(self, status, headers, body, length=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length or len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body)


@contextmanager
def serving(folder, host="127.0.0.1", tls=None):
    """A running server. "localhost" makes it another host than the usual one, as logins see it."""
    with Server(folder, host) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https", 1)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def web(tmp_path, monkeypatch):
    """A server of `tmp_path`, reached with an empty cache, no proxy and the logins in `tmp_path/netrc`."""
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    blocks.forget()
    with serving(tmp_path) as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    """The waits between attempts, which are recorded and not sat out."""
    recorded = []
    wait_after = retries.Backoff.wait_after

    def record(self, error):
        recorded.append(wait_after(self, error))
        return 0

    monkeypatch.setattr(retries.Backoff, "wait_after", record)
    return recorded


def basic(name, password):
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()
