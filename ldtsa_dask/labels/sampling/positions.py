"""Training pixels as a short text, which a map carries so that `assess` can tell if a test reuses them."""

from __future__ import annotations

import base64
import json
import zlib
from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from ...errors import LdtsaError
from ...kernels.regions import rank
from ...scene.grid import Grid

_MOST_CHARACTERS = 100_000


class Positions(NamedTuple):
    """Pixels of a grid. Unless `complete`, they are a random part of the training pixels."""

    rows: np.ndarray
    cols: np.ndarray
    grid: Grid
    complete: bool = True


def encode_training(rows: np.ndarray, cols: np.ndarray, grid: Grid) -> str:
    """Pixels of a grid as ASCII text of about 100 kB at most: a random part of them, if need be."""
    order = np.argsort(rank(rows, cols, 0))
    places = (rows.astype(np.int64) * grid.width + cols)[order]
    while len(packed := _packed(places)) > _MOST_CHARACTERS:
        places = places[: int(0.9 * len(places) * _MOST_CHARACTERS / len(packed))]
    about = {"shape": grid.shape, "transform": grid.transform[:6], "crs": grid.crs and grid.crs.to_wkt()}
    return json.dumps(about | {"complete": len(places) == len(rows), "steps": packed}, default=int)


def _packed(places: np.ndarray) -> str:
    # Steps are small, so their high bytes, set side by side, shrink to nothing.
    steps = np.diff(np.sort(places), prepend=0).astype("<i8")
    return base64.b64encode(zlib.compress(steps.view(np.uint8).reshape(-1, 8).T.tobytes())).decode()


def decode_training(text: str) -> Positions:
    try:
        about = json.loads(text)
        planes = np.frombuffer(zlib.decompress(base64.b64decode(about["steps"])), np.uint8).reshape(8, -1)
        crs = CRS.from_wkt(about["crs"]) if about["crs"] else None
        grid = Grid(about["shape"][0], about["shape"][1], Affine(*about["transform"]), crs)
        rows, cols = np.divmod(np.cumsum(planes.T.copy().view("<i8")), grid.width)
        return Positions(rows, cols, grid, about["complete"])
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise LdtsaError(
            "The map's attribute training_pixels is damaged. Remove it, or give training=."
        ) from error
