"""A season of Sentinel-2 items on both sides of a UTM zone's edge, with its labels and area of interest."""

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from affine import Affine

from tests.deliveries import Granule, item_collection, stac_item

EUROPE = "EPSG:3035"
#: The corner of the fields, in EUROPE. They lie across 12 degrees east, between zones 32 and 33.
WEST, NORTH = 4_457_100, 3_213_000
FIELD = 450
BANDS = ("blue", "green", "red", "nir", "swir16", "swir22")
#: Crops 0 and 1 look alike but in June.
_SPECTRA = np.random.default_rng(0).uniform(0.05, 0.45, (3, 3, len(BANDS)))
_SPECTRA[[0, 2], 1] = _SPECTRA[[0, 2], 0]
_SIDE = 72


def crop_at(xs, ys):
    """The crop, from 0 to 2, at places in EUROPE."""
    return (((xs - WEST) // FIELD + (NORTH - ys) // FIELD) % 3).astype(int)


def _item(folder, year, epsg, month, day, cloud):
    corner_x = WEST - 200 if epsg == 32632 else WEST + 1200
    corner = (
        np.round(
            np.divide(
                pyproj.Transformer.from_crs(EUROPE, epsg, always_xy=True).transform(corner_x, NORTH + 200), 60
            )
        )
        * 60
    )
    rows, cols = np.indices((_SIDE, _SIDE)) + 0.5
    to_europe = pyproj.Transformer.from_crs(epsg, EUROPE, always_xy=True)
    crops = crop_at(*to_europe.transform(corner[0] + 30 * cols, corner[1] - 30 * rows))
    values = _SPECTRA[month - 5][crops] + np.random.default_rng(day).normal(
        0, 0.004, (_SIDE, _SIDE, len(BANDS))
    )
    values[cloud] = 0.8
    classes = np.full((_SIDE, _SIDE), 4, "uint8")
    classes[cloud] = 9
    # One zone's files have ESA's offset, and the other's do not.
    offset = -0.1 if epsg == 32632 else 0
    stored = np.round((values - offset) * 10_000).astype("uint16")
    layers = {band: (stored[..., n], 30) for n, band in enumerate(BANDS)} | {"scl": (classes[::2, ::2], 60)}
    name = f"S2{'AB'[day % 2]}_{epsg % 100}UQC_{year}{month:02}{day:02}_0_L2A"
    granule = Granule(name, f"{year}-{month:02}-{day:02}T10:20:00Z", Affine.translation(*corner), epsg)
    return stac_item(folder, layers, granule, offset=offset)


def write_season(folder, year=2023, name="items.json"):
    """Each zone is seen twice a month from May to July, on days of its own, with a cloud each time."""
    items = []
    for epsg, first_day in ((32632, 3), (32633, 6)):
        for month in (5, 6, 7):
            items.append(_item(folder, year, epsg, month, first_day, np.s_[10:30, :]))
            items.append(_item(folder, year, epsg, month, first_day + 15, np.s_[36:50, 20:]))
    return item_collection(folder / name, items)


def write_labels_and_region(folder):
    """fields.gpkg, all in the western zone's files, and region.gpkg, which spans both. Gives the region."""
    xs, ys = np.meshgrid(WEST + FIELD * (np.arange(3) + 0.5), NORTH - FIELD * (np.arange(4) + 0.5))
    squares = shapely.buffer(shapely.points(xs.ravel(), ys.ravel()), 100, cap_style="square")
    crops = [f"crop {crop}" for crop in crop_at(xs, ys).ravel()]
    gpd.GeoDataFrame({"crop": crops}, geometry=squares, crs=EUROPE).to_crs(4326).to_file(
        folder / "fields.gpkg"
    )
    corners = [(0, 0), (2900, 0), (2900, -900), (2000, -1750), (0, -1750)]
    region = shapely.Polygon([(WEST + x, NORTH + y) for x, y in corners])
    gpd.GeoDataFrame(geometry=[region], crs=EUROPE).to_crs(4326).to_file(folder / "region.gpkg")
    return region
