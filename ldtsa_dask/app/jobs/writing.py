"""Write a job's lazy results to its output."""

from __future__ import annotations

from collections import Counter

import xarray as xr

from ...errors import listing
from ...io.outputs.output import write, write_and_count
from .. import recipe
from ..cluster import scheduler_for
from ..console import say, show_plan


def write_results(job: recipe.OnScene, results: xr.Dataset) -> Counter[str]:
    """Write them or, for a dry run, show the plan. Returns what was counted in the tiles."""
    results = results.assign_attrs(ldtsa_recipe=job.resolved())
    plan = write(results, job.output, overwrite=job.overwrite, dry_run=True)
    if job.dry_run:
        show_plan(plan)
        return Counter()
    with scheduler_for(job.cluster, plan):
        _, counts = write_and_count(results, job.output, job.overwrite)
    size = f"{results.sizes['y']:,} x {results.sizes['x']:,} pixels"
    say(f"Wrote {listing(results)} to {job.output} ({size}).")
    return counts


def describe_fills(pixels: int) -> str:
    """A sentence on the undeclared fill pixels, or nothing if there are none."""
    if not pixels:
        return ""
    return f"{pixels:,} pixels hold an undeclared fill value in every band, and were left as nodata."
