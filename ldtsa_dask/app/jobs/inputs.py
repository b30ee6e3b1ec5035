"""Open what a job names."""

from __future__ import annotations

from typing import TYPE_CHECKING

import xarray as xr

from ...io.scenes import open_scene
from .. import recipe

if TYPE_CHECKING:
    from ...labels import Labels


def scene_of(job: recipe.OnScene) -> xr.DataArray:
    source = job.scene[0] if len(job.scene) == 1 else job.scene
    return open_scene(source, **job.for_open_scene())


def labels_of(job: recipe.WithLabels, paths: list[str], colours: str | dict | None = None) -> Labels:
    """The files, joined, as the job's options say to read labels."""
    from ...labels import open_labels

    return open_labels(
        paths[0] if len(paths) == 1 else paths,
        column=job.column,
        layer=job.layer,
        crs=job.labels_crs,
        variable=job.labels_variable,
        nodata=job.labels_nodata,
        colours=colours,
    )
