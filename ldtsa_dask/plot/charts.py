"""What a model was trained on, what it learnt, and where a map goes wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..accuracy.intervals import written
from ..errors import LdtsaError
from ..kernels.regions import members
from . import canvas
from .band_axis import MANY_BANDS, BandAxis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..accuracy import Assessment
    from ..classifier import SceneClassifier
    from ..labels.sampling import Samples

_MOST_POINTS = 20_000
_MOST_SHADED = 8
_MOST_COUNTS_WRITTEN = 20
_MOST_TICKS = 40
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def spectra(model: SceneClassifier, *, ax: Axes | None = None) -> Axes:
    """Each class's median training spectrum; with few classes, its quartiles too. Dropped bands are gaps.

    Examples
    --------
    >>> import ldtsa_dask as ld, xarray as xr
    >>> labels = np.repeat([1, 2], 50).reshape(10, 10)
    >>> scene = xr.DataArray(np.random.default_rng(0).random((4, 10, 10)), dims=("band", "y", "x"))
    >>> scene[2] += labels
    >>> model = ld.SceneClassifier(context=0).fit(scene, labels)
    >>> len(spectra(model).lines)
    2
    """
    table = _training(model)
    ax = canvas.axes(ax)
    axis = _band_axis(ax, model)
    colour_of = table.legend.colour_of
    classes = members(table.y)
    for code, rows in classes.items():
        low, middle, high = map(axis.arranged, np.percentile(table.X[rows], [25, 50, 75], axis=0))
        ax.plot(axis.x, middle, color=colour_of[code], **_line_style(axis))
        if len(classes) <= _MOST_SHADED:
            ax.fill_between(axis.x, low, high, color=colour_of[code], alpha=0.15, linewidth=0)
    ax.set(title="Median training spectra", ylabel="Value, with scale and offset applied")
    _add_legend(ax, table)
    return ax


def samples(model: SceneClassifier, which: Sequence[int] = (1, 2), *, ax: Axes | None = None) -> Axes:
    """The training pixels in two components, counted from 1. A model of one is drawn against the classes.

    Examples
    --------
    >>> import ldtsa_dask as ld, xarray as xr
    >>> labels = np.repeat([1, 2], 50).reshape(10, 10)
    >>> scene = xr.DataArray(np.random.default_rng(0).random((4, 10, 10)), dims=("band", "y", "x"))
    >>> scene[2] += labels
    >>> model = ld.SceneClassifier(context=0).fit(scene, labels)
    >>> samples(model).get_xlabel()
    'Component 1'
    """
    table = _training(model)
    # Shuffled, so that no class is always on top.
    order = np.random.default_rng(0).permutation(len(table.y))[:_MOST_POINTS]
    reduced = np.asarray(model.reducer_.transform(table.X[order]))
    places = np.searchsorted(table.legend.codes, table.y[order])
    if reduced.shape[1] == 1:
        points = np.column_stack([reduced[:, 0], places + 1])
        names = ["Component 1", "Class, in the legend's order"]
    elif len(which) == 2:
        points = reduced[:, _positions(model, which)]
        names = [f"Component {n}" for n in which]
    else:
        raise LdtsaError(f"which is {which!r}; expected two components.")
    ax = canvas.axes(ax)
    size = float(np.clip(20_000 / len(order), 3, 20))
    colours = np.array(table.legend.colours)[places]
    ax.scatter(points[:, 0], points[:, 1], s=size, c=colours, linewidths=0, alpha=0.85)
    ax.set(title="Training pixels in the reduced space", xlabel=names[0], ylabel=names[1])
    _add_legend(ax, table)
    return ax


def loadings(model: SceneClassifier, which: Sequence[int] | None = None, *, ax: Axes | None = None) -> Axes:
    """The weight of each band in some components, counted from 1; by default the first three.

    A weight is for one standard deviation of the band among the training pixels, so it does not depend on
    the band's units. Each component's are scaled to a largest magnitude of 1. The reducer must be linear.

    Examples
    --------
    >>> import ldtsa_dask as ld, xarray as xr
    >>> labels = np.repeat([1, 2], 50).reshape(10, 10)
    >>> scene = xr.DataArray(np.random.default_rng(0).random((4, 10, 10)), dims=("band", "y", "x"))
    >>> scene[2] += labels
    >>> model = ld.SceneClassifier(context=0).fit(scene, labels)
    >>> loadings(model, which=[1]).get_title()
    'Band loadings'
    """
    _require_fitted(model)
    if which is None:
        which = range(1, min(3, model.n_components_) + 1)
    spread, unit = _band_steps(model)
    chosen = _weights(model, spread)[:, _positions(model, which)]
    ax = canvas.axes(ax)
    axis = _band_axis(ax, model)
    ax.axhline(0, color="0.8", linewidth=0.8)
    for number, weights in zip(which, chosen.T, strict=True):
        scaled = weights / (np.abs(weights).max() or 1)
        ax.plot(axis.x, axis.arranged(scaled), label=f"Component {number}", **_line_style(axis))
    ax.set(title="Band loadings", ylabel=f"Relative weight of {unit}")
    ax.legend(**canvas.BESIDE)
    return ax


def _band_steps(model: SceneClassifier) -> tuple[np.ndarray, str]:
    """A step in each band that makes their weights comparable, and its name."""
    if model.model_.importance is not None:
        return model.band_spread_, "one standard deviation"
    # A model of format 1 does not record the spread.
    if model.samples_ is not None:
        return model.samples_.X.std(axis=0), "one standard deviation"
    return np.ones(len(model.model_.centre)), "one raw unit (this model records no spread)"


def _weights(model: SceneClassifier, spread: np.ndarray) -> np.ndarray:
    """How far each component moves for a step of `spread` in each band, as (band, component)."""
    centre = model.model_.centre

    def moved(steps: np.ndarray) -> np.ndarray:
        ends = np.asarray(model.reducer_.transform(centre + steps * spread))
        return ends - np.asarray(model.reducer_.transform(centre[None]))

    # Any linear reducer shows its weights in single steps; two more spectra show whether it is one.
    weights = moved(np.eye(len(centre)))
    mixed = np.outer([2, -1], np.ones(len(centre)))
    if not np.allclose(mixed @ weights, moved(mixed), rtol=1e-3, atol=1e-3 * np.abs(weights).max()):
        raise LdtsaError(f"{type(model.reducer_).__name__} is not linear, so it has no band loadings.")
    return weights


def band_importance(model: SceneClassifier, *, ax: Axes | None = None) -> Axes:
    """Which bands separate the classes: `model.band_importance_`, against wavelength where that is known.

    Examples
    --------
    >>> import ldtsa_dask as ld, xarray as xr
    >>> labels = np.repeat([1, 2], 50).reshape(10, 10)
    >>> scene = xr.DataArray(np.random.default_rng(0).random((4, 10, 10)), dims=("band", "y", "x"))
    >>> scene[2] += labels
    >>> model = ld.SceneClassifier(context=0).fit(scene, labels)
    >>> heights = [bar.get_height() for bar in band_importance(model).patches]
    >>> int(np.argmax(heights))
    2
    """
    _require_importance(model)
    shares = np.asarray(model.band_importance_)
    ax = canvas.axes(ax)
    axis = _band_axis(ax, model)
    ax.bar(axis.places[axis.used], 100 * shares, 0.9 * axis.bar_width, linewidth=0)
    ax.set(title="Which bands separate the classes", ylabel="Share of the separation (%)")
    return ax


def component_importance(model: SceneClassifier, *, ax: Axes | None = None) -> Axes:
    """How much each component adds to separating the classes, as bars, with their running total.

    Examples
    --------
    >>> import ldtsa_dask as ld, xarray as xr
    >>> labels = np.repeat([1, 2], 50).reshape(10, 10)
    >>> scene = xr.DataArray(np.random.default_rng(0).random((4, 10, 10)), dims=("band", "y", "x"))
    >>> scene[2] += labels
    >>> model = ld.SceneClassifier(context=0).fit(scene, labels)
    >>> round(sum(bar.get_height() for bar in component_importance(model).patches).item())
    100
    """
    _require_importance(model)
    percent = 100 * np.asarray(model.component_importance_)
    numbers = np.arange(1, len(percent) + 1)
    ax = canvas.axes(ax)
    ax.bar(numbers, percent, linewidth=0, label="Each")
    ax.plot(numbers, np.cumsum(percent), color="0.25", marker=".", linewidth=1.2, label="Total so far")
    ax.set(title="What each component adds", xlabel="Component", ylabel="Share of the separation (%)")
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.legend(**canvas.BESIDE)
    return ax


def confusion(assessment: Assessment, *, ax: Axes | None = None) -> Axes:
    """The confusion matrix of `assess`, a row for each true class, shaded by the share of that row.

    Examples
    --------
    >>> import ldtsa_dask as ld
    >>> report = ld.assess(np.array([[1, 2, 2, 1]]), np.array([[1, 2, 1, 1]]))
    >>> confusion(report).get_title()[:22]
    'Overall accuracy 75.0%'
    """
    legend = assessment.legend
    table = assessment.confusion[[code != legend.unknown for code in legend.codes]]
    counts = table.to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = canvas.axes(ax, (8, 7))
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, origin="upper", interpolation="nearest")
    for axis, labels, turn in ((ax.yaxis, table.index, {}), (ax.xaxis, table.columns, _SLANTED)):
        ticks = range(0, len(labels), math.ceil(len(labels) / _MOST_TICKS))
        names = [canvas.shortened(str(labels[n])) for n in ticks]
        axis.set_ticks(ticks, names, fontsize="small", **canvas.literal(names), **turn)
    if len(counts) <= _MOST_COUNTS_WRITTEN:
        size = "small" if len(counts) <= 10 else "x-small"
        for row, col in np.argwhere(counts):
            colour = "white" if shares[row, col] > 0.55 else "black"
            ax.text(col, row, f"{counts[row, col]:,}", ha="center", va="center", color=colour, fontsize=size)
    overall = written(assessment.overall_accuracy, *assessment.overall_interval)
    ax.set(title=f"Overall accuracy {overall}", xlabel="Mapped as", ylabel="True class")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="Share of the true class")
    return ax


def _require_fitted(model: SceneClassifier) -> None:
    if not hasattr(model, "model_"):
        raise LdtsaError(
            f"This {type(model).__name__} is not a fitted SceneClassifier. Pass one, after `fit`."
        )


def _require_importance(model: SceneClassifier) -> None:
    _require_fitted(model)
    if model.model_.importance is None:
        raise LdtsaError("A model of format 1 does not record its bands' importance. Fit it again.")


def _training(model: SceneClassifier) -> Samples:
    _require_fitted(model)
    if model.samples_ is None:
        raise LdtsaError(
            "A loaded model has no training pixels. Set `model.samples_ = ld.sample(scene, labels)`."
        )
    return model.samples_


def _add_legend(ax: Axes, table: Samples) -> None:
    canvas.add_legend(ax, table.legend, np.unique(table.y, return_counts=True)[1])


def _positions(model: SceneClassifier, which: Sequence[int]) -> list[int]:
    count = model.n_components_
    if not set(which) <= set(range(1, count + 1)):
        raise LdtsaError(f"which is {which!r}; expected components from 1 to {count}.")
    return [n - 1 for n in which]


def _band_axis(ax: Axes, model: SceneClassifier) -> BandAxis:
    axis = BandAxis.of(model.bands_, model.model_.band_index)
    ax.set_xlabel(axis.title)
    if ticks := axis.some_ticks(_MOST_TICKS):
        names = [canvas.shortened(name) for name in ticks.values()]
        ax.set_xticks(list(ticks), names, **_SLANTED, **canvas.literal(names))
    return axis


def _line_style(axis: BandAxis) -> dict[str, Any]:
    return {"linewidth": 1.2, "marker": "." if len(axis.places) < MANY_BANDS else None}
