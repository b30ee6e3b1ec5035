"""Reduce and classify hyperspectral scenes and mosaics from a few labels, on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING

from .version import __version__ as __version__

# Names load on first use, so that `ldtsa --help` and each worker import only what they need.
_HOMES = {
    "LDTSA": "ldtsa.estimator",
    "LdtsaError": "errors",
    "SceneClassifier": "classifier",
    "assess": "accuracy",
    "open_labels": "labels",
    "open_scene": "io.scenes",
    "sample": "labels.sampling",
    "split_labels": "labels.sampling",
    "write": "io.outputs.output",
}
__all__ = [
    "LDTSA",
    "LdtsaError",
    "SceneClassifier",
    "assess",
    "open_labels",
    "open_scene",
    "plot",
    "sample",
    "split_labels",
    "write",
]

if TYPE_CHECKING:
    from . import plot
    from .accuracy import assess
    from .classifier import SceneClassifier
    from .errors import LdtsaError
    from .io.outputs.output import write
    from .io.scenes import open_scene
    from .labels import open_labels
    from .labels.sampling import sample, split_labels
    from .ldtsa.estimator import LDTSA
else:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return import_module(".plot", __name__)
        if name in _HOMES:
            return getattr(import_module(f".{_HOMES[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
