"""Describe a scene, a model or a partly written output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from dask.utils import format_bytes

from ..errors import listing
from ..io.outputs import store
from ..io.outputs.model_file import is_model
from ..io.scenes import open_layer, open_scene
from ..io.storage import absolute, exists, file_name
from ..model.mapper import OUTPUTS
from ..parallel.lazy import raster_of, urls_of
from ..scene.arrays import bands_of, grid_of, legend_of
from . import folder


def describe(paths: Sequence[str], scene_options: dict[str, Any]) -> dict[str, str]:
    """What is at a path, in a few lines. With options for `open_scene`, a result is opened as a scene."""
    url = absolute(paths[0])
    if len(paths) > 1:
        return scene_facts(open_scene(paths, **scene_options))
    if exists(f"{url}/{folder.RECIPE}"):
        return _folder_facts(url)
    for place in (url, url + store.STAGING):
        if (progress := store.progress(place)) is not None:
            return _unfinished(*progress)
    if is_model(url):
        from ..classifier import SceneClassifier

        return {"kind": "model"} | SceneClassifier.load(url).facts()
    attrs = store.attributes(url) or {}
    if "ldtsa_model" in attrs and not scene_options:
        return _result_facts(url, attrs)
    return scene_facts(open_scene(paths[0], **scene_options))


def _unfinished(done: int, total: int) -> dict[str, str]:
    return {
        "kind": "unfinished output",
        "progress": f"{done:,} of {total:,} tiles ({done / max(total, 1):.0%})",
        "remedy": "repeat the command that began it",
    }


def _folder_facts(url: str) -> dict[str, str]:
    for place in (f"{url}/{folder.NEXT}", url):
        if exists(f"{place}/{folder.RECIPE}") and not exists(f"{place}/{folder.REPORT}"):
            result = f"{place}/{folder.RESULT}"
            tiles = (store.attributes(result) or {}).get("ldtsa_tiles", 0)
            return _unfinished(*store.progress(result) or (tiles, tiles))
    return describe([f"{url}/{folder.RESULT}"], {})


def _result_facts(url: str, attrs: dict) -> dict[str, str]:
    names = [name for name in OUTPUTS if name in attrs["ldtsa_members"]]
    facts = {"kind": "complete result", "variables": listing(names), "model": attrs["ldtsa_model"]}
    if "classes" in names and (legend := legend_of(open_layer(url))):
        facts["classes"] = f"{len(legend.codes)}: {listing(legend.names)}"
    return facts | _grid_facts(open_scene(url, variable=names[0]))


def _grid_facts(array: xr.DataArray) -> dict[str, str]:
    grid = grid_of(array)
    t = grid.transform
    return {
        "size": f"{grid.height:,} x {grid.width:,} pixels",
        "crs": listing([":".join(grid.crs.to_authority() or ()) or grid.crs.to_proj4()])
        if grid.crs
        else "none",
        "pixel": f"{np.hypot(t.a, t.d):g} x {np.hypot(t.b, t.e):g}" + ", rotated" * grid.rotated,
        "bounds": ", ".join(f"{edge:.10g}" for edge in grid.bounds),
    }


def scene_facts(scene: xr.DataArray) -> dict[str, str]:
    """A scene in a few lines, from its metadata alone."""
    bands, tiling = bands_of(scene), raster_of(scene).tiling

    def distinct(values: np.ndarray) -> str:
        return listing(f"{value:g}" for value in np.unique(values))

    spectrum = f", named {listing(bands.labels, 6)}" if bands.named else ""
    if bands.wavelengths is not None:
        spectrum = f", {np.nanmin(bands.wavelengths):g} to {np.nanmax(bands.wavelengths):g} nm"
    facts = {"kind": "scene", "files": listing(map(file_name, urls_of(scene)), 2)} | _grid_facts(scene)
    facts["bands"] = f"{len(bands)}{spectrum}"
    if not bands.good.all():
        facts["flagged bad"] = listing(map(bands.describe, np.flatnonzero(~bands.good)), 4)
    return facts | {
        "stored as": f"{scene.dtype}, {format_bytes(scene.nbytes)} uncompressed",
        "scale, offset": f"{distinct(bands.scale)}; {distinct(bands.offset)}",
        "nodata": distinct(bands.nodata).replace("nan", "NaN" if scene.dtype.kind == "f" else "none"),
        "tiles": f"{len(tiling):,} of {tiling.size[0]} x {tiling.size[1]} pixels",
    }
