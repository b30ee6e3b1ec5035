"""How GDAL reaches a path or URL."""

from __future__ import annotations

import io
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import IO, Any
from urllib.parse import urlsplit

import rasterio
import rasterio.abc
import rasterio.session

from ...errors import LdtsaError, ReadError
from . import remote, retries
from .files import details, exists, locate, open_binary
from .paths import beside, file_name, is_local, member_of

# GDAL's table of file systems, which a Python opener changes, is not thread-safe.
_opener_lock = threading.RLock()


def gdal_access(url: str) -> tuple[str, dict[str, str]] | None:
    """GDAL's path and settings for a URL, or None if only this package's own client can reach it.

    Call it where the file is read: the settings hold that process's credentials, as fsspec finds them.
    """
    if is_local(url):
        return url, {}
    if member := member_of(url):
        outer = gdal_access(member.archive)
        name = member.name.removeprefix("./")
        # The braces let an archive have any name.
        return outer and (f"/vsi{member.kind}/{{{outer[0]}}}/{name}", outer[1])
    if "::" in url:
        return None
    if remote.is_s3(url):
        return f"/vsis3/{url.partition('://')[2]}", _network_settings() | _s3_settings(locate(url)[0])
    if remote.is_web(url) and not _needs_login(url):
        return f"/vsicurl/{url}", _network_settings()
    return None


@lru_cache(1024)
def _needs_login(url: str) -> bool:
    return remote.head(url, 1).result().logged_in


def _network_settings() -> dict[str, str]:
    return {
        "CPL_VSIL_CURL_NON_CACHED": "/vsis3/:/vsicurl/",  # or a rewritten object is read stale
        "GDAL_HTTP_NETRC": "NO",  # curl would send the `default` login to any host
        "GDAL_INGESTED_BYTES_AT_OPEN": str(remote.HEAD_BYTES),
        "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
        # GDAL at least doubles the delay each time, so seven waits come to over PATIENCE.
        "GDAL_HTTP_MAX_RETRY": "7",
        "GDAL_HTTP_RETRY_DELAY": str(retries.PATIENCE / 120),
        "GDAL_HTTP_RETRY_CODES": ",".join(map(str, retries.BUSY_STATUSES)),
    }


def _s3_settings(fs: Any) -> dict[str, str]:
    client = fs.s3.meta
    endpoint = urlsplit(client.endpoint_url)
    settings = {"AWS_REGION": client.region_name.replace("aws-global", "us-east-1")}
    if not endpoint.netloc.endswith(".amazonaws.com"):
        settings |= {
            "AWS_S3_ENDPOINT": endpoint.netloc,
            "AWS_HTTPS": "YES" if endpoint.scheme == "https" else "NO",
            "AWS_VIRTUAL_HOSTING": "FALSE",
        }
    if fs.req_kw:
        settings["AWS_REQUEST_PAYER"] = "requester"
    keys = (fs.key, fs.secret, fs.token)
    if not fs.key and not fs.anon:
        environment = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
        found = _aws_credentials(fs.kwargs.get("profile"), environment)
        keys = found.get_frozen_credentials()[:3] if found else keys
    if fs.anon or not keys[0]:
        return settings | {"AWS_NO_SIGN_REQUEST": "YES"}
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    return settings | {name: value for name, value in zip(names, keys, strict=True) if value}


@lru_cache(4)
def _aws_credentials(profile: str | None, environment: tuple) -> Any:
    """botocore's self-renewing credentials. `environment` is here to key the cache."""
    import botocore.session

    return botocore.session.Session(profile=profile).get_credentials()


class _Access(rasterio.session.DummySession):
    """rasterio takes credentials only through a session."""

    def __init__(self, options: dict[str, str]) -> None:
        super().__init__()
        self.options = options

    def get_credential_options(self) -> dict[str, str]:
        return self.options


def _environment(options: dict[str, str], settings: dict[str, Any]) -> rasterio.Env:
    # Listing the folder on every open would make a mosaic's cost quadratic in its files.
    settings = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"} | settings
    return rasterio.Env(session=_Access(options), **settings)


