"""One acquisition, as its band files and quality layers, and how they become one source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np

from ...errors import LdtsaError, listing
from ...scene.bands import Bands
from ...scene.grid import Grid, Window
from ...scene.sensors import SensorBand
from ...scene.source import Source
from ...scene.spectral import storable
from ...scene.views.declared import described_as
from .. import storage
from .flags import Rule, flags
from .parts import concatenated, joined, regridded, same_footprint

SURFACE = "surface reflectance"
TOP_OF_ATMOSPHERE = "top-of-atmosphere values"
_SAMPLE_SIDE = 256
#: No reflectance is this high, even in per cent.
_ABOVE_PERCENT = 200


@dataclass
class Acquisition:
    """What a delivery or a STAC item holds.

    Attributes
    ----------
    name : its identifier, for messages.
    product : what kind it is, such as "Landsat 8 Level-2".
    layers : the band files, each with the meaning of its values, in the order of the scene's bands.
    sensor : the table in which the layers' labels are found, for a multispectral product.
    quantity : `SURFACE` or `TOP_OF_ATMOSPHERE`, if that is known.
    """

    name: str
    product: str
    time: np.datetime64 | None
    layers: list[Source]
    quality: list[tuple[Source, Rule]] = field(default_factory=list)
    sensor: dict[str, SensorBand] | None = None
    quantity: str | None = None


def utc(text: Any) -> np.datetime64 | None:
    """An ISO 8601 date or time as NumPy has it, in UTC, or None for anything else.

    >>> str(utc("20230821T221941")), utc(None)
    ('2023-08-21T22:19:41', None)
    """
    try:
        time = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    if time.tzinfo is not None:
        time = time.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(time, "s")


def described(
    file: Source,
    label: str,
    wavelength: float | None,
    scale: float,
    offset: float,
    nodata: float,
    stated: Mapping[str, float] | None = None,
) -> Source:
    """A band file with the meaning that its product gives it.

    The product's scale no longer applies to a file that was converted since its delivery.
    A `stated` scale, offset or nodata overrules both.
    """
    own = file.bands
    if len(own) != 1:
        name = storage.file_name(file.urls[0])
        raise LdtsaError(f"By its name, {name} is one band of a product, but it has {len(own)}. Rename it.")
    values = {"scale": scale, "offset": offset, "nodata": nodata}
    converted = "scale" not in (stated or {}) and is_converted(file)
    if converted:
        values |= {"scale": own.scale[0], "offset": own.offset[0]}
    if not np.isnan(own.nodata[0]) or (converted and file.dtype.kind == "f"):
        values["nodata"] = own.nodata[0]
    return described_as(file, _one_band(label, wavelength, file.dtype, **values | dict(stated or {})))


@lru_cache(256)
def _one_band(
    label: str, wavelength: float | None, dtype: np.dtype, scale: float, offset: float, nodata: float
) -> Bands:
    """Cached, so that thousands of acquisitions hold and pickle one object a band."""
    wavelengths = None if wavelength is None else [wavelength]
    return Bands.of(1, [label], wavelengths, scale, offset, storable(nodata, dtype))


def is_converted(file: Source) -> bool:
    """Whether a file no longer holds a product's bare digital numbers.

    Many programs write floats whatever they read, so for floats the values have to tell.
    """
    if np.any(file.bands.scale != 1) or np.any(file.bands.offset != 0):
        return True
    if file.dtype.kind != "f":
        return False
    for values in samples_of(file):
        whole = np.array_equal(values, np.round(values))
        if values.max() > (1 if whole else _ABOVE_PERCENT):
            return False
    return True


def samples_of(file: Source) -> Iterator[np.ndarray]:
    """The positive values of a file's first band in a few windows, each of which has some."""
    spare_rows = max(0, file.grid.height - _SAMPLE_SIDE)
    spare_cols = max(0, file.grid.width - _SAMPLE_SIDE)
    # The middle and the corners: the edge of a swath can leave most of a granule empty.
    places = [(0.5, 0.5), (0, 0), (1, 1), (0, 1), (1, 0)]
    for top, left in dict.fromkeys(
        (int(down * spare_rows), int(across * spare_cols)) for down, across in places
    ):
        window = Window(top, left, top + _SAMPLE_SIDE, left + _SAMPLE_SIDE).clipped(file.grid.window)
        values = file.read(window, slice(0, 1))
        measured = values[(values > 0) & ~file.bands.take([0]).filled(values)]
        if measured.size:
            yield measured


