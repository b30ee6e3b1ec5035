"""The report's pictures, made from a digest of the results and a small read of the scene."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from PIL import Image, ImageDraw, WebPImagePlugin

from ..accuracy.intervals import distinct_rows
from ..labels.layers import has_class
from ..parallel.lazy import source_of
from ..plot import pictures
from ..plot.digest import Digest
from ..plot.frame import Frame, ScaleBar
from ..plot.layout import SIDE, Layout, pixels_in
from ..plot.overview import overview
from ..plot.pictures import Picture
from ..scene.arrays import grid_of
from ..scene.grid import Window

if TYPE_CHECKING:
    from ..labels.sampling import Samples

#: The side of the window that stands for a scene too large to read again.
DETAIL = 512
#: A scene is drawn whole if that decodes no more than this, from a disk and over a network.
MOST_BYTES = 64 << 20
MOST_REMOTE_BYTES = 8 << 20
#: The longer side of the picture of the labels, and the radius of a label's dot in it.
_LABELS_SIDE = 640
_DOT = 5
#: Unless its plugin has been imported, Pillow imports all of them to find a format.
_FORMAT = WebPImagePlugin.WebPImageFile.format


@dataclass(frozen=True)
class Figure:
    """A picture as the page needs it.

    Attributes
    ----------
    source : a data URL.
    ratio : its width over its height, as shown.
    enlarged : its pixels are to be shown as squares.
    mark : the (left, top, width, height) of a window to outline, as shares of the picture.
    """

    source: str
    ratio: float
    enlarged: bool
    title: str
    note: str
    scale_bar: ScaleBar
    mark: tuple[float, float, float, float] | None = None


def figures(
    scene: xr.DataArray, results: Mapping[Any, xr.DataArray], digest: Digest, samples: Samples | None
) -> dict[str, Any]:
    """By name, the figures that there are; and the "window" of the scene, if only that is drawn."""
    classes = pictures.of_classes(digest.views["classes"], digest.layer)[0]
    found: dict[str, Any] = {"classes": _figure(classes, exact=True)}
    for name, ramp in (("confidence", pictures.CONFIDENCE), ("novelty", pictures.NOVELTY)):
        if name in digest.views:
            found[name] = _figure(pictures.of_measure(digest.views[name], ramp, name))

    if _is_cheap(scene, pixels_in(digest.windows)):
        background = pictures.of_scene(scene, frame=digest.frame)
        found["scene"] = _figure(background)
    else:
        background = classes
        window = _detail_window(digest)
        found |= _detail(scene, results["classes"], digest, window)
        found["classes"] = replace(found["classes"], mark=_outline(digest.frame, window))
    if samples is not None and samples.on_scene.any():
        found["labels"] = _figure(_with_labels(background, samples.take(samples.on_scene)))
    return found


def _is_cheap(scene: xr.DataArray, pixels: int) -> bool:
    """Whether three bands of so many pixels cost little, or hardly more than a window of them."""
    bands = 3 if pictures.reads_bands_apart(scene) else len(scene)
    pixel_bytes = bands * scene.dtype.itemsize
    most = MOST_BYTES
    if source := source_of(scene):
        pixel_bytes += source.working_bytes
        most = MOST_REMOTE_BYTES if source.remote else MOST_BYTES
    return pixels <= 2 * DETAIL**2 or pixels * pixel_bytes <= most


def _detail_window(digest: Digest) -> Window:
    """A square that is as full of mapped pixels as any: of those, the one nearest to their middle."""
    view = digest.views["classes"]
    layout = digest.frame.layout
    mapped = view.shown & has_class(view.values[0], digest.of_tile.counter.nodata)
    square_rows, row_starts = np.unique(layout.rows // DETAIL, return_index=True)
    square_cols, col_starts = np.unique(layout.cols // DETAIL, return_index=True)
    counts = np.add.reduceat(np.add.reduceat(mapped, row_starts, 0, int), col_starts, 1)
    full = np.argwhere(counts >= 0.8 * counts.max())
    row, col = full[np.abs(full - full.mean(axis=0)).sum(axis=1).argmin()]
    top = int(square_rows[row]) * DETAIL
    left = int(square_cols[col]) * DETAIL
    return Window(top, left, top + DETAIL, left + DETAIL).clipped(layout.grid.window)


def _detail(scene: xr.DataArray, classes: xr.DataArray, digest: Digest, window: Window) -> dict[str, Any]:
    rows, cols = window.slices
    frame = Frame(Layout.whole(grid_of(classes).cropped(window)))
    view = overview(classes.isel(y=rows, x=cols), frame=frame)
    return {
        "window": window,
        "scene": _figure(pictures.of_scene(scene.isel(y=rows, x=cols), frame=frame)),
        "detail": _figure(pictures.of_classes(view, digest.layer)[0], exact=True),
    }


def _outline(frame: Frame, window: Window) -> tuple[float, float, float, float]:
    rows = np.array([window.top, window.top, window.bottom - 1, window.bottom - 1])
    cols = np.array([window.left, window.right - 1, window.left, window.right - 1])
    across, down = np.clip(frame.place(rows, cols), 0, 1)
    return across.min(), down.min(), np.ptp(across), np.ptp(down)


def _with_labels(background: Picture, samples: Samples) -> Picture:
    """A picture in pale grey, with a dot in its class's colour wherever there are training pixels."""
    ratio = background.frame.ratio
    width = max(1, round(_LABELS_SIDE * min(ratio, 1)))
    height = max(1, round(_LABELS_SIDE / max(ratio, 1)))
    image = Image.fromarray(background.rgba).resize((width, height), Image.Resampling.NEAREST)
    pale = image.convert("L").point(lambda grey: 150 + grey * 2 // 5)
    image = Image.merge("RGBA", [pale, pale, pale, image.getchannel("A")])

    across, down = background.frame.place(samples.rows, samples.cols)
    xs = across * width
    ys = down * height
    # One dot for each patch of the picture of a dot's size, so that the work is bounded.
    shown = distinct_rows(ys // _DOT, xs // _DOT)[0]
    colour_of = samples.legend.colour_of
    dots = list(zip(xs[shown].tolist(), ys[shown].tolist(), samples.y[shown].tolist(), strict=True))
    draw = ImageDraw.Draw(image)
    for x, y, _ in dots:  # first all rims, so that the dots of a field merge into one shape
        draw.circle((x, y), _DOT + 1, fill="#1c2430")
    for x, y, code in dots:
        draw.circle((x, y), _DOT, fill=colour_of[code])
    return replace(background, rgba=np.asarray(image), title="Labels")


def _figure(picture: Picture, exact: bool = False) -> Figure:
    # Exact where pixels can be told apart, or colours are classes; otherwise small enough to send by mail.
    enlarged = max(picture.rgba.shape[:2]) <= SIDE // 2
    file = io.BytesIO()
    image = Image.fromarray(picture.rgba)
    if exact or enlarged:
        image.save(file, _FORMAT, lossless=True, quality=0, method=0)
    else:
        image.save(file, _FORMAT, quality=82, method=0)
    return Figure(
        source=f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}",
        ratio=round(picture.frame.ratio, 4),
        enlarged=enlarged,
        title=picture.title,
        note=picture.note,
        scale_bar=picture.frame.scale_bar,
    )
