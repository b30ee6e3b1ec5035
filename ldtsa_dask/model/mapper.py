"""Apply a model to the tiles of one scene."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..kernels.scoring import Rule
from ..kernels.smoothing import Smoother
from ..kernels.threads import single_threaded
from ..scene.bands import Bands
from . import health
from .ensemble import Ensemble
from .kernel import Kernel, conclude
from .layers import LAYERS, storage_of
from .model import Model
from .novelty import UNKNOWN_ABOVE, Novelty, with_surroundings
from .projection import Projection

#: The outputs that need a halo if the model has context.
CLASS_OUTPUTS = frozenset(name for name, layer in LAYERS.items() if layer.contextual)
#: Pixels that a scikit-learn estimator takes at once, which bounds its memory.
_BATCH = 8192


class Mapper:
    """A model bound to a scene's bands. Tiles and results are (layer, y, x).

    `per_pixel` does all that needs no neighbours. For a model with context it leaves a "stack", from which,
    once halos are added, `with_context` makes the class outputs. A stack is a list of arrays: the guide, the
    reduced spectra, the pixels' own novelty and any per-pixel branch's share of the probabilities.
    """

    def __init__(self, model: Model, bands: Bands, positions: np.ndarray, unknown: bool) -> None:
        self.model = model
        self.bands = bands
        self.positions = positions
        self.used = bands.take(positions)
        self.halo = model.context.halo if model.context else 0
        self.classes = len(model.legend.codes)
        unknown = unknown and model.novelty is not None
        self.legend = model.legend.with_unknown() if unknown else model.legend
        dtype, nodata = self.legend.storage
        self.codes = np.array([*model.legend.codes, nodata, self.legend.unknown or nodata], dtype)
        self.outputs = {name: storage_of(name, model.n_components, self.legend) for name in LAYERS}
        self.rule = Rule(self.classes, 0.0, 0.0, UNKNOWN_ABOVE if unknown else np.inf)
        if model.calibration:
            sharpness = float(model.calibration.sharpness)
            self.rule = self.rule._replace(sharpness=sharpness, decay=float(model.calibration.decay))

    @property
    def _fused(self) -> bool:
        """Whether the compiled kernel goes all the way from stored values to classes."""
        branch = self.model.per_pixel
        return not self.halo and branch is not None and branch.reducer is None

    def scratch_bytes(self, size: tuple[int, int], wanted: Collection[str]) -> int:
        """Memory for a tile beyond its source and results."""
        if CLASS_OUTPUTS.isdisjoint(wanted) or self._fused:
            return scratch_bytes(size)
        layers = sum(self._depth(reducer) for reducer in self._reducers(CLASS_OUTPUTS))
        return scratch_bytes(size, self.halo, layers + self.classes)

    def per_pixel(self, block: np.ndarray, wanted: Collection[str]) -> dict[str, Any]:
        """The wanted per-pixel outputs or the "stack", the tile's "verdict", and its number of "fills"."""
        model = self.model
        classify = not CLASS_OUTPUTS.isdisjoint(wanted)
        reducers = self._reducers(wanted)
        linear = [reducer for reducer in reducers if isinstance(reducer, Projection)]
        results = self._sweep(block, linear, wanted if classify else None)
        layers = self._reduced(block, reducers, results.get("projected"))
        novelty = results["novelty"]

        out = {"fills": results["fills"]}
        if "components" in wanted:
            out["components"] = layers.pop()
        if classify and self._fused:
            out |= self._named(results, wanted)
        elif classify:
            branch = model.per_pixel
            probabilities = results.get("probabilities")
            if branch and branch.reducer is not None:
                probabilities = _classified(branch.classifier, None, layers.pop(), self.classes)[0]
            if self.halo:
                own = [] if probabilities is None else [probabilities]
                out["stack"] = [*layers, novelty, *own]
            else:
                out |= self._concluded(probabilities, novelty[0], wanted)
        valid = ~np.isnan(novelty[0])
        out["verdict"] = health.verdict(block, valid, self.used, self.positions, model.brightness)
        return out

    def with_context(
        self, stack: list[np.ndarray], inner: tuple[slice, slice], wanted: Collection[str]
    ) -> dict[str, Any]:
        """The wanted class outputs for the `inner` part of a stack with halos."""
        context = self.model.context
        assert context is not None
        guide, reduced, (own_novelty,), *own = stack

        # Unknown pixels are holes to the filter, as nodata is, so that they do not bleed into others.
        known = np.isfinite(reduced[0]) & (own_novelty <= self.rule.unknown_above)
        smoother = Smoother(context.filter, guide, known)
        smoothed = smoother.smooth(reduced)
        probabilities, novelty = _classified(
            context.branch.classifier, context.novelty, smoothed, self.classes
        )
        probabilities = smoother.smooth(probabilities)[:, *inner]

        if own:
            probabilities = probabilities + own[0][:, *inner]
        novelty = (
            with_surroundings(own_novelty[inner], novelty[inner]) if context.novelty else own_novelty[inner]
        )
        return self._concluded(probabilities, novelty, wanted)

    def _reducers(self, wanted: Collection[str]) -> list[Any]:
        """What a tile is reduced by: the context's guide and reducer, the other branch's, the components'."""
        model = self.model
        reducers = []
        if not CLASS_OUTPUTS.isdisjoint(wanted):
            if model.context:
                reducers += [model.context.guide, model.context.branch.reducer]
            if model.per_pixel and model.per_pixel.reducer is not None:
                reducers.append(model.per_pixel.reducer)
        if "components" in wanted:
            reducers.append(model.reducer)
        return reducers

    def _sweep(
        self, block: np.ndarray, shown: list[Projection], wanted: Collection[str] | None
    ) -> dict[str, Any]:
        """One pass over the tile for all that is linear or built in. `wanted` is None if no class is."""
        model = self.model
        parts: dict[str, Any] = {"novelty": model.novelty if wanted else None}
        names = {"novelty"}  # also without a measure, its NaNs show the nodata
        if wanted and model.per_pixel and model.per_pixel.reducer is None:
            parts["ensemble"] = model.per_pixel.classifier
            parts["rule"] = self.rule if self._fused else None
            names |= _kernel_names(wanted) if self._fused else {"probabilities"}
        return Kernel(self.bands, self.positions, model.centre, shown, **parts)(block, names)

    def _reduced(self, block: np.ndarray, reducers: list[Any], projected: Any) -> list[np.ndarray]:
        """Each reducer's layers. Those of the linear ones are in `projected`, one after another."""

        def spectra(part: np.ndarray) -> np.ndarray:
            return self.used.physical(part[self.positions])

        layers: dict[int, np.ndarray] = {}
        first = 0
        for reducer in reducers:
            if isinstance(reducer, Projection):
                layers[id(reducer)] = projected[first : first + len(reducer)]
                first += len(reducer)
            elif id(reducer) not in layers:
                layers[id(reducer)] = _by_batches(block, spectra, reducer.transform, self._depth(reducer))
        return [layers[id(reducer)] for reducer in reducers]

    def _depth(self, reducer: Any) -> int:
        return np.shape(reducer.transform(self.model.centre[None]))[1]

    def _concluded(self, probabilities: Any, novelty: np.ndarray, wanted: Collection[str]) -> dict[str, Any]:
        # A user's estimator may give no answer for a pixel with data.
        unanswered = np.isnan(probabilities[0]) & (novelty <= self.rule.unknown_above)
        novelty = np.where(unanswered, np.nan, novelty)
        results = conclude(probabilities, novelty, self.rule, _kernel_names(wanted))
        return self._named(results, wanted)

    def _named(self, results: dict[str, np.ndarray], wanted: Collection[str]) -> dict[str, Any]:
        out = {name: results[name] for name in wanted if name in results}
        if "best" in results:
            out["classes"] = self.codes.take(results["best"].astype(np.intp))
        return out


