"""`ldtsa suggest`: the places to label next."""

from __future__ import annotations

from dataclasses import replace

from ... import suggestion
from ...classifier import SceneClassifier
from ...io.outputs.targets import require_apart, require_visible
from ...io.storage import absolute
from ...parallel.lazy import urls_of
from .. import recipe
from ..cluster import scheduler_for
from ..console import say, show_plan
from .inputs import scene_of
from .points import CLASS_COLUMN, require_replaceable, write_points


def suggest(job: recipe.Suggest) -> None:
    output = absolute(job.output)
    require_replaceable(output, job.overwrite)
    model = SceneClassifier.load(job.model)
    scene = scene_of(job)
    require_apart(output, [job.model, *urls_of(scene)])
    plan = model.plan(scene, len(model.classes_))
    if job.dry_run:
        show_plan(replace(plan, bytes_out=0))
        return
    with scheduler_for(job.cluster, plan):
        require_visible(urls_of(scene))
        points = suggestion.suggest(model, scene, job.n, within=job.within)
    require_replaceable(output, job.overwrite, points.columns)  # it may have been edited meanwhile
    write_points(points, output)
    say(
        f"Wrote {len(points):,} places to {job.output}. Fill in the column `{CLASS_COLUMN}`, and give "
        "the file as one more --labels."
    )
