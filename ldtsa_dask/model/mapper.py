"""Apply a model to the tiles of one scene."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from ..kernels import buffers
from ..kernels.strips import likeliest
from ..kernels.threads import single_threaded
from ..scene.bands import Bands
from . import health
from .kernel import Head, Kernel, Projection
from .model import Model

#: What a model can give, and what each means.
OUTPUTS = {
    "components": "reduced spectrum",
    "classes": "class",
    "confidence": "probability of the mapped class",
    "probabilities": "probability of each class",
}
#: The outputs that come from the classifier, and so need context if the model has it.
CLASS_OUTPUTS = frozenset({"classes", "confidence", "probabilities"})
#: Pixels that a scikit-learn estimator takes at once, which bounds its memory.
_BATCH = 8192


class Output(NamedTuple):
    depth: int
    dtype: np.dtype
    nodata: float


class Mapper:
    """A model bound to a scene's bands. Tiles and results are (layer, y, x).

    `per_pixel` does all that needs no neighbours. For a model with context it leaves a "stack" of guide and
    features, from which, once halos are added, `with_context` makes the class outputs.
    """

    def __init__(self, model: Model, bands: Bands, positions: np.ndarray) -> None:
        self.model, self.bands, self.positions = model, bands, positions
        self.used = bands.take(positions)
        self.halo = model.context.halo if model.context else 0
        dtype, nodata = model.legend.storage
        self.codes = np.array([*model.legend.codes, nodata], dtype)
        self.outputs = {
            "components": Output(model.n_components, np.dtype(np.float32), np.nan),
            "classes": Output(1, dtype, nodata),
            "confidence": Output(1, np.dtype(np.float32), np.nan),
            "probabilities": Output(len(model.legend.codes), np.dtype(np.float32), np.nan),
        }

    def scratch_bytes(self, size: tuple[int, int], wanted: Collection[str]) -> int:
        """Memory for a tile beyond its source and results."""
        model = self.model
        if CLASS_OUTPUTS.isdisjoint(wanted) or (not model.context and _is_builtin(model)):
            return scratch_bytes(size)
        depth = self._depth(model.features) + len(model.context.guide if model.context else ())
        return scratch_bytes(size, self.halo, depth + len(model.legend.codes))

    def _depth(self, reducer: Any) -> int:
        return np.shape(reducer.transform(self.model.centre[None]))[1]

    def per_pixel(self, block: np.ndarray, wanted: Collection[str]) -> dict[str, Any]:
        """The wanted per-pixel outputs or the "stack", and the tile's "verdict"."""
        model, classify = self.model, not CLASS_OUTPUTS.isdisjoint(wanted)
        fused = classify and not self.halo and _is_builtin(model)
        steps = [model.context.guide] if classify and model.context else []
        steps += [model.features] if classify and not fused else []
        stacked = len(steps)
        if "components" in wanted and model.reducer not in steps:
            steps.append(model.reducer)

        layers, results = self._reduce(block, steps, _kernel_names(wanted) if fused else None)
        valid = ~np.isnan(results["confidence"][0] if fused else layers[0][0])
        if classify and self.halo:
            in_place = len(results.get("projected", ())) == sum(map(len, layers[:stacked])) and all(
                isinstance(step, Projection) for step in steps
            )
            results["stack"] = results["projected"] if in_place else np.concatenate(layers[:stacked])
        elif classify and not fused:
            results = _decide(self._probabilities(layers[0]))
        out = self._named(results, wanted)
        if "components" in wanted:
            out["components"] = layers[steps.index(model.reducer)]
        out["verdict"] = health.verdict(block, valid, self.used, self.positions, model.brightness)
        return out

    def with_context(
        self, stack: np.ndarray, inner: tuple[slice, slice], wanted: Collection[str]
    ) -> dict[str, Any]:
        """The wanted class outputs for the `inner` part of a stack with halos."""
        context = self.model.context
        assert context is not None
        split = len(context.guide)
        probabilities = context.probabilities(stack[:split], stack[split:], self._probabilities, inner)
        return self._named(_decide(probabilities), wanted)

    def _reduce(
        self, block: np.ndarray, steps: list[Any], fused: set[str] | None
    ) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
        """Each step's layers, and the kernel's results. All projections share one pass over the tile."""
        model = self.model
        linear = tuple(step for step in steps if isinstance(step, Projection))
        results: dict[str, np.ndarray] = {}
        if linear or fused:
            head = (model.features, model.classifier) if fused else ()
            results = Kernel(self.bands, self.positions, model.centre, linear, *head)(block, fused or ())
        parts = iter(np.split(results["projected"], np.cumsum([len(p) for p in linear])) if linear else ())
        return [next(parts) if step in linear else self._transform(step, block) for step in steps], results

    def _transform(self, reducer: Any, block: np.ndarray) -> np.ndarray:
        def spectra(part: np.ndarray) -> np.ndarray:
            return self.used.physical(part[self.positions])

        return _by_batches(block, spectra, reducer.transform, self._depth(reducer))

    def _probabilities(self, features: np.ndarray) -> np.ndarray:
        classifier, classes = self.model.classifier, len(self.model.legend.codes)
        if isinstance(classifier, Head):
            return Kernel.of_features(classifier)(features, ["probabilities"])["probabilities"]
        predict = getattr(classifier, "predict_proba", lambda Z: np.eye(classes)[classifier.predict(Z)])
        return _by_batches(features, lambda part: part.astype(np.float64), predict, classes)

    def _named(self, results: dict[str, np.ndarray], wanted: Collection[str]) -> dict[str, Any]:
        out = {name: results[name] for name in (*wanted, "stack") if name in results}
        if "best" in results:
            out["classes"] = self.codes.take(results["best"].astype(np.intp))
        return out


def scratch_bytes(size: tuple[int, int], halo: int = 0, layers: int = 0) -> int:
    """Working memory for a tile, given the layers of features and probabilities that leave the kernel."""
    return 4 * (6 + 4 * layers) * (size[0] + 2 * halo) * (size[1] + 2 * halo)


def _is_builtin(model: Model) -> bool:
    return isinstance(model.features, Projection) and isinstance(model.classifier, Head)


def _kernel_names(wanted: Collection[str]) -> set[str]:
    return {"best", "confidence"} | ({"probabilities"} & set(wanted))


def _decide(probabilities: np.ndarray) -> dict[str, np.ndarray]:
    probabilities = np.ascontiguousarray(probabilities, np.float32)
    best, confidence = (buffers.empty((1, *probabilities.shape[1:]), np.float32) for _ in range(2))
    likeliest(probabilities, best[0], confidence[0])
    return {"probabilities": probabilities, "best": best, "confidence": confidence}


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
