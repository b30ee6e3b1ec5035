"""ENVI's text header, and how it and its data file find each other."""

from __future__ import annotations

import io
import os
import re

import numpy as np

from ...errors import LdtsaError, listing
from .. import storage

_RAW_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi", ".rfl", ".sli", ".gz")
_TIFF_SUFFIXES = (".tif", ".tiff")
_ENTRY = re.compile(r"^[ \t]*([^=\n;{}]+?)[ \t]*=[ \t]*(?:\s*\{([^}]*)(\}?)|([^\n]*))", re.M)


def header_candidates(url: str) -> list[str]:
    """Where a data file's header may be: `a.img.hdr` or `a.hdr`."""
    name = storage.file_name(url)
    stem, suffix = os.path.splitext(name)
    # A server is asked for each, so the rare spelling is tried there only beside a name in capitals.
    endings = (".hdr", ".HDR") if storage.is_local(url) or not suffix.islower() else (".hdr",)
    return [
        storage.beside(url, start + ending) for start in dict.fromkeys((name, stem)) for ending in endings
    ]


def header_beside(url: str) -> str | None:
    """The ENVI header of a data file, if it has one."""
    candidates = header_candidates(url)
    storage.ask_ahead(candidates)
    return next((header for header in candidates if storage.exists(header) and _is_envi(_text(header))), None)


def _files_beside(header: str, suffixes: tuple[str, ...]) -> list[str]:
    stem = storage.file_name(header)[:-4]
    urls = [storage.beside(header, stem + end) for suffix in suffixes for end in (suffix, suffix.upper())]
    storage.ask_ahead(urls)
    found: dict[str, str] = {}
    for url in filter(storage.exists, urls):
        found.setdefault(url.lower(), url)  # a file system that ignores case finds each file twice
    return list(found.values())


def raw_files_beside(header: str) -> list[str]:
    """The files of raw values that a header's name fits."""
    return _files_beside(header, _RAW_SUFFIXES)


def data_beside(header: Header) -> str:
    """The one data file of a header. A TIFF beside raw values is an export of them, unless it says not."""
    found = _files_beside(header.url, _TIFF_SUFFIXES) if header.tiff else []
    found = found or raw_files_beside(header.url) or _files_beside(header.url, _TIFF_SUFFIXES)
    if not found:
        raise LdtsaError(
            f"The header has no data file beside it; expected {storage.file_name(header.url)[:-4]} alone or "
            "with .img, .dat, .bsq or the like. Put it there, or give the data file's path."
        )
    if len(found) > 1:
        names = listing(sorted(map(storage.file_name, found)))
        raise LdtsaError(f"The header fits {names}. Give the data file's path.")
    return found[0]


def _text(url: str) -> str:
    with io.TextIOWrapper(storage.open_binary(url), encoding="utf-8-sig", errors="replace") as file:
        return file.read()


def _is_envi(text: str) -> bool:
    return re.search(r"^\s*ENVI\b", text, re.I | re.M) is not None


class Header:
    """The entries of a header, whatever their letter case and spacing."""

    def __init__(self, url: str) -> None:
        self.url = url
        text = _text(url)
        if not _is_envi(text):
            raise LdtsaError("It is no ENVI header; expected UTF-8 or ASCII text that starts with ENVI.")
        self.entries: dict[str, str] = {}
        for name, braced, closing, plain in _ENTRY.findall(re.sub(r"^[ \t]*;.*$", "", text, flags=re.M)):
            name = " ".join(name.lower().replace("_", " ").split())
            if braced and not closing:
                raise LdtsaError(f"The header is cut short: the list of {name!r} has no closing brace.")
            self.entries[name] = " ".join((braced or plain).split())

    @property
    def tiff(self) -> bool:
        return self.entries.get("file type", "").lower() == "tiff"

    @property
    def library(self) -> bool:
        return "spectral library" in self.entries.get("file type", "").lower()

    def words(self, name: str) -> list[str]:
        """The items of a list, or none if it is absent."""
        text = self.entries.get(name, "").rstrip(", ")
        return [word.strip() for word in text.split(",")] if text else []

    def numbers(self, name: str, *counts: int) -> np.ndarray | None:
        """An entry as numbers, of which there must be one of `counts` if any are given."""
        if not (words := self.words(name)):
            return None
        if counts and len(words) not in counts:
            raise LdtsaError(
                f"The header's {name!r} has {len(words)} values ({listing(words, 3)}); expected {counts[0]}, "
                "with commas between them and points for decimals."
            )
        try:
            return np.array(words, float)
        except ValueError:
            raise LdtsaError(f"The header's {name!r} is {listing(words, 3)}; expected numbers.") from None

    def whole(self, name: str, default: int | None = None, least: int = 0) -> int:
        """An entry that is one whole number."""
        found = self.numbers(name, 1)
        if found is None and default is not None:
            return default
        if found is None or not (found[0] >= least and found[0].is_integer()):
            stated = self.entries.get(name) or "missing"
            raise LdtsaError(f"The header's {name!r} is {stated}; expected a whole number from {least}.")
        return int(found[0])
