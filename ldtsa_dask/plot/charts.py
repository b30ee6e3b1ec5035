"""What a model was trained on, what it learnt, and where a map goes wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import LdtsaError
from . import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..accuracy import Assessment
    from ..classifier import SceneClassifier
    from ..labels.sampling import Samples

_MOST_POINTS, _MOST_SHADED, _MOST_COUNTS_WRITTEN, _MOST_TICKS = 20_000, 8, 20, 40
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def spectra(model: SceneClassifier, *, ax: Axes | None = None) -> Axes:
    """Each class's median training spectrum; with few classes, its quartiles too. Dropped bands are gaps."""
    table = _training(model)
    ax, legend = canvas.axes(ax), table.legend
    x, arrange = _band_axis(ax, model)
    for code, colour in zip(legend.codes, legend.colours, strict=True):
        low, middle, high = map(arrange, np.percentile(table.X[table.y == code], [25, 50, 75], axis=0))
        ax.plot(x, middle, color=colour, linewidth=1.2, marker="." if len(x) < 30 else None)
        if len(legend.codes) <= _MOST_SHADED:
            ax.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    ax.set(title="Median training spectra", ylabel="Value, with scale and offset applied")
    canvas.add_legend(ax, legend, np.unique(table.y, return_counts=True)[1])
    return ax


def samples(model: SceneClassifier, which: Sequence[int] = (1, 2), *, ax: Axes | None = None) -> Axes:
    """The training pixels in two components, counted from 1. A model of one is drawn against the classes."""
    table = _training(model)
    # Shuffled, so that no class is always on top.
    order = np.random.default_rng(0).permutation(len(table.y))[:_MOST_POINTS]
    reduced, legend = np.asarray(model.model_.reducer.transform(table.X[order])), table.legend
    places = np.searchsorted(legend.codes, table.y[order])
    if reduced.shape[1] == 1:
        x, y, names = reduced[:, 0], places + 1, ["Component 1", "Class, in the legend's order"]
    elif len(which) == 2:
        x, y = reduced[:, _positions(model, which)].T
        names = [f"Component {n}" for n in which]
    else:
        raise LdtsaError(f"which is {which!r}; expected two components.")
    ax = canvas.axes(ax)
    size = float(np.clip(20_000 / len(order), 3, 20))
    ax.scatter(x, y, s=size, c=np.array(legend.colours)[places], linewidths=0, alpha=0.85)
    ax.set(title="Training pixels in the reduced space", xlabel=names[0], ylabel=names[1])
    canvas.add_legend(ax, legend, np.unique(table.y, return_counts=True)[1])
    return ax


def loadings(model: SceneClassifier, which: Sequence[int] | None = None, *, ax: Axes | None = None) -> Axes:
    """The weight of each band in some components, counted from 1; by default the first three.

    Each component's weights are scaled to a largest magnitude of 1. The reducer must be linear.
    """
    _require_fitted(model)
    reducer, centre = model.model_.reducer, model.model_.centre
    which = range(1, min(3, model.model_.n_components) + 1) if which is None else which
    # Any linear reducer gives up its weights to unit steps; two more spectra show whether it is one.
    steps = np.vstack([np.eye(len(centre)), centre / 2, -centre / 4])
    moved = np.asarray(reducer.transform(centre + steps)) - np.asarray(reducer.transform(centre[None]))
    weights = moved[:-2]
    if not np.allclose(steps[-2:] @ weights, moved[-2:], rtol=1e-3, atol=1e-4 * np.abs(moved[-2:]).max()):
        raise LdtsaError(f"{type(reducer).__name__} is not linear, so it has no band loadings.")
    chosen = weights[:, _positions(model, which)].T
    ax = canvas.axes(ax)
    x, arrange = _band_axis(ax, model)
    ax.axhline(0, color="0.8", linewidth=0.8)
    for n, row in zip(which, chosen, strict=True):
        scaled = arrange(row / (np.abs(row).max() or 1))
        ax.plot(x, scaled, linewidth=1.2, marker="." if len(x) < 30 else None, label=f"Component {n}")
    ax.set(title="Band loadings", ylabel="Relative weight")
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0, frameon=False, fontsize="small")
    return ax


def confusion(assessment: Assessment, *, ax: Axes | None = None) -> Axes:
    """The confusion matrix of `assess`, a row for each true class, shaded by the share of that row."""
    table = assessment.confusion
    counts = table.to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = canvas.axes(ax, (8, 7))
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, origin="upper", interpolation="nearest")
    for axis, labels, turn in ((ax.yaxis, table.index, {}), (ax.xaxis, table.columns, _SLANTED)):
        ticks = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
        names = canvas.shortened(str(labels[n]) for n in ticks)
        axis.set_ticks(ticks, names, fontsize="small", **canvas.literal(names), **turn)
    if len(counts) <= _MOST_COUNTS_WRITTEN:
        size = "small" if len(counts) <= 10 else "x-small"
        for row, col in np.argwhere(counts):
            colour = "white" if shares[row, col] > 0.55 else "black"
            ax.text(col, row, f"{counts[row, col]:,}", ha="center", va="center", color=colour, fontsize=size)
    ax.set(
        title=f"Overall accuracy {assessment.overall_accuracy:.1%}", xlabel="Mapped as", ylabel="True class"
    )
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="Share of the true class")
    return ax


def _require_fitted(model: SceneClassifier) -> None:
    if not hasattr(model, "model_"):
        raise LdtsaError(
            f"This {type(model).__name__} is not a fitted SceneClassifier. Pass one, after `fit`."
        )


def _training(model: SceneClassifier) -> Samples:
    _require_fitted(model)
    if model.samples_ is None:
        raise LdtsaError(
            "A loaded model has no training pixels. Set `model.samples_ = ld.sample(scene, labels)`."
        )
    return model.samples_


def _positions(model: SceneClassifier, which: Sequence[int]) -> list[int]:
    count = model.model_.n_components
    if not set(which) <= set(range(1, count + 1)):
        raise LdtsaError(f"which is {which!r}; expected components from 1 to {count}.")
    return [n - 1 for n in which]


def _band_axis(ax: Axes, model: SceneClassifier) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Rising x values, and what puts a value for each band in use in their order, with NaN at gaps."""
    bands, used = model.bands_, model.model_.band_index
    if bands.wavelengths is not None and np.isfinite(bands.wavelengths).all():
        x = bands.wavelengths
        ax.set_xlabel("Wavelength (nm)")
    else:
        x = np.arange(1, len(bands) + 1) if bands.named else np.array(bands.labels)
        ax.set_xlabel("Band")
        if bands.named and len(bands) <= _MOST_TICKS:
            names = canvas.shortened(map(str, bands.labels))
            ax.set_xticks(x, names, **_SLANTED, **canvas.literal(names))
    order = np.argsort(x, kind="stable")
    steps = np.diff(x[order])
    # Products often leave out their water-vapour bands. A multispectral sensor's bands are far apart anyway.
    gaps = np.flatnonzero(steps > 4 * np.median(steps)) + 1 if len(x) >= 30 else np.array([], int)

    def arrange(values: np.ndarray) -> np.ndarray:
        full = np.full(len(bands), np.nan)
        full[used] = values
        return np.insert(full[order], gaps, np.nan)

    return np.insert(x[order], gaps, x[order][gaps]), arrange
