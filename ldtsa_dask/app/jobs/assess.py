"""`ldtsa assess`: the accuracy and class areas of a map."""

from __future__ import annotations

import json
from typing import Any

from ... import accuracy
from ...io.outputs.targets import require_apart, require_free_file, require_visible, write_text
from ...io.scenes import open_layer
from ...io.storage import absolute
from ...parallel.lazy import raster_of, urls_of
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
    plan = TileWork({"classes": raster_of(classes)}).plan(written=0)
    if job.dry_run:
        show_plan(plan)
        return
    with scheduler_for(job.cluster, plan):
        require_visible(urls_of(classes))
        assessment = accuracy.assess(classes, labels, probability_sample=job.probability_sample)
    if job.output:
        write_json(absolute(job.output), assessment.to_dict())
    say(assessment)


def write_json(url: str, values: dict[str, Any]) -> None:
    write_text(url, json.dumps(values, indent=1, ensure_ascii=False, allow_nan=False) + "\n")