@contextmanager
def open_raster(
    url: str, driver: str | None = None, subdataset: str | None = None, **settings: Any
) -> Iterator[rasterio.DatasetReader]:
    """A path or URL opened by GDAL, with GDAL's settings made in this very thread."""
    access = gdal_access(url)
    if access is None:
        if subdataset:
            raise LdtsaError(
                "GDAL reaches a subdataset only locally, on S3 or over HTTP without a login. Copy the file."
            )
        with _open_through_python(url, driver, settings) as dataset:
            yield dataset
        return
    path, options = access
    drivers = [driver] if driver else None
    try:
        with (
            _environment(options, settings),
            rasterio.DatasetReader(subdataset or path, driver=drivers, sharing=False) as dataset,
        ):
            yield dataset
    except rasterio.RasterioIOError:
        # GDAL words a failed request like a missing or corrupt file. Asking again raises the true cause.
        if remote.is_remote(url):
            remote.start(remote.fetch(url, 0, 1)).result()
        raise


@contextmanager
def _open_through_python(
    url: str, driver: str | None, settings: dict[str, Any]
) -> Iterator[rasterio.DatasetReader]:
    with remote.remembering(), _opener_lock, _environment({}, settings):
        if not remote.is_remote(url.rpartition("::")[2]):
            fs, path = locate(url)
            with rasterio.open(path, driver=driver, opener=fs) as dataset:
                yield dataset
            return
        folder = _RemoteFolder(url)
        try:
            with rasterio.open(f"folder/{file_name(url)}", driver=driver, opener=folder) as dataset:
                yield dataset
        finally:
            if folder.failure:
                raise folder.failure


class _RemoteFolder(rasterio.abc.FileContainer):
    """The files beside a URL, for GDAL. rasterio swallows errors in here, so the first is kept."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.failure: ReadError | None = None

    def guarded(self, action: Callable[[], Any], otherwise: Any) -> Any:
        if self.failure is None:
            try:
                return action()
            except ReadError as error:
                self.failure = error
        return otherwise

    def _url(self, path: str) -> str:
        return beside(self.url, path.removeprefix("folder/"))

    def open(self, path: str, mode: str = "r", **options: Any) -> IO[bytes]:
        if not self.isfile(path):
            raise FileNotFoundError(path)
        return _GuardedFile(open_binary(self._url(path)), self)  # type: ignore[return-value]

    def isfile(self, path: str) -> bool:
        return path.startswith("folder/") and self.guarded(lambda: exists(self._url(path)), False)

    def size(self, path: str) -> int:
        return details(self._url(path))["size"] if self.isfile(path) else 0

    def isdir(self, path: str) -> bool:
        return path == "folder"

    def ls(self, path: str) -> list[str]:
        return []

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


class _GuardedFile(io.RawIOBase):
    def __init__(self, file: IO[bytes], folder: _RemoteFolder) -> None:
        self.file = file
        self.folder = folder

    def read(self, size: int = -1) -> bytes:
        return self.folder.guarded(lambda: self.file.read(size), b"")

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.file.seek(offset, whence)

    def tell(self) -> int:
        return self.file.tell()


@contextmanager
def open_header(
    name: str, size: int, pages: Mapping[int, bytes], sidecars: Mapping[str, bytes]
) -> Iterator[rasterio.DatasetReader]:
    """A TIFF opened by GDAL from the `pages` that hold its header, by offset, without a request.

    Its pixels cannot be read. `sidecars` are whole files, by name.
    """
    folder = uuid.uuid4().hex
    with ExitStack() as stack:

        def place(name: str, size: int, pages: Mapping[int, bytes]) -> str:
            regions = ""
            for offset, data in pages.items():
                page = stack.enter_context(rasterio.MemoryFile(data))
                regions += (
                    f"<SubfileRegion><Filename>{page.name}</Filename><SourceOffset>0</SourceOffset>"
                    f"<DestinationOffset>{offset}</DestinationOffset><RegionLength>{len(data)}</RegionLength>"
                    "</SubfileRegion>"
                )
            text = f"<VSISparseFile><Length>{size}</Length>{regions}</VSISparseFile>"
            return "/vsisparse/" + stack.enter_context(rasterio.MemoryFile(text.encode(), folder, name)).name

        stack.enter_context(_environment({}, {}))
        for other, data in sidecars.items():
            place(other, len(data), {0: data})
        yield stack.enter_context(rasterio.DatasetReader(place(name, size, pages), ["GTiff"], sharing=False))
