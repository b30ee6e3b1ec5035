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
    "reference_sample": "accuracy",
    "sample": "labels",
    "split_labels": "labels",
    "suggest": "suggestion",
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
    "reference_sample",
    "sample",
    "split_labels",
    "suggest",
    "write",
]

if TYPE_CHECKING:
    from . import plot
    from .accuracy import assess, reference_sample
    from .classifier import SceneClassifier
    from .errors import LdtsaError
    from .io.outputs.output import write
    from .io.scenes import open_scene
    from .labels import open_labels, sample, split_labels
    from .ldtsa.estimator import LDTSA
    from .suggestion import suggest
else:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return import_module(".plot", __name__)
        if name in _HOMES:
            return getattr(import_module(f".{_HOMES[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
