"""`ldtsa ingest`: any scene or mosaic to a zarr cube."""

from __future__ import annotations

from ...errors import LdtsaError, redact
from ...io.outputs.output import is_tiff
from .. import recipe
from .inputs import scene_of
from .writing import write_results


def ingest(job: recipe.Ingest) -> None:
    if is_tiff(job.output):
        raise LdtsaError(
            f"ingest writes zarr, but the output is {redact(job.output)}. End its name in .zarr."
        )
    write_results(job, scene_of(job).to_dataset(name="scene"))
