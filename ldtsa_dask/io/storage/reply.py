"""A server's answer to a request for bytes, and how HTTP writes ranges."""

from __future__ import annotations

from typing import NamedTuple


class Reply(NamedTuple):
    """Some bytes of a file, with what the server said of the whole file."""

    data: bytes
    size: int | None
    etag: str | None = None
    modified: str | None = None
    #: Whether the request carried a login or a cookie.
    logged_in: bool = False


def range_header(start: int, stop: int | None) -> str | None:
    """The Range header for the slice `start:stop`, or None for the whole file."""
    if stop is not None:
        return f"bytes={start}-{stop - 1}"
    if start < 0:
        return f"bytes={start}"
    return f"bytes={start}-" if start else None


def size_in(content_range: str | None) -> int | None:
    """The file's size in a Content-Range header."""
    total = (content_range or "").rpartition("/")[2]
    return int(total) if total.isdecimal() else None
