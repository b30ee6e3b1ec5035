"""A server on loopback that answers as late as an object store, and counts what it is asked.

python -m benchmarks.latency PORT FOLDER serves files; with a URL in place of FOLDER, it relays to that.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

import aiohttp
import psutil
import yarl
from aiohttp import web

DELAY = 0.05
_COUNTS = "/-counts"
_CLIENT = web.AppKey("client", aiohttp.ClientSession)
_HOP_BY_HOP = ("connection", "transfer-encoding", "keep-alive", "expect")


class Counter:
    """Requests, bytes sent, and round trips: the longest chain of requests that each followed an answer."""

    def __init__(self):
        self.counts = {"requests": 0, "bytes": 0, "trips": 0}

    @web.middleware
    async def late(self, request, handler):
        if request.path == _COUNTS:
            counts = self.counts
            self.counts = dict.fromkeys(counts, 0)
            return web.json_response(counts)
        self.counts["requests"] += 1
        trip = self.counts["trips"] + 1
        await asyncio.sleep(DELAY)
        self.counts["trips"] = max(self.counts["trips"], trip)
        return await handler(request)

    async def sent(self, request, response):
        if request.method == "GET" and request.path != _COUNTS:
            self.counts["bytes"] += response.content_length or 0


def _relay_to(app, upstream):
    async def session(app):
        async with aiohttp.ClientSession(auto_decompress=False, skip_auto_headers=["Content-Type"]) as client:
            app[_CLIENT] = client
            yield

    async def relay(request):
        headers = {name: value for name, value in request.headers.items() if name.lower() not in _HOP_BY_HOP}
        url = yarl.URL(upstream + request.raw_path, encoded=True)
        body = await request.read() or None
        async with app[_CLIENT].request(request.method, url, headers=headers, data=body) as answer:
            kept = {name: value for name, value in answer.headers.items() if name.lower() not in _HOP_BY_HOP}
            return web.Response(status=answer.status, headers=kept, body=await answer.read())

    app.cleanup_ctx.append(session)
    app.router.add_route("*", "/{path:.*}", relay)


def serve(port, origin):
    counter = Counter()
    app = web.Application(middlewares=[counter.late], client_max_size=1 << 30)
    app.on_response_prepare.append(counter.sent)
    if origin.startswith("http://127.0.0.1:"):
        _relay_to(app, origin)
    else:
        app.router.add_static("/", origin)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None, backlog=1024)


@contextmanager
def _process(*words):
    """A Python module that listens on the loopback port which replaces "PORT". Gives its URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *(str(port if word == "PORT" else word) for word in words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _listens(port):
                if process.poll() is not None:
                    raise RuntimeError(f"{words[0]} did not start")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def late_server(origin):
    """A context with the URL of a late server of a folder, or of another server on loopback."""
    return _process("benchmarks.latency", "PORT", origin)


def moto_server():
    """A context with the URL of an S3 server."""
    return _process("benchmarks.s3_server", "-H", "127.0.0.1", "-p", "PORT")


def busy_seconds():
    """The processor time that this process's servers have taken, on the cores that they share with us."""
    modules = {"benchmarks.latency", "benchmarks.s3_server"}
    servers = [child for child in psutil.Process().children() if modules.intersection(child.cmdline())]
    return sum(server.cpu_times().user + server.cpu_times().system for server in servers)


def counts(url):
    """What a late server was asked since the last call."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + _COUNTS) as answer:
        return json.load(answer)


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2])
