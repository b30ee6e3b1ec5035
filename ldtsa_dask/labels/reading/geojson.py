"""GeoJSON, feature by feature.

GDAL leaves out a feature whose `type` is missing, and a faulty hole or part of a shape, without a word.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd
import shapely
import shapely.geometry
from rasterio.crs import CRS

from ...errors import LdtsaError, ReadError
from ...scene.grid import crs_named


def read_geojson(content: bytes, shown: str) -> tuple[pd.DataFrame, np.ndarray, CRS] | None:
    """Each feature's attributes and its shape or None, and their CRS. None for another kind of JSON."""
    try:
        document = _parsed(content)
    except (ValueError, RecursionError) as error:
        raise ReadError(f"Cannot read {shown}: it is not valid JSON in UTF-8 ({error}).") from None
    if isinstance(document, list):
        document = {"features": document}
    if not isinstance(document, dict) or {"objects", "geometryType", "fields"} & document.keys():
        return None  # TopoJSON and Esri's JSON are GDAL's to read
    if not {"features", "geometry"} & document.keys():
        raise LdtsaError(f"{shown} holds no GeoJSON features. Give a FeatureCollection, with classes.")
    features = document.get("features", [document])
    if not isinstance(features, list):
        raise ReadError(f"Cannot read {shown}: its features are not a list.")
    features = [feature if isinstance(feature, dict) else {} for feature in features]
    attributes = [feature.get("properties") for feature in features]
    table = pd.DataFrame([row if isinstance(row, dict) else {} for row in attributes], range(len(features)))
    shapes = np.empty(len(features), object)
    shapes[:] = [_shape(feature.get("geometry")) for feature in features]
    return table, shapes, _crs(document.get("crs"))


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and not content.startswith(b"\x1e"):
            raise
    return [json.loads(line) for line in content.replace(b"\x1e", b"").splitlines() if line.strip()]


def _shape(geometry: Any) -> shapely.Geometry | None:
    try:
        with np.errstate(invalid="ignore"):
            return shapely.geometry.shape(geometry)
    except (shapely.errors.ShapelyError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None


def _crs(member: Any) -> CRS:
    """The CRS as the format's first version named it; since then it is always WGS 84."""
    properties = member.get("properties") if isinstance(member, dict) else None
    name = (properties.get("name") or properties.get("code")) if isinstance(properties, dict) else member
    return crs_named(name or 4326)
