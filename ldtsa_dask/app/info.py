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
from ..io.scenes import SeveralDates, open_layer, open_scene
from ..io.storage import absolute, exists, file_name
from ..model.layers import LAYERS
from ..parallel.lazy import raster_of, urls_of
from ..scene.arrays import bands_of, grid_of, legend_of
from . import folder

_DATES_LISTED = 4


def describe(paths: Sequence[str], scene_options: dict[str, Any]) -> dict[str, str]:
    """What is at a path, in a few lines. With options for `open_scene`, a result is opened as a scene."""
    url = absolute(paths[0])
    if len(paths) > 1:
        return _describe_scene(paths, scene_options)
    if exists(f"{url}/{folder.RECIPE}"):
        progress = folder.progress(url)
        return _unfinished(*progress) if progress else describe([f"{url}/{folder.RESULT}"], {})
    for place in (url, url + store.STAGING):
        progress = store.progress(place)
        if progress is not None:
            return _unfinished(*progress)
    if is_model(url):
        from ..classifier import SceneClassifier

        return {"kind": "model"} | SceneClassifier.load(url).facts()
    attrs = store.attributes(url) or {}
    if "ldtsa_model" in attrs and not scene_options:
        return _result_facts(url, attrs)
    return _describe_scene(paths[0], scene_options)


def _describe_scene(source: str | Sequence[str], options: dict[str, Any]) -> dict[str, str]:
    try:
        return scene_facts(open_scene(source, **options))
    except SeveralDates:
        # Their median has the bands and the grid of one date.
        facts = scene_facts(open_scene(source, **options, time="median"))
        return facts | {"to use it": "give --time median, stack, or a step such as 1MS"}


def _unfinished(done: int, total: int) -> dict[str, str]:
    return {
        "kind": "unfinished output",
        "progress": f"{done:,} of {total:,} tiles ({done / max(total, 1):.0%})",
        "remedy": "repeat the command that began it",
    }


def _result_facts(url: str, attrs: dict) -> dict[str, str]:
    names = [name for name in LAYERS if name in attrs["ldtsa_members"]]
    facts = {"kind": "complete result", "variables": listing(names), "model": attrs["ldtsa_model"]}
    legend = legend_of(open_layer(url)) if "classes" in names else None
    if legend:
        facts["classes"] = f"{len(legend.codes)}: {listing(legend.names)}"
    return facts | _grid_facts(open_scene(url, variable=names[0]))


def _grid_facts(array: xr.DataArray) -> dict[str, str]:
    grid = grid_of(array)
    crs = "none"
    if grid.crs:
        authority = grid.crs.to_authority()
        crs = ":".join(authority) if authority else grid.crs.to_proj4()
    transform = grid.transform
    pixel = f"{np.hypot(transform.a, transform.d):g} x {np.hypot(transform.b, transform.e):g}"
    if grid.rotated:
        pixel += ", rotated"
    return {
        "size": f"{grid.height:,} x {grid.width:,} pixels",
        "crs": crs,
        "pixel": pixel,
        "bounds": ", ".join(f"{edge:.10g}" for edge in grid.bounds),
    }


def _delivery_facts(attrs: dict) -> dict[str, str]:
    """The product, dates and masks, each only where the scene has one."""
    facts = {}
    if "product" in attrs:
        facts["product"] = str(attrs["product"])
    dates = np.atleast_1d(attrs.get("dates", []))
    if len(dates) > _DATES_LISTED:
        facts["dates"] = f"{len(dates)}: {dates[0]} to {dates[-1]}"
    elif len(dates):
        facts["dates"] = f"{len(dates)}: {listing(dates)}"
    if "masked_by" in attrs:
        facts["masked by"] = str(attrs["masked_by"])
    return facts


def _distinct(values: np.ndarray) -> str:
    return listing(f"{value:g}" for value in np.unique(values))


def scene_facts(scene: xr.DataArray) -> dict[str, str]:
    """A scene in a few lines, from its metadata alone."""
    facts = {"kind": "scene", "files": listing(map(file_name, urls_of(scene)), 2)}
    facts |= _delivery_facts(scene.attrs)
    facts |= _grid_facts(scene)

    bands = bands_of(scene)
    facts["bands"] = str(len(bands))
    if bands.wavelengths is not None:
        facts["bands"] += f", {np.nanmin(bands.wavelengths):g} to {np.nanmax(bands.wavelengths):g} nm"
    if bands.named:
        facts["bands"] += f", named {listing(bands.labels, 6)}"
    if not bands.good.all():
        facts["flagged bad"] = listing(map(bands.describe, np.flatnonzero(~bands.good)), 4)

    tiling = raster_of(scene).tiling
    return facts | {
        "stored as": f"{scene.dtype}, {format_bytes(scene.nbytes)} uncompressed",
        "scale, offset": f"{_distinct(bands.scale)}; {_distinct(bands.offset)}",
        "nodata": _distinct(bands.nodata).replace("nan", "NaN" if scene.dtype.kind == "f" else "none"),
        "tiles": f"{len(tiling):,} of {tiling.size[0]} x {tiling.size[1]} pixels",
    }
