"""The model file: one `.npz` of arrays and JSON, with no pickle."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from dask.base import tokenize

from ...errors import LdtsaError, listing, redact
from ...kernels.smoothing import Filter
from ...model.context import Context
from ...model.health import Brightness
from ...model.kernel import Head, Projection
from ...model.model import Model
from ...scene.bands import Bands
from ...scene.legend import Legend
from ...version import __version__
from ..storage import locate
from .targets import whole_file

FORMAT = 1
_PARTS = {
    part.__name__: part for part in (Model, Bands, Brightness, Context, Filter, Head, Legend, Projection)
}
#: Parts of common estimators that skops leaves to its caller. They hold numbers, and run nothing on loading.
_TRUSTED = (
    "ldtsa_dask.ldtsa.estimator.LDTSA",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
)


class _Encoder:
    """Turns values into JSON, and sets arrays aside. A part that occurs twice is stored once."""

    def __init__(self, foreign: Any) -> None:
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
        if type(value) in _PARTS.values():
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"type": type(value).__name__, "fields": self(fields)}
        return {"type": "skops", "fields": self(self.foreign(value))}


def fingerprint(model: Model) -> str:
    """A hash of all that decides a model's results."""
    encode = _Encoder(tokenize)
    digest = hashlib.sha256(
        json.dumps([encode(dataclasses.replace(model, settings={})), encode.parts]).encode()
    )
    for array in encode.arrays.values():
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def save(content: dict[str, Any], url: str) -> None:
    encode = _Encoder(_through_skops)
    header = {"format": FORMAT, "written_by": __version__, "content": encode(content), "parts": encode.parts}
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with whole_file(url) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, ldtsa_model=text, **encode.arrays)


def _through_skops(estimator: Any) -> np.ndarray:
    import skops.io

    try:
        data = skops.io.dumps(estimator)
        # skops also writes what it cannot read back, such as a lambda.
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    except Exception as error:
        raise LdtsaError(
            f"{type(estimator).__name__} cannot be saved without pickle (skops says: {error}). Use it "
            "without "
            "saving, or choose an estimator that skops supports."
        ) from error
    return np.frombuffer(data, np.uint8)


def is_model(url: str) -> bool:
    """Whether a file is a model, whatever its name: scenes come as `.npz` too."""
    fs, path = locate(url)
    with suppress(OSError, zipfile.BadZipFile), fs.open(path) as file:
        return "ldtsa_model.npy" in zipfile.ZipFile(file).namelist()
    return False


def load(url: str, trusted: Sequence[str] = ()) -> dict[str, Any]:
    fs, path = locate(url)
    if not fs.isfile(path):
        raise FileNotFoundError(f"There is no model file at {redact(url)}.")
    try:
        with fs.open(path) as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays["ldtsa_model"].tobytes())
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise LdtsaError(
            f"{redact(url)} is not a model file, or is damaged. Expected the .npz that `ldtsa fit` or "
            "`save` writes."
        ) from error
    if header["format"] > FORMAT:
        raise LdtsaError(
            f"{redact(url)} has format {header['format']}, from ldtsa-dask {header['written_by']}; this "
            "release "
            f"reads up to format {FORMAT}. Upgrade ldtsa-dask."
        )
    parts: list[Any] = []

    def decode(value: Any) -> Any:
        match value:
            case list():
                return [decode(item) for item in value]
            case {"tuple": items}:
                return tuple(decode(items))
            case {"dict": items}:
                return {key: decode(item) for key, item in items.items()}
            case {"array": name}:
                return arrays[name]
            case {"part": number}:
                return parts[number]
        return value

    for part in header["parts"]:
        fields = decode(part["fields"])
        if part["type"] == "skops":
            parts.append(_from_skops(fields.tobytes(), trusted, url))
        else:
            parts.append(_PARTS[part["type"]](**fields))
    return decode(header["content"])


def _from_skops(data: bytes, trusted: Sequence[str], url: str) -> Any:
    import skops.io

    unknown = skops.io.get_untrusted_types(data=data)
    if refused := [name for name in unknown if name not in (*trusted, *_TRUSTED)]:
        raise LdtsaError(
            f"{redact(url)} holds types that could run code when loaded: {listing(refused)}. If you trust "
            "the file, name them in `SceneClassifier.load(path, trusted=[...])`."
        )
    return skops.io.loads(data, trusted=unknown)
