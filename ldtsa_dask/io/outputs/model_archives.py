"""The zip archives of a model file: limits on their size, and users' estimators, which skops stores."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Sequence
from typing import Any

from dask.utils import format_bytes

from ...errors import LdtsaError, listing, redact
from .model_format import SKOPS_CLASSES

#: An archive may unpack to the first size. Beyond the second, it may not unpack to more than this many times
#: its own size: real numbers do not shrink so, and padding does.
_LARGEST = 8 << 30
_LARGEST_IF_PADDED = 64 << 20
_PADDED_RATIO = 50
#: Parts of common estimators that skops leaves to its caller. They hold numbers, and run nothing on loading.
_TRUSTED = (
    *(f"{kind.__module__}.{kind.__name__}" for kind in SKOPS_CLASSES.values()),
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
)


def require_modest(archive: zipfile.ZipFile, url: str) -> None:
    """Refuse an archive that would unpack to more than any model holds, without unpacking it."""
    unpacked = sum(entry.file_size for entry in archive.infolist())
    stored = sum(entry.compress_size for entry in archive.infolist())
    if unpacked > min(_LARGEST, max(_LARGEST_IF_PADDED, _PADDED_RATIO * stored)):
        raise LdtsaError(
            f"{redact(url)} would unpack from {format_bytes(stored)} to {format_bytes(unpacked)}. The limit "
            f"for a model is {format_bytes(_LARGEST)}, and beyond {format_bytes(_LARGEST_IF_PADDED)} it is "
            f"{_PADDED_RATIO} times the packed size. Save it again, or fit a smaller classifier."
        )


def dump_estimator(estimator: Any) -> bytes:
    import skops.io

    try:
        data = skops.io.dumps(estimator)
        # skops also writes what it cannot read back, such as a lambda.
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    except Exception as error:
        raise LdtsaError(
            f"{type(estimator).__name__} cannot be saved without pickle (skops says: {error}). Use it "
            "without saving, or choose an estimator that skops supports."
        ) from error
    return _with_modules(data, {kind.__module__: stored for stored, kind in SKOPS_CLASSES.items()})


def load_estimator(data: bytes, trusted: Sequence[str], url: str) -> Any:
    import skops.io

    require_modest(zipfile.ZipFile(io.BytesIO(data)), url)
    data = _with_modules(data, {stored: kind.__module__ for stored, kind in SKOPS_CLASSES.items()})
    unknown = skops.io.get_untrusted_types(data=data)
    refused = [name for name in unknown if name not in (*trusted, *_TRUSTED)]
    if refused:
        raise LdtsaError(
            f"{redact(url)} holds types that could run code when loaded: {listing(refused)}. If you trust "
            "the file, name them in `SceneClassifier.load(path, trusted=[...])`."
        )
    return skops.io.loads(data, trusted=unknown)


def _with_modules(data: bytes, modules: dict[str, str]) -> bytes:
    """A skops archive in whose schema some modules go by other names."""

    def rename(node: dict[str, Any]) -> dict[str, Any]:
        module = node.get("__module__")
        return (
            node | {"__module__": modules[module]} if isinstance(module, str) and module in modules else node
        )

    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=rename)).encode()
            new.writestr(name, content)
    return out.getvalue()