def scratch_bytes(size: tuple[int, int], halo: int = 0, layers: int = 0) -> int:
    """Working memory for a tile, given the layers of features and probabilities that leave the kernel."""
    return 4 * (6 + 4 * layers) * (size[0] + 2 * halo) * (size[1] + 2 * halo)


def _kernel_names(wanted: Collection[str]) -> set[str]:
    return {"best" if LAYERS[name].codes else name for name in wanted}


def _classified(
    classifier: Any, novelty: Novelty | None, layers: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (class, y, x) probabilities and (y, x) novelty of reduced spectra. With no measure, it is 0."""
    if isinstance(classifier, Ensemble):
        kernel = Kernel.of_features(len(layers), ensemble=classifier, novelty=novelty)
        results = kernel(layers, ["probabilities", "novelty"])
        return results["probabilities"], results["novelty"][0]
    distances = np.zeros(layers.shape[1:], np.float32)
    if novelty:
        distances = Kernel.of_features(len(layers), novelty=novelty)(layers, ["novelty"])["novelty"][0]

    def predict(features: np.ndarray) -> np.ndarray:
        return probabilities_of(classifier, features, classes)

    return _by_batches(layers, lambda part: part, predict, classes), distances


def probabilities_of(classifier: Any, features: np.ndarray, classes: int) -> np.ndarray:
    """(n, classes) probabilities from a scikit-learn classifier; 0 and 1 if it has no `predict_proba`."""
    features = features.astype(np.float64)
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(features)
    return np.eye(classes)[classifier.predict(features)]


def _by_batches(block: np.ndarray, prepare: Callable, estimator: Callable, depth: int) -> np.ndarray:
    """Run a scikit-learn method over the valid pixels of a tile, a few rows at a time."""
    out = np.full((depth, *block.shape[1:]), np.nan, np.float32)
    rows = max(1, _BATCH // block.shape[2])
    with single_threaded():
        for top in range(0, block.shape[1], rows):
            values = prepare(block[:, top : top + rows])
            valid = ~np.isnan(values).any(axis=0)
            if valid.any():
                out[:, top : top + rows][:, valid] = np.asarray(estimator(values[:, valid].T)).T
    out[:, ~np.isfinite(out).all(axis=0)] = np.nan
    return out
