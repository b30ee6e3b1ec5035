"""`ldtsa predict` and `ldtsa transform`: a saved model on a scene."""

from __future__ import annotations

from ...accuracy.unknown import describe_unknown
from ...classifier import SceneClassifier
from ...errors import LdtsaError
from ...io.outputs.output import is_tiff
from ...io.outputs.targets import require_apart
from ...io.storage import absolute
from .. import recipe
from ..console import say
from .inputs import scene_of
from .writing import describe_fills, write_results


def transform(job: recipe.Transform) -> None:
    _apply(job, _load(job), ["components"])


def predict(job: recipe.Predict) -> None:
    model = _load(job)
    if job.unknown and model.model_.novelty is None:
        raise LdtsaError(f"{job.model} is of format 1, which cannot tell unknown pixels. Fit it again.")
    if job.unknown is not None:
        model.set_params(unknown=job.unknown)
    asked = [layer for layer in ("probabilities", "novelty") if getattr(job, layer)]
    if is_tiff(job.output):
        _apply(job, model, asked or ["classes"])
    else:
        _apply(job, model, ["classes", "confidence", *asked])


def _load(job: recipe.Transform) -> SceneClassifier:
    require_apart(absolute(job.output), [job.model])
    return SceneClassifier.load(job.model)


def _apply(job: recipe.Transform, model: SceneClassifier, layers: list[str]) -> None:
    counts = write_results(job, model.apply(scene_of(job), layers))
    if counts["fills"]:
        say(describe_fills(counts["fills"]))
    if model.unknown and "classes" in layers and not job.dry_run:
        say(describe_unknown(counts["unknown"], counts["mapped"]))
