"""`ldtsa assess`: the accuracy and class areas of a map."""

from __future__ import annotations

import json

import xarray as xr

from ... import accuracy
from ...io.outputs.targets import require_apart, require_free_file, require_visible, write_text
from ...io.scenes import open_layer
from ...io.storage import absolute
from ...parallel.lazy import raster_of, urls_of
from ...parallel.memory import Plan
from ...parallel.writing import TileWork
from .. import recipe
from ..cluster import scheduler_for
from ..console import say, show_plan
from .inputs import labels_of


def assess(job: recipe.Assess) -> None:
    classes = open_layer(job.map)
    labels = labels_of(job, job.labels)
    if job.output:
        require_apart(absolute(job.output), [*urls_of(classes), *labels.urls])
        require_free_file(absolute(job.output), job.overwrite)
    plan = plan_of_reading(classes)
    if job.dry_run:
        show_plan(plan)
        return
    with scheduler_for(job.cluster, plan):
        require_visible(urls_of(classes))
        assessment = accuracy.assess(classes, labels, probability_sample=job.probability_sample)
    if job.output:
        text = json.dumps(assessment.to_dict(), indent=1, ensure_ascii=False, allow_nan=False)
        write_text(absolute(job.output), text + "\n")
    say(assessment)


def plan_of_reading(classes: xr.DataArray) -> Plan:
    return TileWork({"classes": raster_of(classes)}).plan(written=0)
