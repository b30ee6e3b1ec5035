"""The page that `classify` writes: the figures of report.json, with pictures, in one file."""

from __future__ import annotations

import base64
import io
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import xarray as xr
from PIL import Image

from .. import __version__
from ..labels.sampling import Summary
from ..plot import pictures
from ..plot.overview import SIDE, is_affordable
from ..scene.arrays import grid_of
from ..scene.grid import Grid, Window
from ..scene.legend import Legend

if TYPE_CHECKING:
    from ..classifier import SceneClassifier

#: The side of the window that stands for a scene too large to draw.
_DETAIL = 512
#: A larger confusion matrix gives way to a list of its largest errors.
_MOST_IN_MATRIX, _ERRORS_LISTED = 24, 20


def render_report(
    report: dict[str, Any],
    model: SceneClassifier,
    scene: xr.DataArray,
    classes: xr.DataArray,
    confidence: xr.DataArray,
) -> str:
    """One HTML page that needs no other file and runs no script.

    Parameters
    ----------
    report : the content of report.json. Its "accuracy" is None where there is no estimate.
    scene, classes, confidence : (band, y, x), (y, x) and (y, x) on one grid
    """
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = _number
    template = environment.from_string(files(__package__).joinpath("report.html.j2").read_text("utf-8"))
    rows = _rows(report, model.legend_)
    return template.render(
        report,
        version=__version__,
        bands=len(model.bands_),
        bands_used=len(model.model_.band_index),
        figures=_figures(scene, classes, confidence),
        scale=pictures.CONFIDENCE_COLOURS,
        rows=list(rows.values()),
        columns={key for row in rows.values() for key, value in row.items() if value is not None},
        confusion=_confusion(report["accuracy"], rows) if report["accuracy"] else None,
        label_notes=Summary.from_dict(report["labels"]).notes,
    )


def _number(value: Any, form: str = ",") -> str:
    return "–" if value is None or isinstance(value, jinja2.Undefined) else format(value, form)


def _rows(report: dict[str, Any], legend: Legend) -> dict[int, dict[str, Any]]:
    """All that is known of each class, by code. Test labels may bring classes that the model lacks."""
    rows = {
        code: {"code": code, "name": name, "colour": colour, "trained": report["labels"]["used"].get(name)}
        for code, name, colour in zip(legend.codes, legend.names, legend.colours, strict=True)
    }
    mapped = sum(area["pixels"] for area in report["areas"])
    for entry in (*(report["accuracy"] or {}).get("classes", ()), *report["areas"]):
        row = rows.setdefault(entry["code"], {"colour": "transparent"})
        row |= entry
        row["share"] = row.get("pixels", 0) / max(mapped, 1)
    return dict(sorted(rows.items()))


def _confusion(accuracy: dict[str, Any], rows: dict[int, dict[str, Any]]) -> dict[str, Any]:
    counts, classes = np.array(accuracy["confusion"]), [rows[entry["code"]] for entry in accuracy["classes"]]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    if len(counts) <= _MOST_IN_MATRIX:
        return {"classes": classes, "counts": counts.tolist(), "shares": shares.tolist()}
    errors = counts * ~np.eye(len(counts), dtype=bool)
    worst = zip(
        *np.unravel_index(np.argsort(-errors, None, "stable")[:_ERRORS_LISTED], errors.shape), strict=True
    )
    return {
        "errors": [(classes[i], classes[j], errors[i, j], shares[i, j]) for i, j in worst if errors[i, j]]
    }


def _figures(scene: xr.DataArray, classes: xr.DataArray, confidence: xr.DataArray) -> dict[str, Any]:
    whole = pictures.of_classes(classes)[0]
    window = None if is_affordable(scene) else _detail(whole, grid_of(classes))
    return {
        "window": window,
        "whole": window and _figure(whole, exact=True),
        "scene": _figure(pictures.of_scene(scene, window=window)),
        "classes": _figure(pictures.of_classes(classes, window)[0] if window else whole, exact=True),
        "confidence": _figure(pictures.of_confidence(confidence, window)),
    }


def _detail(whole: pictures.Picture, grid: Grid) -> Window:
    """A window around the mapped pixel nearest to the middle of all, since a mosaic may be empty there."""
    mapped = np.argwhere(whole.rgba[..., 3]) if whole.rgba[..., 3].any() else np.zeros((1, 2))
    down, across = (
        mapped[np.abs(mapped - mapped.mean(axis=0)).sum(axis=1).argmin()] + 0.5
    ) / whole.rgba.shape[:2]
    left, right, bottom, top = whole.view.extent
    centre = grid.to_pixels(left + across * (right - left), top + down * (bottom - top))
    row, col = (
        max(0, min(int(at) - _DETAIL // 2, length - _DETAIL))
        for at, length in zip(centre, grid.shape, strict=True)
    )
    return Window(row, col, row + _DETAIL, col + _DETAIL).clipped(grid.window)


def _figure(picture: pictures.Picture, exact: bool = False) -> dict[str, Any]:
    rgba, file = picture.rgba, io.BytesIO()
    # Exact where pixels can be told apart, or colours are classes; otherwise small enough to send by mail.
    enlarged = max(rgba.shape) <= SIDE // 2
    exact |= enlarged
    Image.fromarray(rgba).save(file, "WEBP", lossless=exact, quality=20 if exact else 85, method=1)
    left, right, bottom, top = picture.view.extent
    return {
        "source": f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}",
        "ratio": round(abs((right - left) / (top - bottom)) / picture.view.aspect, 4),
        "enlarged": enlarged,
        "title": picture.title,
        "note": picture.view.note,
    }
