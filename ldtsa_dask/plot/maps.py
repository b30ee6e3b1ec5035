"""Scenes and results drawn in their own coordinates. A lazy array of any size takes a bounded read."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import xarray as xr

from ..errors import LdtsaError, listing
from ..io.scenes import open_layer, open_scene
from ..labels.layers import as_layer
from . import canvas, pictures
from .frame import Frame, Ruler
from .overview import overview

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Along an axis with breaks, at most this many stretches get a tick.
_MOST_TICKS = 5


def rgb(
    scene: Any,
    wavelengths: Sequence[float] | None = None,
    *,
    bands: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A scene in true or false colour. Of a scene of time steps, the middle one is shown.

    Parameters
    ----------
    scene : DataArray, or whatever else `open_scene` takes
    wavelengths : three in nm, shown as red, green and blue, such as (860, 650, 550)
        By default true colour, found by wavelength or by Sentinel-2's and Landsat's band names. A scene
        that has no visible bands is shown in three that are spread over it.
    bands : three band labels, in place of wavelengths

    Examples
    --------
    >>> import numpy as np
    >>> values = np.random.default_rng(0).random((4, 20, 30))
    >>> scene = xr.DataArray(values, {"band": ["B02", "B03", "B04", "B08"]}, ("band", "y", "x"))
    >>> rgb(scene).get_title()
    'Bands B04, B03, B02'
    """
    return _draw(ax, pictures.of_scene(open_scene(scene), wavelengths, bands))


def components(components: Any, which: Sequence[int] | None = None, *, ax: Axes | None = None) -> Axes:
    """The result of `transform` as colour.

    Parameters
    ----------
    components : DataArray of (component, y, x), or a Dataset or zarr result that has one
    which : up to three components, counted from 1; by default the first

    Examples
    --------
    >>> import numpy as np
    >>> reduced = xr.DataArray(np.random.default_rng(0).random((5, 20, 30)), dims=("component", "y", "x"))
    >>> components(reduced, which=(1, 2, 4)).get_title()
    'Components 1, 2, 4'
    """
    if not isinstance(components, xr.DataArray):
        components = open_scene(components, variable="components")
    components = _variable(components, "components", 3)
    known = range(1, len(components) + 1)
    which = known[:3] if which is None else which
    if not 1 <= len(which) <= 3 or not set(which) <= set(known):
        raise LdtsaError(f"which is {which!r}; expected up to three numbers from 1 to {len(known)}.")
    return _draw(ax, pictures.of_components(components, which))


def classes(classes: Any, *, legend: bool = True, ax: Axes | None = None) -> Axes:
    """A class map or label raster in its own colours.

    Parameters
    ----------
    classes : DataArray or NumPy array of (y, x), a Dataset that has "classes", or a file
    legend : whether to list the classes beside the map

    Examples
    --------
    >>> import numpy as np
    >>> ax = classes(np.array([[1, 1, 2], [0, 3, 3]]))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['1', '2', '3']
    """
    layer = as_layer(classes)
    picture, entries, counts = pictures.of_classes(overview(layer.array), layer)
    ax = _draw(ax, picture)
    if legend:
        canvas.add_legend(ax, entries, counts)
    return ax


def confidence(confidence: Any, *, ax: Axes | None = None) -> Axes:
    """The probability of each pixel's class, on a fixed scale from 0 to 1.

    Parameters
    ----------
    confidence : DataArray of (y, x), a Dataset or zarr result that has "confidence", or its GeoTIFF

    Examples
    --------
    >>> confidence(xr.DataArray([[0.4, 0.9], [1.0, 0.7]], dims=("y", "x"))).get_title()
    'Confidence'
    """
    return _measure(ax, confidence, "confidence", pictures.CONFIDENCE, "Probability of the mapped class")


