"""Paths and fsspec URLs: where they lead, whether they changed, and how a failed read is reported."""

from __future__ import annotations

import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import IO, Any, TypeVar
from urllib.parse import urlsplit

import fsspec
import rasterio
import rasterio.session

from ..errors import LdtsaError, ReadError, redact

Result = TypeVar("Result")

#: Seconds to wait before each further attempt at a read.
RETRY_WAITS = (0.1, 0.5)
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
_SECRETS = re.compile(
    r"(?<=://)[^/\s]*@|(?<=[?&])(x-amz-|x-goog-|sig|s[a-z]{1,4}=|[a-z_]*(token|key)|expires|policy)[^&'\s]*",
    re.I,
)
# GDAL's table of file systems, which a Python opener changes, is not thread-safe.
_opener_lock = threading.RLock()


def is_local(url: str) -> bool:
    """Whether an absolute URL is a plain path."""
    return "://" not in url


def absolute(path: str | os.PathLike[str]) -> str:
    """A path or URL that means the same on every worker, whatever its working directory."""
    text = os.fspath(path).removeprefix("file://")
    if re.match(r"/vsi\w+/|[A-Z][A-Z0-9_]+:(?!//)", text) and not os.path.exists(text):
        raise LdtsaError(
            f"{redact(text)} is a name that only GDAL knows. Give a path or an fsspec URL, such as "
            "s3://bucket/a.tif or zip://a.tif::all.zip, and choose a subdataset with variable=."
        )
    if "::" in text and is_local(outer := text.rpartition("::")[2]) and not is_local(text):
        return text.removesuffix(outer) + absolute(outer)
    return os.path.abspath(os.path.expanduser(text)) if is_local(text) else text.rstrip("/")


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a path or URL, and the path within it."""
    if is_local(url):
        return fsspec.filesystem("file"), absolute(url)
    try:
        # A cached listing would hide what workers and other programs have written since.
        return fsspec.core.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise LdtsaError(redact(f"Cannot open {url}: {error}")) from None


def file_name(url: str) -> str:
    """The last part of a path or URL, without any query."""
    return re.split(r"[/\\]", url if is_local(url) else redact(url.split("::")[0]))[-1]


def beside(url: str, name: str) -> str:
    """The URL of another file in the same folder."""
    head, _, tail = url.rpartition(file_name(url)) if is_local(url) else _around_name(url)
    return head + name + tail


def _around_name(url: str) -> tuple[str, str, str]:
    end = len(re.split(r"\?|::", url)[0])
    start = url.rfind("/", 0, end) + 1
    return url[:start], url[start:end], url[end:]


def exists(url: str) -> bool:
    """Whether a file is there."""
    fs, path = locate(url)
    return fs.isfile(path)


def details(url: str) -> dict[str, Any]:
    """What the file system knows of a file or folder. Raises FileNotFoundError if there is none."""
    fs, path = locate(url)
    try:
        return fs.info(os.path.realpath(path) if is_local(url) else path)
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(f"No such file: {redact(url)}") from None


def signature(url: str) -> str:
    """A file's size and its time of change or ETag."""
    info = details(url)
    return " ".join(str(info[key]) for key in _VERSION_KEYS if key in info)


def token(*parts: object) -> str:
    """A short digest of URLs, signatures and options, which renewing a password or signature leaves alone."""
    return hashlib.blake2b(_SECRETS.sub("", repr(parts)).encode(), digest_size=12).hexdigest()


def open_binary(url: str) -> IO[bytes]:
    """A seekable file that fetches little more than is read."""
    if is_local(url):
        return open(url, "rb")
    fs, path = locate(url)
    return fs.open(path, "rb", block_size=1 << 20, cache_type="blockcache")


def retried(url: str, read: Callable[[], Result]) -> Result:
    """`read()`, tried again after a failure. The last failure is a `ReadError` with the file and cause."""
    waits = iter(RETRY_WAITS)
    while True:
        try:
            return read()
        except (LdtsaError, ReadError, MemoryError):
            raise
        except Exception as error:  # Decoders and storage clients share no base class.
            if (wait := next(waits, None)) is None:
                # No chained traceback, since the cause may quote a signed URL.
                raise ReadError(redact(f"Cannot read {url}: {_cause(error)}")) from None
            time.sleep(wait)


def _cause(error: BaseException) -> str:
    while "previous exception" in str(error) and error.__cause__:
        error = error.__cause__
    if isinstance(error, FileNotFoundError):
        return "it is missing, or this machine cannot see it"
    return " ".join(str(error).split()) or type(error).__name__


def gdal_access(url: str) -> tuple[str, dict[str, str]] | None:
    """GDAL's path and settings for a URL, or None if only fsspec can reach it.

    Call it where the file is read: the settings hold that process's credentials, as fsspec finds them.
    """
    scheme, _, rest = url.partition("://")
    remote = {"CPL_VSIL_CURL_NON_CACHED": "/vsis3/:/vsicurl/"}  # or a rewritten object is read stale
    if is_local(url):
        return url, {}
    if "::" in url:
        return None
    if scheme in ("http", "https"):
        return f"/vsicurl/{url}", remote
    return (f"/vsis3/{rest}", remote | _s3_settings(locate(url)[0])) if scheme in ("s3", "s3a") else None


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


@contextmanager
def open_raster(
    url: str, driver: str | None = None, subdataset: str | None = None, **settings: Any
) -> Iterator[rasterio.DatasetReader]:
    """A path or URL opened by GDAL, with GDAL's settings made in this very thread."""
    # Listing the folder on every open would make a mosaic's cost quadratic in its files.
    settings = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"} | settings
    access = gdal_access(url)
    with ExitStack() as stack:
        if access is None:
            stack.enter_context(_opener_lock)
            stack.enter_context(rasterio.Env(session=_Access({}), **settings))
            if subdataset:
                raise LdtsaError("GDAL reaches a subdataset only locally, on S3 or over HTTP. Copy the file.")
            opener, path = locate(url)
            yield stack.enter_context(rasterio.open(path, driver=driver, opener=opener))
        else:
            path, options = access
            stack.enter_context(rasterio.Env(session=_Access(options), **settings))
            yield stack.enter_context(
                rasterio.DatasetReader(subdataset or path, driver=driver and [driver], sharing=False)
            )
