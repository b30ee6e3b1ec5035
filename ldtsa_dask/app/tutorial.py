"""The files of docs/tutorial.md, and a stand-in for the fieldwork that it asks for."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
from affine import Affine
from shapely import box

from ..errors import LdtsaError
from ..io.outputs.output import write
from ..io.outputs.targets import require_free_file
from ..io.storage import absolute
from ..scene.arrays import bands_of, legend_attrs, on_grid, scene_array
from ..scene.grid import Grid
from . import demo
from .console import say
from .jobs.points import CLASS_COLUMN, filled_rows, write_points

_FILES = ("scene.tif", "unsurveyed.tif", "survey.tif", "labels.gpkg")
_PER_CLASS = 3
#: The scene comes without a place on Earth. Its pixels are 20 m, and a GIS needs north to be up.
_GRID = Grid(145, 145, Affine(20, 0, 0, 0, -20, 145 * 20))


def write_files() -> None:
    """Write the scene, the ground survey, a mask of what that left out and a few labels, in this folder."""
    for name in _FILES:
        require_free_file(absolute(name), overwrite=False)
    inputs = demo.indian_pines()
    survey = _survey(inputs)
    write(scene_array(inputs["scene"].values, _GRID, bands_of(inputs["scene"])), "scene.tif")
    write(on_grid((survey == 0).astype(np.uint8), _GRID), "unsurveyed.tif")
    write(on_grid(survey, _GRID, attrs=legend_attrs(demo.LEGEND) | {"nodata": 0}), "survey.tif")

    rows, cols = np.nonzero(demo.draw(survey, _PER_CLASS))
    x, y = _GRID.to_map(rows + 0.5, cols + 0.5)
    names = _names(survey[rows, cols])
    labels = gpd.GeoDataFrame({CLASS_COLUMN: names}, geometry=gpd.points_from_xy(x, y))
    write_points(labels, absolute("labels.gpkg"))
    say(f"{demo.CREDIT}\n\nWrote {', '.join(_FILES)}.")


def fill_in(path: str) -> None:
    """Give each point without a class the one that the survey found there."""
    url = absolute(path)
    points = gpd.read_file(url)
    ours = points.crs is None and CLASS_COLUMN in points and (points.geom_type == "Point").all()
    if not ours or not points.within(box(*_GRID.bounds)).all():
        raise LdtsaError(
            f"{path} does not hold points from `suggest` or `reference` on the tutorial's scene."
        )
    rows, cols = _GRID.to_pixels(points.geometry.x.values, points.geometry.y.values)
    surveyed = _names(_survey(demo.indian_pines())[rows.astype(int), cols.astype(int)])
    points[CLASS_COLUMN] = points[CLASS_COLUMN].where(filled_rows(points), surveyed)
    write_points(points, url)
    say(f"{filled_rows(points).sum():,} of the {len(points):,} points in {path} have a class.")


def _survey(inputs: dict) -> np.ndarray:
    return inputs["labels"].values + inputs["test"].values


def _names(codes: np.ndarray) -> np.ndarray:
    return np.array([None, *demo.LEGEND.names], object)[codes]
