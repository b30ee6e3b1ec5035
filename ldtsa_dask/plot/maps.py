"""Scenes and results drawn in their own coordinates. A lazy array of any size takes a bounded read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import xarray as xr

from ..errors import LdtsaError, listing
from ..io.scenes import open_layer, open_scene
from ..labels.layers import as_layer
from ..scene.arrays import grid_of, legend_attrs
from . import canvas, pictures

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def rgb(
    scene: Any,
    wavelengths: Sequence[float] | None = None,
    *,
    bands: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A scene in true or false colour.

    Parameters
    ----------
    scene : DataArray, or whatever else `open_scene` takes
    wavelengths : three in nm, shown as red, green and blue, such as (860, 650, 550)
        By default true colour, or three bands spread over a scene that has no visible ones.
    bands : three band labels, in place of wavelengths
    """
    scene = open_scene(scene)
    return _draw(ax, scene, pictures.of_scene(scene, wavelengths, bands))


def components(components: Any, which: Sequence[int] | None = None, *, ax: Axes | None = None) -> Axes:
    """The result of `transform` as colour.

    Parameters
    ----------
    components : DataArray of (component, y, x), or a Dataset or zarr result that has one
    which : up to three components, counted from 1; by default the first
    """
    if not isinstance(components, xr.DataArray):
        components = open_scene(components, variable="components")
    components = _variable(components, "components", 3)
    known = range(1, len(components) + 1)
    which = known[:3] if which is None else which
    if not 1 <= len(which) <= 3 or not set(which) <= set(known):
        raise LdtsaError(f"which is {which!r}; expected up to three numbers from 1 to {len(known)}.")
    return _draw(ax, components, pictures.of_components(components, which))


def classes(classes: Any, *, legend: bool = True, ax: Axes | None = None) -> Axes:
    """A class map or label raster in its own colours.

    Parameters
    ----------
    classes : DataArray or NumPy array of (y, x), a Dataset that has "classes", or a file
    legend : whether to list the classes beside the map
    """
    layer, nodata, legend_of_map = as_layer(classes)
    attrs = legend_attrs(legend_of_map) if legend_of_map else {}
    layer = layer.assign_attrs(attrs if nodata is None else attrs | {"nodata": nodata})
    picture, entries, counts = pictures.of_classes(layer)
    ax = _draw(ax, layer, picture)
    if legend:
        canvas.add_legend(ax, entries, counts)
    return ax


def confidence(confidence: Any, *, ax: Axes | None = None) -> Axes:
    """The probability of each pixel's class, on a fixed scale from 0 to 1.

    Parameters
    ----------
    confidence : DataArray of (y, x), or a Dataset or zarr result that has "confidence"
    """
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    if not isinstance(confidence, xr.DataArray | xr.Dataset):
        confidence = open_layer(confidence, variable="confidence")
    layer = _variable(confidence, "confidence")
    ax = _draw(ax, layer, pictures.of_confidence(layer))
    scale = ScalarMappable(
        Normalize(0, 1), LinearSegmentedColormap.from_list("", pictures.CONFIDENCE_COLOURS)
    )
    ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="Probability of the mapped class")
    return ax


def _variable(given: xr.DataArray | xr.Dataset, name: str, ndim: int = 2) -> xr.DataArray:
    if isinstance(given, xr.Dataset):
        if name not in given:
            raise LdtsaError(f"This Dataset has {listing(given)}; expected a variable {name!r}.")
        given = given[name]
    if given.ndim == ndim + 1 and 1 in given.shape:  # as rioxarray opens a one-band file
        given = given.squeeze(given.dims[given.shape.index(1)])
    if given.ndim != ndim or not {"y", "x"} <= set(given.dims):
        expected = "y, x" if ndim == 2 else "component, y, x"
        raise LdtsaError(
            f"The array has dimensions ({listing(given.dims)}); expected {name} as ({expected})."
        )
    return given if given.dims[-2:] == ("y", "x") else given.transpose(..., "y", "x")


def _draw(ax: Axes | None, array: xr.DataArray, picture: pictures.Picture) -> Axes:
    ax, view, crs = canvas.axes(ax, (8, 6)), picture.view, grid_of(array).crs
    ax.imshow(picture.rgba, extent=view.extent, aspect=view.aspect, origin="upper", interpolation="nearest")
    if crs is None:
        x, y = "x", "y"
    elif crs.is_geographic:
        x, y = "Longitude (°)", "Latitude (°)"
    else:
        x, y = (f"{axis} ({crs.linear_units})" for axis in ("Easting", "Northing"))
    ax.set(xlabel=f"{x}\n{view.note}".strip(), ylabel=y)
    ax.set_title(picture.title[:1].upper() + picture.title[1:], **canvas.literal([picture.title]))
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=4)
    return ax