def as_sources(acquisitions: Sequence[Acquisition]) -> list[Source]:
    """One source for each acquisition, with bands that they all share."""
    _check_one_quantity(acquisitions)
    return [_as_source(acquisition) for acquisition in _on_shared_bands(acquisitions)]


def _check_one_quantity(acquisitions: Sequence[Acquisition]) -> None:
    examples = {acquisition.quantity: acquisition for acquisition in acquisitions}
    if SURFACE in examples and TOP_OF_ATMOSPHERE in examples:
        raise LdtsaError(
            f"{examples[SURFACE].name} holds {SURFACE} and {examples[TOP_OF_ATMOSPHERE].name} holds "
            f"{TOP_OF_ATMOSPHERE}, which one model cannot map together. Give products of one level."
        )


def _on_shared_bands(acquisitions: Sequence[Acquisition]) -> Sequence[Acquisition]:
    """Acquisitions of sensors that number their bands differently, on the colours that all have."""
    numberings = set()
    for acquisition in acquisitions:
        if acquisition.sensor is None:
            return acquisitions
        numberings.add(tuple((label, band.common_name) for label, band in acquisition.sensor.items()))
    if len(numberings) < 2:
        return acquisitions
    colours = [_by_common_name(acquisition) for acquisition in acquisitions]
    shared = [name for name in colours[0] if all(name in layers for layers in colours)]
    if not shared:
        products = listing(dict.fromkeys(acquisition.product for acquisition in acquisitions))
        raise LdtsaError(f"The files given of {products} have no band in common. Give one product's.")
    return [
        replace(acquisition, layers=[_renamed(layers[name], name) for name in shared])
        for acquisition, layers in zip(acquisitions, colours, strict=True)
    ]


def _by_common_name(acquisition: Acquisition) -> dict[str, Source]:
    assert acquisition.sensor is not None
    layers = {}
    for layer in acquisition.layers:
        label = str(layer.bands.labels[0])
        name = acquisition.sensor[label].common_name if label in acquisition.sensor else label
        # Sentinel-2's narrow near infrared follows its broad one, and replaces it: it is Landsat 8's band.
        layers["nir" if name == "nir08" else name] = layer
    return layers


def _renamed(layer: Source, name: str) -> Source:
    return replace(layer, bands=replace(layer.bands, labels=(name,)))


def _as_source(acquisition: Acquisition) -> Source:
    finest = min(acquisition.layers, key=lambda layer: abs(layer.grid.transform.determinant))
    layers = [_on_grid(layer, finest) for layer in acquisition.layers]
    quality = [(_on_grid(layer, finest), rule) for layer, rule in acquisition.quality]
    bands = concatenated([layer.bands for layer in layers], separate=len(layers) > 1)
    return replace(
        joined(layers, bands),
        grid=finest.grid,
        block=finest.block,
        attrs={"product": acquisition.product},
        time=acquisition.time,
        quality=flags(quality),
    )


def _on_grid(layer: Source, finest: Source) -> Source:
    if layer.grid == finest.grid:
        return layer
    if not same_footprint(layer.grid, finest.grid):
        raise LdtsaError(
            f"{storage.file_name(layer.urls[0])} covers {_extent(layer.grid)} and "
            f"{storage.file_name(finest.urls[0])} covers {_extent(finest.grid)}; the layers of one product "
            "share a footprint. Crop them alike, or move the odd one away."
        )
    return regridded(layer, finest.grid)


def _extent(grid: Grid) -> str:
    return "({:.8g}, {:.8g}, {:.8g}, {:.8g})".format(*grid.bounds) + f" in {grid.crs}"
