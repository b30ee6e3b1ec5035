"""Write a job's lazy results to its output."""

from __future__ import annotations

import xarray as xr

from ...errors import listing
from ...io.outputs.output import write
from .. import recipe
from ..cluster import scheduler_for
from ..console import say, show_plan


def write_results(job: recipe.OnScene, results: xr.Dataset) -> None:
    results = results.assign_attrs(ldtsa_recipe=job.resolved())
    plan = write(results, job.output, overwrite=job.overwrite, dry_run=True)
    if job.dry_run:
        show_plan(plan)
        return
    with scheduler_for(job.cluster, plan):
        write(results, job.output, overwrite=job.overwrite)
    size = f"{results.sizes['y']:,} x {results.sizes['x']:,} pixels"
    say(f"Wrote {listing(results)} to {job.output} ({size}).")
