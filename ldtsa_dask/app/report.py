"""The report that `classify` writes: its figures as JSON, and a page that shows them with pictures."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import xarray as xr

from ..accuracy import Assessment
from ..accuracy.intervals import around
from ..accuracy.unknown import LARGE_SHARE, describe_unknown, written_share
from ..plot import pictures
from ..plot.band_axis import BandAxis
from ..plot.canvas import commonest
from ..plot.digest import Digest
from ..scene.bands import Bands
from ..scene.legend import Legend
from ..version import __version__
from .info import scene_facts
from .report_maps import figures

if TYPE_CHECKING:
    from ..classifier import SceneClassifier

#: Of more classes, the largest are shown and the rest are folded away.
_MOST_SHOWN = 40
#: A larger confusion matrix gives way to a list of its largest errors.
_MOST_IN_MATRIX = 24
_ERRORS_LISTED = 20
#: With more classes, an indented matrix would be most of the file and slow to write.
_MOST_INDENTED = 100
_BANDS_NAMED = 5
_MOST_TICKS = 6
#: The characters that fit under a chart, and in one of its ticks.
_TICK_CHARACTERS = 52
_LONGEST_TICK = 12
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Report:
    """A finished report.

    Attributes
    ----------
    json, html : the text of report.json, and of one page that needs no other file and runs no script.
    accuracy : from the test labels, or else the model's own estimate; None if there is neither.
    unknown : sentences on the share of unknown pixels; empty for a model that maps none.
    """

    json: str
    html: str
    accuracy: Assessment | None
    unknown: str


def make_report(
    model: SceneClassifier,
    scene: xr.DataArray,
    results: Mapping[Any, xr.DataArray],
    estimates: Mapping[str, Assessment],
    tested: Assessment | None = None,
    digest: Digest | None = None,
    fills: int = 0,
) -> Report:
    """The report on a model's results for a scene.

    Parameters
    ----------
    results : "classes", and "confidence" and "novelty" if there are any, each (y, x).
    estimates : from `validation.estimate`, the model's own first.
    tested : the assessment with test labels, if there are any.
    digest : of the results. Without it they are read here.
    fills : pixels that hold an undeclared fill, and so got no class.
    """
    digest = digest or Digest(results["classes"], scene).read(results)
    accuracy = tested or next(iter(estimates.values()), None)
    values = {
        "accuracy": accuracy and accuracy.to_dict(),
        "comparison": {name: each.to_dict() for name, each in estimates.items()},
        "areas": digest.areas,
        "unknown": _unknown(digest),
        "undeclared_fill_pixels": int(fills),
        "labels": model.summary_.to_dict(),
        **_importance(model),
        "settings": model.settings_,
        "scene": scene_facts(scene),
        "model": model.facts(),
    }
    rows = _rows(values, digest.legend)
    shown, folded = _largest_and_rest(rows, digest.legend)
    html = _template().render(
        values,
        version=__version__,
        tested=tested is not None,
        bands=len(model.bands_),
        bands_used=len(model.model_.band_index),
        figures=figures(scene, results, digest, model.samples_),
        ramps={"confidence": pictures.CONFIDENCE, "novelty": pictures.NOVELTY},
        large_unknown_share=LARGE_SHARE,
        shown=shown,
        folded=folded,
        confusion=_confusion(accuracy, rows) if accuracy else None,
        band_chart=values["band_importance"] and _band_chart(model),
        component_chart=values["component_importance"] and _component_chart(values["component_importance"]),
        label_notes=model.summary_.notes,
    )
    indent = 1 if len(rows) <= _MOST_INDENTED else None
    text = json.dumps(values, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"
    return Report(text, html, accuracy, values["unknown"]["note"] if values["unknown"] else "")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # folding constants takes longer than the one rendering that it would speed up
    )
    environment.filters["number"] = _number
    environment.filters["share"] = written_share
    environment.globals["around"] = around
    return environment.from_string(files(__package__).joinpath("report.html.j2").read_text("utf-8"))


def _number(value: Any, form: str = ",") -> str:
    return "–" if value is None or isinstance(value, jinja2.Undefined) else format(value, form)


def _unknown(digest: Digest) -> dict[str, Any] | None:
    code = digest.legend.unknown
    if code is None:
        return None
    pixels = digest.extents.pixels[code]
    total = digest.extents.pixels.total()
    share = pixels / max(total, 1)
    return {"code": code, "pixels": pixels, "share": share, "note": describe_unknown(pixels, total)}


def _importance(model: SceneClassifier) -> dict[str, Any]:
    if model.model_.importance is None:  # a model of format 1
        return {"band_importance": None, "component_importance": None}
    return {
        "band_importance": {str(band): float(share) for band, share in model.band_importance_.items()},
        "component_importance": model.component_importance_.tolist(),
    }


def _rows(values: dict[str, Any], legend: Legend) -> dict[int, dict[str, Any]]:
    """All that is known of each class, by code. Test labels may bring classes that the map lacks."""
    colour_of = legend.colour_of
    mapped = sum(area["pixels"] for area in values["areas"])
    rows = {entry["code"]: dict(entry) for entry in (values["accuracy"] or {}).get("classes", ())}
    for area in values["areas"]:
        row = rows.setdefault(area["code"], {})
        row |= area
        row["share"] = area["pixels"] / max(mapped, 1)
        row["trained"] = values["labels"]["used"].get(area["name"])
    for code, row in rows.items():
        row["colour"] = colour_of.get(code, "transparent")
    return dict(sorted(rows.items(), key=lambda item: (item[0] == legend.unknown, item[0])))


def _largest_and_rest(rows: dict[int, dict[str, Any]], legend: Legend) -> tuple[list[dict], list[dict]]:
    if len(rows) <= _MOST_SHOWN:
        return list(rows.values()), []
    pixels = [rows[code]["pixels"] for code in legend.codes]
    largest = {legend.codes[position] for position in commonest(legend, pixels, _MOST_SHOWN)}
    shown = [row for code, row in rows.items() if code in largest]
    rest = [row for code, row in rows.items() if code not in largest]
    return shown, rest


def _confusion(accuracy: Assessment, rows: dict[int, dict[str, Any]]) -> dict[str, Any]:
    """A small matrix as "classes" and "lines" of (count, share), or the largest "errors" of a large one."""
    counts = accuracy.matrix
    classes = [rows[code] for code in accuracy.legend.codes]
    totals = np.maximum(counts.sum(axis=1), 1)
    if len(counts) <= _MOST_IN_MATRIX:
        lines = []
        for row, line, total in zip(classes, counts, totals, strict=True):
            if row["code"] != accuracy.legend.unknown:
                lines.append((row, list(zip(line, line / total, strict=True))))
        return {"classes": classes, "lines": lines}
    cells = [(true, mapped) for true, mapped in np.argwhere(counts).tolist() if true != mapped]
    cells.sort(key=lambda cell: -counts[cell])
    errors = [
        (classes[true], classes[mapped], counts[true, mapped], counts[true, mapped] / totals[true])
        for true, mapped in cells[:_ERRORS_LISTED]
    ]
    return {"errors": errors}


def _band_chart(model: SceneClassifier) -> dict[str, Any]:
    """The bands' importance as bars and ticks, placed by shares of the chart's width."""
    used = model.model_.band_index
    axis = BandAxis.of(model.bands_, used)
    shares = np.asarray(model.band_importance_, float)
    start = axis.places.min() - axis.bar_width / 2
    span = np.ptp(axis.places) + axis.bar_width
    names = [_band_name(model.bands_, position) for position in used]
    lefts = (axis.places[used] - axis.bar_width / 2 - start) / span
    longest = max(map(len, (axis.ticks or {}).values()), default=0)
    ticks = axis.some_ticks(_TICK_CHARACTERS // (min(longest, _LONGEST_TICK) + 1))
    ticks = ticks or _round_ticks(axis.places.min(), axis.places.max())
    leading = np.argsort(-shares, kind="stable")[:_BANDS_NAMED]
    return {
        "title": axis.title,
        "width": axis.bar_width / span,
        "top": shares.max(),
        "bars": list(zip(lefts, shares, names, strict=True)),
        "ticks": [((place - start) / span, name[-_LONGEST_TICK:]) for place, name in ticks.items()],
        "leading": [(names[n], shares[n]) for n in leading],
    }


def _band_name(bands: Bands, position: int) -> str:
    if bands.named:
        return str(bands.labels[position])
    if bands.wavelengths is None:
        return f"band {bands.labels[position]}"
    return f"{bands.wavelengths[position]:.0f} nm"


def _component_chart(shares: list[float]) -> dict[str, Any]:
    """Likewise for the components, with how many of the first are `enough` for nearly all."""
    width = 1 / len(shares)
    enough = int(np.searchsorted(np.cumsum(shares), _NEARLY_ALL)) + 1
    return {
        "width": width,
        "top": max(shares),
        "bars": [(n * width, share, f"Component {n + 1}") for n, share in enumerate(shares)],
        "ticks": [((place - 0.5) * width, name) for place, name in _round_ticks(1, len(shares)).items()],
        "enough": min(enough, len(shares)),
    }


def _round_ticks(low: float, high: float) -> dict[float, str]:
    least = max((high - low) / _MOST_TICKS, 1)
    power = 10 ** np.floor(np.log10(least))
    step = min(digit * power for digit in (1, 2, 5, 10) if digit * power >= least)
    places = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
    return {place: f"{place:.0f}" for place in places.tolist()}
