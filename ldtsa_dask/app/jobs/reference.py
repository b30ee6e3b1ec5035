"""`ldtsa reference`: a stratified random sample of a map."""

from __future__ import annotations

from ...accuracy import reference_sample
from ...io.outputs.targets import require_apart, require_visible
from ...io.scenes import open_layer
from ...io.storage import absolute
from ...parallel.lazy import urls_of
from .. import recipe
from ..cluster import scheduler_for
from ..console import say, show_plan
from .assess import plan_of_reading
from .points import CLASS_COLUMN, require_replaceable, write_points


def reference(job: recipe.Reference) -> None:
    output = absolute(job.output)
    require_replaceable(output, job.overwrite)
    classes = open_layer(job.map)
    require_apart(output, urls_of(classes))
    plan = plan_of_reading(classes)
    if job.dry_run:
        show_plan(plan)
        return
    with scheduler_for(job.cluster, plan):
        require_visible(urls_of(classes))
        points = reference_sample(classes, job.n, minimum=job.minimum, random_state=job.random_state)
    require_replaceable(output, job.overwrite, points.columns)  # it may have been edited meanwhile
    write_points(points, output)
    say(
        f"Wrote {len(points):,} points to {job.output}. Fill in the column `{CLASS_COLUMN}` of every one, "
        "and give the file to `ldtsa assess` with --probability-sample."
    )
