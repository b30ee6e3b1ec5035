"""The names that model files use, and the models of earlier formats.

A file never names a Python class, field or module of this package, so any of those may be renamed. Only the
right-hand sides here change with them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ...kernels.smoothing import Filter
from ...ldtsa.estimator import LDTSA
from ...model.ensemble import Ensemble, Forest, LandmarkClassifier, Member
from ...model.health import Brightness
from ...model.model import Branch, Calibration, Context, Importance, Model
from ...model.novelty import Novelty
from ...model.projection import Projection
from ...scene.bands import Bands
from ...scene.legend import Legend

FORMAT = 2


class Part(NamedTuple):
    """What builds a stored part, and the argument that each of its stored fields gives."""

    build: Callable[..., Any]
    fields: dict[str, str]


def _part(build: Callable[..., Any], same: str, **renamed: str) -> Part:
    """`same` lists the fields whose names in Python are still those in the file."""
    return Part(build, {name: name for name in same.split()} | renamed)


PARTS = {
    "Bands": _part(Bands, "labels wavelengths scale offset nodata good separate"),
    "Branch": _part(Branch, "reducer classifier"),
    "Brightness": _part(Brightness, "typical highest"),
    "Calibration": _part(Calibration, "sharpness decay"),
    "Context": _part(Context, "guide filter branch novelty"),
    "Ensemble": _part(Ensemble, "members"),
    "Filter": _part(Filter, "steps tolerances power"),
    "Forest": _part(Forest, "rows thresholds leaves shares"),
    "Head": _part(LandmarkClassifier, "landmarks gamma weights"),
    "Importance": _part(Importance, "bands components spread"),
    "Legend": _part(Legend, "codes names colours"),
    "Member": _part(Member, "features classifier weight"),
    "Model": _part(
        Model,
        "bands band_index centre brightness legend reducer n_components per_pixel context calibration "
        "novelty importance settings",
    ),
    "Novelty": _part(Novelty, "features units explained prototypes radii"),
    "Projection": _part(Projection, "centre matrix"),
}

#: Our classes inside a user's estimator, which skops stores: the module that files name, and the class.
SKOPS_CLASSES = {"ldtsa_dask.estimator": LDTSA}


def _model_of_format_1(features: Any, classifier: Any, context: dict[str, Any] | None, **same: Any) -> Model:
    """Format 1 has one reducer and one classifier, and calibrates only what it smooths."""
    branch = Branch(features, classifier)
    if isinstance(classifier, LandmarkClassifier):
        if isinstance(features, Projection) and context is None:
            branch = Branch(None, Ensemble((Member(features, classifier),)))
        else:
            identity = Projection.identity(classifier.landmarks.shape[1])
            branch = Branch(features, Ensemble((Member(identity, classifier),)))
    same |= {"novelty": None, "importance": None}
    if context is None:
        return Model(per_pixel=branch, context=None, calibration=None, **same)
    smoothed = Context(context["guide"], context["filter"], branch, novelty=None)
    calibration = None if context["sharpness"] == 1 else Calibration(context["sharpness"], decay=0.0)
    return Model(per_pixel=None, context=smoothed, calibration=calibration, **same)


#: The parts of every format that can be read.
PARTS_BY_FORMAT = {
    FORMAT: PARTS,
    1: PARTS
    | {
        "Context": _part(dict, "guide filter sharpness"),
        "Model": _part(
            _model_of_format_1,
            "bands band_index centre brightness legend reducer n_components features classifier context "
            "settings",
        ),
    },
}
