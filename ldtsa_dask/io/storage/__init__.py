"""Paths and fsspec URLs: where they lead, whether they changed, and how their bytes are read."""

from .blocks import LONGEST_REQUEST, PagedFile, Pinned, pin, request_spans
from .collector import collector_paused
from .files import details, exists, list_files, locate, open_binary, read_bytes, signature
from .gdal import gdal_access, open_header, open_raster
from .paths import absolute, beside, file_name, is_local, token
from .remote import ask_ahead, head, is_remote, is_web, remembering
from .retries import retried

__all__ = [
    "LONGEST_REQUEST",
    "PagedFile",
    "Pinned",
    "absolute",
    "ask_ahead",
    "beside",
    "collector_paused",
    "details",
    "exists",
    "file_name",
    "gdal_access",
    "head",
    "is_local",
    "is_remote",
    "is_web",
    "list_files",
    "locate",
    "open_binary",
    "open_header",
    "open_raster",
    "pin",
    "read_bytes",
    "remembering",
    "request_spans",
    "retried",
    "signature",
    "token",
]
