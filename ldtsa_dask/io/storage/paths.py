"""Paths and URLs as text. Nothing here reads a file."""

from __future__ import annotations

import hashlib
import os
import re
from typing import NamedTuple

from ...errors import LdtsaError, redact

_SECRETS = re.compile(
    r"(?<=://)[^/\s]*@|(?<=[?&])(x-amz-|x-goog-|sig|s[a-z]{1,4}=|[a-z_]*(token|key)|expires|policy)[^&'\s]*",
    re.I,
)


class Member(NamedTuple):
    """A file within an archive, from a URL such as zip://name::archive."""

    kind: str
    name: str
    archive: str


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
    if is_local(text):
        return os.path.abspath(os.path.expanduser(text))
    inner, chained, outer = text.rpartition("::")
    if chained and is_local(outer):
        return f"{inner}::{absolute(outer)}"
    return text.rstrip("/")


def member_of(url: str) -> Member | None:
    """The parts of a URL that names a file in a zip or tar archive."""
    match = re.fullmatch(r"(zip|tar)://(.*?)::(.+)", url)
    return Member(match[1], match[2], match[3].removeprefix("file://")) if match else None


def file_name(url: str) -> str:
    """The last part of a path or URL, without any query."""
    path = url if is_local(url) else redact(url.split("::")[0])
    return re.split(r"[/\\]", path)[-1]


def beside(url: str, name: str) -> str:
    """The URL of another file in the same folder.

    Examples
    --------
    >>> beside("https://host/scenes/a.img?key=1", "a.hdr")
    'https://host/scenes/a.hdr?key=1'
    """
    if is_local(url):
        return url.removesuffix(file_name(url)) + name
    end = len(re.split(r"\?|::", url)[0])
    start = url.rfind("/", 0, end) + 1
    return url[:start] + name + url[end:]


def token(*parts: object) -> str:
    """A short digest of URLs, signatures and options, which renewing a password or signature leaves alone.

    Examples
    --------
    >>> token("https://host/a.tif?sig=old") == token("https://host/a.tif?sig=new")
    True
    """
    return hashlib.blake2b(_SECRETS.sub("", repr(parts)).encode(), digest_size=12).hexdigest()
