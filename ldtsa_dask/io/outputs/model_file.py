"""The model file: one `.npz` of arrays and JSON, with no pickle."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from dask.base import tokenize
from dask.utils import format_bytes

from ...errors import LdtsaError, redact
from ...model.model import Model
from ...version import __version__
from ..storage import locate
from .model_archives import dump_estimator, load_estimator, require_modest
from .model_format import FORMAT, PARTS, PARTS_BY_FORMAT
from .targets import whole_file

_HEADER = "ldtsa_model"
_LARGEST_HEADER = 16 << 20
_NAMES = {part.build: name for name, part in PARTS.items()}


class _Encoder:
    """Turns values into JSON, and sets arrays aside. A part that occurs twice is stored once."""

    def __init__(self, foreign: Callable[[Any], Any]) -> None:
        self.foreign = foreign
        self.arrays: dict[str, np.ndarray] = {}
        self.parts: list[Any] = []
        self.seen: dict[int, int] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self(list(value))}
        if isinstance(value, dict):
            return {"dict": {key: self(item) for key, item in value.items()}}
        if isinstance(value, np.ndarray):
            name = f"array_{len(self.arrays)}"
            self.arrays[name] = value
            return {"array": name}
        if id(value) not in self.seen:
            part = self._part(value)
            self.seen[id(value)] = len(self.parts)
            self.parts.append(part)
        return {"part": self.seen[id(value)]}

    def _part(self, value: Any) -> dict[str, Any]:
        name = _NAMES.get(type(value))
        if name is None:
            return {"type": "skops", "fields": self(self.foreign(value))}
        fields = {stored: getattr(value, attribute) for stored, attribute in PARTS[name].fields.items()}
        return {"type": name, "fields": self(fields)}


def fingerprint(model: Model) -> str:
    """A hash of all that decides a model's results."""
    encode = _Encoder(tokenize)
    content = encode(dataclasses.replace(model, settings={}, importance=None))
    digest = hashlib.sha256(json.dumps([content, encode.parts]).encode())
    for array in encode.arrays.values():
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def save(content: dict[str, Any], url: str) -> None:
    encode = _Encoder(lambda estimator: np.frombuffer(dump_estimator(estimator), np.uint8))
    header = {"format": FORMAT, "written_by": __version__, "content": encode(content), "parts": encode.parts}
    arrays: dict[str, Any] = {_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8), **encode.arrays}
    with whole_file(url) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def is_model(url: str) -> bool:
    """Whether a file is a model, whatever its name: scenes come as `.npz` too."""
    fs, path = locate(url)
    with suppress(OSError, zipfile.BadZipFile), fs.open(path) as file:
        return f"{_HEADER}.npy" in zipfile.ZipFile(file).namelist()
    return False


@contextmanager
def reading(url: str) -> Iterator[None]:
    """Report content that is not as `save` writes it."""
    faults = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, AttributeError)
    try:
        yield
    except LdtsaError:
        raise
    except (*faults, RecursionError, MemoryError) as error:
        raise LdtsaError(
            f"{redact(url)} is not a model file, or is damaged. Expected the .npz that `ldtsa fit` or "
            "`save` writes."
        ) from error


def load(url: str, trusted: Sequence[str] = ()) -> dict[str, Any]:
    fs, path = locate(url)
    if not fs.isfile(path):
        raise FileNotFoundError(f"There is no model file at {redact(url)}.")
    with reading(url), fs.open(path) as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        assert archive.zip is not None
        require_modest(archive.zip, url)
        header = _header(archive, url)
        known = PARTS_BY_FORMAT[header["format"]]
        parts: list[Any] = []
        arrays = dict(archive)
        for part in header["parts"]:
            fields = _decoded(part["fields"], arrays, parts)
            if part["type"] == "skops":
                parts.append(load_estimator(fields.tobytes(), trusted, url))
            else:
                build, names = known[part["type"]]
                parts.append(build(**{name: fields[stored] for stored, name in names.items()}))
        return _decoded(header["content"], arrays, parts)


def _header(archive: Any, url: str) -> dict[str, Any]:
    size = archive.zip.getinfo(f"{_HEADER}.npy").file_size
    if size > _LARGEST_HEADER:
        raise LdtsaError(
            f"{redact(url)} has a header of {format_bytes(size)}; the limit for a model is "
            f"{format_bytes(_LARGEST_HEADER)}. Save it again."
        )
    header = json.loads(archive[_HEADER].tobytes())
    if header["format"] > FORMAT:
        raise LdtsaError(
            f"{redact(url)} has format {header['format']}, from ldtsa-dask {header['written_by']}; this "
            f"release reads up to format {FORMAT}. Upgrade ldtsa-dask."
        )
    return header


def _decoded(value: Any, arrays: dict[str, np.ndarray], parts: list[Any]) -> Any:
    match value:
        case list():
            return [_decoded(item, arrays, parts) for item in value]
        case {"tuple": items}:
            return tuple(_decoded(items, arrays, parts))
        case {"dict": items}:
            return {key: _decoded(item, arrays, parts) for key, item in items.items()}
        case {"array": name}:
            return arrays[name]
        case {"part": number}:
            return parts[number]
    return value
