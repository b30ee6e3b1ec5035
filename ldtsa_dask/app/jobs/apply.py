"""`ldtsa predict` and `ldtsa transform`: a saved model on a scene."""

from __future__ import annotations

from ...accuracy.unknown import describe_unknown
from ...classifier import SceneClassifier
from ...io.outputs.output import is_tiff
from ...io.outputs.targets import require_apart
from ...io.storage import absolute
from .. import recipe
from ..console import say
from .inputs import scene_of
from .writing import describe_fills, write_results


def transform(job: recipe.Transform) -> None:
    _apply(job, ["components"])


def predict(job: recipe.Predict) -> None:
    asked = [layer for layer in ("probabilities", "novelty") if getattr(job, layer)]
    if is_tiff(job.output):
        _apply(job, asked or ["classes"])
    else:
        _apply(job, ["classes", "confidence", *asked])


def _apply(job: recipe.Transform, layers: list[str]) -> None:
    require_apart(absolute(job.output), [job.model])
    model = SceneClassifier.load(job.model)
    counts = write_results(job, model.apply(scene_of(job), layers))
    if counts["fills"]:
        say(describe_fills(counts["fills"]))
    if "unknown" in counts:
        say(describe_unknown(counts["unknown"], counts["mapped"]))