def novelty(novelty: Any, *, ax: Axes | None = None) -> Axes:
    """How unlike all training spectra each pixel is, on a fixed scale that ends where unknown begins.

    Parameters
    ----------
    novelty : DataArray of (y, x), a Dataset or zarr result that has "novelty", or its GeoTIFF

    Examples
    --------
    >>> novelty(xr.DataArray([[0.2, 0.9], [7.0, 0.4]], dims=("y", "x"))).get_title()
    'Novelty'
    """
    label = "Novelty (1: edge of the training spectra)"
    return _measure(ax, novelty, "novelty", pictures.NOVELTY, label, extend="max")


def _measure(ax: Axes | None, given: Any, name: str, ramp: pictures.Ramp, label: str, **bar: Any) -> Axes:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    if not isinstance(given, xr.DataArray | xr.Dataset):
        given = open_layer(given, variable=name)
    ax = _draw(ax, pictures.of_measure(overview(_variable(given, name)), ramp, name))
    scale = ScalarMappable(Normalize(0, ramp.top), LinearSegmentedColormap.from_list("", ramp.colours))
    ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=label, **bar)
    return ax


def _variable(given: xr.DataArray | xr.Dataset, name: str, ndim: int = 2) -> xr.DataArray:
    if isinstance(given, xr.Dataset):
        if name not in given:
            raise LdtsaError(
                f"This Dataset has {listing(given)}; expected a variable {name!r}. Ask `apply` for it."
            )
        given = given[name]
    if given.ndim == ndim + 1 and 1 in given.shape:  # as rioxarray opens a one-band file
        given = given.squeeze(given.dims[given.shape.index(1)])
    if given.ndim != ndim or not {"y", "x"} <= set(given.dims):
        expected = "y, x" if ndim == 2 else "component, y, x"
        raise LdtsaError(
            f"The array has dimensions ({listing(given.dims)}); expected {name} as ({expected})."
        )
    return given if given.dims[-2:] == ("y", "x") else given.transpose(..., "y", "x")


def _draw(ax: Axes | None, picture: pictures.Picture) -> Axes:
    ax = canvas.axes(ax, (8, 6))
    frame = picture.frame
    style: dict[str, Any] = {"origin": "upper", "interpolation": "nearest"}
    if frame.layout.broken:
        ax.imshow(picture.rgba, extent=(0, 1, 0, 1), transform=ax.transAxes, aspect="auto", **style)
        _break_axes(ax, frame)
    else:
        ax.imshow(picture.rgba, extent=frame.extent, aspect=frame.aspect, **style)
        ax.locator_params(nbins=4)
    x_name, y_name = _axis_names(frame)
    ax.set(xlabel=f"{x_name}\n{picture.note}".strip(), ylabel=y_name)
    ax.set_title(picture.title[:1].upper() + picture.title[1:], **canvas.literal([picture.title]))
    ax.ticklabel_format(style="plain", useOffset=False)
    return ax


def _break_axes(ax: Axes, frame: Frame) -> None:
    """Squeeze the stretches that the picture leaves out, so that map coordinates still land right."""
    left, right, bottom, top = frame.extent
    ax.set_xscale("function", functions=_scale_of(frame.x))
    ax.set_yscale("function", functions=_scale_of(frame.y))
    for axis, ruler in ((ax.xaxis, frame.x), (ax.yaxis, frame.y)):
        middles = ruler.coordinates.reshape(-1, 2).mean(axis=1)
        axis.set_ticks(middles[:: math.ceil(len(middles) / _MOST_TICKS)])
    ax.set(xlim=(left, right), ylim=(bottom, top))
    ax.set_box_aspect(1 / frame.ratio)


def _scale_of(ruler: Ruler) -> tuple[Callable, Callable]:
    """A ruler's two directions, as the rising functions that matplotlib needs."""
    if ruler.coordinates[0] > ruler.coordinates[-1]:
        ruler = ruler._replace(shares=1 - ruler.shares)
    return ruler.share_of, ruler.coordinate_of


def _axis_names(frame: Frame) -> tuple[str, str]:
    crs = frame.layout.grid.crs
    if crs is None:
        return "x", "y"
    if crs.is_geographic:
        return "Longitude (°)", "Latitude (°)"
    return f"Easting ({crs.linear_units})", f"Northing ({crs.linear_units})"
