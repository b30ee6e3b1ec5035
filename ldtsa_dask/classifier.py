"""`SceneClassifier`: fit on a scene's labelled pixels, and map any scene lazily."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import xarray as xr
from dask.base import tokenize
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .errors import LdtsaError, listing
from .io.model_input import for_model
from .io.outputs import model_file
from .io.outputs.targets import require_apart, require_free_file
from .io.scenes import open_scene
from .io.storage import absolute
from .labels import open_labels
from .labels.sampling import MAX_PER_CLASS, Samples, Summary, encode_training, sample
from .ldtsa.estimator import LDTSA
from .learning.neighbourhoods import GUIDE_CHANNELS, LEVELS
from .learning.selection import RECIPES, Evidence
from .learning.training import COMPONENTS, levels_of, train
from .model.mapper import OUTPUTS, Mapper, scratch_bytes
from .parallel.apply import Application, Product
from .parallel.lazy import lazy_array, raster_of, urls_of
from .parallel.writing import Plan, TileWork
from .scene.arrays import bands_of, grid_of, legend_attrs, on_grid, with_coords_of
from .scene.bands import Bands
from .scene.legend import Legend


class SceneClassifier(BaseEstimator):
    """Reduce and classify scenes, from a few labelled pixels.

    Results are lazy and run on the active Dask scheduler. A nodata pixel gets no class, probability or
    component.

    Parameters
    ----------
    reducer : scikit-learn transformer, optional
        By default `LDTSA` with settings chosen from the labels. One that you give keeps its settings.
    classifier : scikit-learn classifier, optional
        By default a calibrated kernel model whose cost per pixel does not grow with the labels.
    context : "auto" or int
        How far similar neighbours weigh in: 0 for not at all, or a level chosen by cross-validation.
    max_per_class : int or None
        A class with more labelled pixels is represented by a seeded random choice of this many.
    random_state : int
        Seeds every random choice.

    Attributes
    ----------
    legend_ : the classes' codes, names and colours.
    bands_ : the training scene's bands.
    settings_ : dict of what was chosen, and why.
    summary_ : what became of the labels and bands.
    samples_, evidence_ : the training table, and what surrounds its pixels; None after `load`.
    fingerprint_ : str that identifies the fitted model. Every result carries it.
    """

    def __init__(
        self,
        reducer: Any = None,
        classifier: Any = None,
        context: int | str = "auto",
        max_per_class: int | None = MAX_PER_CLASS,
        random_state: int = 0,
    ) -> None:
        self.reducer = reducer
        self.classifier = classifier
        self.context = context
        self.max_per_class = max_per_class
        self.random_state = random_state

    def fit(self, scene: Any, labels: Any) -> SceneClassifier:
        """Learn from the labelled pixels, reading only the chunks around them.

        Parameters
        ----------
        scene : DataArray, Dataset, or whatever else `open_scene` takes
        labels : result of `open_labels`, or whatever it takes
        """
        self._check_parameters()
        scene, labels = open_scene(scene), open_labels(labels)
        samples = sample(scene, labels, max_per_class=self.max_per_class, random_state=self.random_state)
        self.evidence_: Evidence | None
        self.model_, self.evidence_ = train(
            scene, samples, self.reducer, self.classifier, self.context, self.random_state
        )
        self.samples_: Samples | None = samples
        self.summary_ = samples.summary
        self.fingerprint_ = model_file.fingerprint(self.model_)
        self._training_pixels = encode_training(samples.rows, samples.cols, samples.grid)
        self._inputs = (*urls_of(scene), *labels.urls)
        return self

    def _check_parameters(self) -> None:
        levels_of(self.context)
        if isinstance(self.reducer, LDTSA):
            try:
                self.reducer._validate_params()
            except ValueError as error:
                raise LdtsaError(str(error)) from None
        for name, method in (("reducer", "transform"), ("classifier", "predict")):
            given = getattr(self, name)
            if given is not None and (isinstance(given, type) or not hasattr(given, method)):
                raise LdtsaError(
                    f"{name} is {given!r}; expected a scikit-learn estimator with `{method}`, or None."
                )

    def plan(self, scene: Any, classes: int = 16) -> Plan:
        """The size of writing `apply(scene)`, before any fit or read, for the widest context allowed."""
        self._check_parameters()
        work = TileWork({"scene": raster_of(open_scene(scene))})
        depth = min(work.rasters["scene"].depth, getattr(self.reducer, "n_components", None) or COMPONENTS)
        halo = max((2 * LEVELS[level].filter.reach for level in levels_of(self.context) if level), default=0)
        features = min(work.rasters["scene"].depth, max(depth, *(recipe.n_components for recipe in RECIPES)))
        layers = features + GUIDE_CHANNELS + classes if halo else 0
        return work.plan(4 * depth + 5, scratch_bytes(work.tiling.size, halo, layers))

    @property
    def legend_(self) -> Legend:
        return self.model_.legend

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.legend_.codes)

    @property
    def bands_(self) -> Bands:
        return self.model_.bands

    @property
    def settings_(self) -> dict[str, Any]:
        return self.model_.settings

    def transform(self, scene: Any) -> xr.DataArray:
        """The plain projection, without context: lazy float32 (component, y, x), named "components"."""
        return self.apply(scene, ["components"])["components"]

    def predict(self, scene: Any) -> xr.DataArray:
        """The class codes: lazy (y, x), named "classes", with the legend and `nodata` as attributes."""
        return self.apply(scene, ["classes"])["classes"]

    def predict_proba(self, scene: Any) -> xr.DataArray:
        """Each class's probability: lazy float32 (class, y, x), named "probabilities"."""
        return self.apply(scene, ["probabilities"])["probabilities"]

    def apply(
        self, scene: Any, outputs: Sequence[str] = ("components", "classes", "confidence")
    ) -> xr.Dataset:
        """Several lazy results, of "components", "classes", "confidence" and "probabilities"."""
        check_is_fitted(self, "model_")
        if unknown := [name for name in outputs if name not in OUTPUTS]:
            raise LdtsaError(f"There is no output {listing(unknown)}; expected a list of {listing(OUTPUTS)}.")
        scene, positions = for_model(open_scene(scene), self.model_)
        bands, grid = bands_of(scene), grid_of(scene)
        mapper = Mapper(self.model_, bands, positions)
        token = tokenize(self.fingerprint_, vars(bands), positions)
        application = Application(raster_of(scene), mapper, token, (*urls_of(scene), *self._inputs))
        results = {}
        for name in outputs:
            lead, coords, attrs = self._describe(name)
            data = lazy_array(Product(application, name), flat=lead is None)
            results[name] = with_coords_of(
                on_grid(data, grid, lead, coords=coords, attrs=attrs, name=name), scene
            )
        return xr.Dataset(results)

    def _describe(self, output: str) -> tuple[str | None, dict[str, Any], dict[str, Any]]:
        """An output's leading dimension, its coordinates, and the output's attributes."""
        options = {
            name: v if isinstance(v, int | str | None) else repr(v)
            for name, v in self.get_params(deep=False).items()
        }
        attrs: dict[str, Any] = {
            "long_name": OUTPUTS[output],
            "ldtsa_model": self.fingerprint_,
            "ldtsa_options": json.dumps(options | {"chosen": self.settings_}),
        }
        if output == "components":
            return "component", {"component": np.arange(1, self.model_.n_components + 1)}, attrs
        if output == "probabilities":
            return "class", {"class": self.classes_, "class_name": ("class", list(self.legend_.names))}, attrs
        if output == "classes":
            attrs |= legend_attrs(self.legend_)
            attrs |= {"nodata": self.legend_.storage[1], "training_pixels": self._training_pixels}
        return None, {}, attrs

    def save(self, path: str | os.PathLike, *, overwrite: bool = False, recipe: str | None = None) -> None:
        """Write one file of arrays and JSON, whole or not at all. Other estimators go through skops.

        `recipe` is text to keep with the model, on how it was made.
        """
        check_is_fitted(self, "model_")
        url = absolute(path)
        require_apart(url, self._inputs)
        require_free_file(url, overwrite)
        content = {
            "model": self.model_,
            # LDTSA goes as its arguments, so that its file outlives any change to the class.
            "parameters": self.get_params(deep=False)
            | ({"reducer": self.reducer.get_params()} if type(self.reducer) is LDTSA else {}),
            "summary": self.summary_.to_dict(),
            "fingerprint": self.fingerprint_,
            "training_pixels": self._training_pixels,
            "recipe": recipe,
        }
        model_file.save(content, url)

    @classmethod
    def load(cls, path: str | os.PathLike, *, trusted: Sequence[str] = ()) -> SceneClassifier:
        """Read a saved model. `trusted` names types that skops may load beyond those that it trusts."""
        content = model_file.load(absolute(path), trusted)
        self = cls(**content["parameters"])
        if isinstance(self.reducer, dict):
            self.reducer = LDTSA(**self.reducer)
        self.model_, self.fingerprint_ = content["model"], content["fingerprint"]
        self.summary_, self.samples_, self.evidence_ = Summary.from_dict(content["summary"]), None, None
        self._training_pixels, self._inputs = content["training_pixels"], ()
        return self

    def facts(self) -> dict[str, str]:
        """The fitted model in a few lines."""
        model = self.model_
        return {
            "classes": f"{len(model.legend.codes)}: {listing(model.legend.names)}",
            "trained on": f"{sum(self.summary_.used.values()):,} pixels",
            "bands": f"{len(model.band_index)} of {len(model.bands)} in use",
            "components": str(model.n_components),
            "context": f"level {model.settings['context']}"
            + ", chosen from the labels" * model.settings["context_chosen"],
            "fingerprint": self.fingerprint_,
        }

    def _repr_html_(self) -> str:
        if not hasattr(self, "model_"):
            return f"<code>{escape(repr(self))}</code>, not fitted"
        cell = "<td style='text-align:left'>{}</td>".format
        facts = "".join(f"<tr><th>{key}</th>{cell(escape(text))}</tr>" for key, text in self.facts().items())
        legend = "".join(
            f"<tr><td>{code}</td><td style='background:{escape(colour)}'></td>{cell(escape(name))}"
            f"<td>{self.summary_.used.get(name, 0):,}</td></tr>"
            for code, name, colour in zip(
                self.legend_.codes, self.legend_.names, self.legend_.colours, strict=True
            )
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.summary_.notes)
        return (
            f"<div class='tex2jax_ignore mathjax_ignore'><b>SceneClassifier</b><table>{facts}</table><table>"
            f"<tr><th>code</th><th></th><th>class</th><th>pixels</th></tr>{legend}</table><ul>{notes}</ul></div>"
        )

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}
