"""`SceneClassifier`: fit on a scene's labelled pixels, and map any scene lazily."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from html import escape
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .errors import LdtsaError, listing
from .io.model_input import BAND_NOTE, for_model
from .io.outputs import model_file
from .io.outputs.targets import require_apart, require_free_file
from .io.scenes import open_scene
from .io.storage import absolute
from .labels.sampling import MAX_PER_CLASS, Samples, Summary, encode_training, sample
from .ldtsa.estimator import LDTSA
from .learning.candidates import FLEXIBLE, most_layers
from .learning.levels import LEVELS, levels_of
from .learning.pipeline import Learner
from .learning.surroundings import SCATTERED_HALO
from .learning.training import Search, search, train
from .model.layers import DEFAULT_LAYERS, LAYERS, pixel_bytes
from .model.mapper import Mapper, scratch_bytes
from .model.model import Importance
from .parallel.apply import OutputLayer, Prediction
from .parallel.gather import keeping_surroundings
from .parallel.lazy import lazy_array, raster_of, urls_of
from .parallel.memory import Plan
from .parallel.writing import TileWork
from .scene.arrays import bands_of, grid_of, legend_attrs, on_grid, with_coords_of
from .scene.bands import Bands
from .scene.legend import Legend

#: A fit holds a few matrices of bands by bands.
MOST_BANDS = 5000


def _fittable(scene: xr.DataArray) -> xr.DataArray:
    if len(scene) > MOST_BANDS:
        raise LdtsaError(
            f"The scene has {len(scene):,} bands; expected at most {MOST_BANDS:,}. Choose some with `bands`, "
            "or fewer dates with `time`. If these are its rows, name the band axis."
        )
    return scene


class SceneClassifier(BaseEstimator):
    """Reduce and classify scenes, from a few labelled pixels.

    Results are lazy and run on the active Dask scheduler. A nodata pixel gets no class, probability or
    component.

    Parameters
    ----------
    reducer : scikit-learn transformer, optional
        By default `LDTSA` with settings chosen from the labels. One that you give keeps its settings.
    classifier : scikit-learn classifier, optional
        By default a calibrated blend of kernel machines and small trees, whose cost per pixel does not grow
        with the labels.
    context : "auto" or int
        How far similar neighbours weigh in: 0 for not at all, or a level chosen by cross-validation.
    max_per_class : int or None
        A class with more labelled pixels is represented by a seeded random choice of this many.
    random_state : int
        Seeds every random choice.
    unknown : bool
        Whether a pixel far beyond all training spectra gets the class "unknown". It can be changed after
        the fit, with `set_params`.
    n_components : int, optional
        The size of the default reducer's reduced cube; 24 by default. It has no bearing on the classes.

    Attributes
    ----------
    legend_ : the classes' codes, names and colours.
    bands_ : the training scene's bands.
    settings_ : dict of what was chosen, and why.
    summary_ : what became of the labels and bands.
    samples_, search_ : the training table, and its cross-validation; None after `load`.
    fingerprint_ : str that identifies the fitted model. Every result carries it.

    Examples
    --------
    >>> truth = np.repeat([[1] * 10 + [2] * 10], 12, axis=0)
    >>> cube = np.random.default_rng(0).normal(5 + truth, 0.1, (4, 12, 20))
    >>> scene = xr.DataArray(cube, dims=("band", "y", "x"))
    >>> labels = np.zeros_like(truth)
    >>> labels[::3, ::3] = truth[::3, ::3]
    >>> model = SceneClassifier(context=0).fit(scene, labels)
    >>> bool((model.predict(scene) == truth).all())
    True
    """

    def __init__(
        self,
        reducer: Any = None,
        classifier: Any = None,
        context: int | str = "auto",
        max_per_class: int | None = MAX_PER_CLASS,
        random_state: int = 0,
        unknown: bool = True,
        n_components: int | None = None,
    ) -> None:
        self.reducer = reducer
        self.classifier = classifier
        self.context = context
        self.max_per_class = max_per_class
        self.random_state = random_state
        self.unknown = unknown
        self.n_components = n_components

    def fit(self, scene: Any, labels: Any) -> SceneClassifier:
        """Learn from the labelled pixels, reading only the ground around them.

        Parameters
        ----------
        scene : DataArray, Dataset, or whatever else `open_scene` takes
        labels : whatever `open_labels` takes or gives, a result of `sample`, or a list of those
        """
        self._check_parameters()
        scene = _fittable(open_scene(scene))
        learner = Learner(self.reducer, self.classifier)
        halo = max(1, self._widest_halo())
        with keeping_surroundings(min(halo, SCATTERED_HALO), widest=halo):
            samples = sample(scene, labels, max_per_class=self.max_per_class, random_state=self.random_state)
            found = search(samples, learner, self.context, self.random_state)
            self.model_ = train(found, scene, learner, self.n_components)
        self.search_: Search | None = found
        self.samples_: Samples | None = samples
        self.summary_ = samples.summary
        self.fingerprint_ = model_file.fingerprint(self.model_)
        on_scene = samples.on_scene
        self._training_pixels = encode_training(samples.rows[on_scene], samples.cols[on_scene], samples.grid)
        self._inputs = (*urls_of(scene), *samples.urls)
        return self

    def _widest_halo(self) -> int:
        return max((2 * LEVELS[level].filter.reach for level in levels_of(self.context) if level), default=0)

    def _check_parameters(self) -> None:
        levels_of(self.context)
        if isinstance(self.reducer, LDTSA):
            self.reducer.check_parameters()
        for name, method in (("reducer", "transform"), ("classifier", "predict")):
            given = getattr(self, name)
            if given is not None and (isinstance(given, type) or not hasattr(given, method)):
                raise LdtsaError(
                    f"{name} is {given!r}; expected a scikit-learn estimator with `{method}`, or None."
                )
        if not isinstance(self.unknown, bool | np.bool_):
            raise LdtsaError(f"unknown is {self.unknown!r}; expected True or False.")
        if self.n_components is None:
            return
        if not isinstance(self.n_components, Integral) or self.n_components < 1:
            raise LdtsaError(f"n_components is {self.n_components!r}; expected a whole number from 1.")
        if self.reducer is not None:
            raise LdtsaError("n_components is for the default reducer. Set it in your own reducer instead.")

    def plan(self, scene: Any, classes: int = 16) -> Plan:
        """The size of a job that writes all but probabilities, before a fit, for the widest context."""
        self._check_parameters()
        halo = self._widest_halo()
        tiled = raster_of(_fittable(open_scene(scene))).for_halo(halo)
        work = TileWork({"scene": tiled})
        asked = self.n_components or getattr(self.reducer, "n_components", None)
        # PCA also takes "mle" or a share of the variance.
        components = min(tiled.depth, asked if isinstance(asked, int) else FLEXIBLE[0].n_components)
        names = [name for name in LAYERS if name != "probabilities"]
        written = pixel_bytes(names, components, Legend.of(range(1, classes + 1)))
        layers = max(most_layers(tiled.depth), components) + classes if halo else 0
        return work.plan(written, scratch_bytes(work.tiling.size, halo, layers), halo)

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

    @property
    def reducer_(self) -> Any:
        """What gives the components. Its `transform` takes (samples, bands in use) physical values."""
        return self.model_.reducer

    @property
    def n_components_(self) -> int:
        return self.model_.n_components

    @property
    def band_importance_(self) -> pd.Series:
        """Each band's share in telling the classes apart, by band label, over the bands in use."""
        labels = self.bands_.take(self.model_.band_index).labels
        return pd.Series(self._importance().bands, pd.Index(labels, name="band"), name="importance")

    @property
    def component_importance_(self) -> np.ndarray:
        """The share that each component adds to those before it."""
        return self._importance().components

    @property
    def band_spread_(self) -> np.ndarray:
        """The standard deviation of each band in use, among the training pixels."""
        return self._importance().spread

    def _importance(self) -> Importance:
        if self.model_.importance is None:
            raise AttributeError("A model of format 1 does not record its bands' importance. Fit it again.")
        return self.model_.importance

    def transform(self, scene: Any) -> xr.DataArray:
        """The plain projection, without context: lazy float32 (component, y, x), named "components"."""
        return self.apply(scene, ["components"])["components"]

    def predict(self, scene: Any) -> xr.DataArray:
        """The class codes: lazy (y, x), named "classes", with the legend, `nodata` and `unknown` in attrs."""
        return self.apply(scene, ["classes"])["classes"]

    def predict_proba(self, scene: Any) -> xr.DataArray:
        """Each class's probability: lazy float32 (class, y, x), named "probabilities"; all 0 if unknown."""
        return self.apply(scene, ["probabilities"])["probabilities"]

    def apply(self, scene: Any, outputs: Sequence[str] = DEFAULT_LAYERS) -> xr.Dataset:
        """Several lazy results, of "components", "classes", "confidence", "probabilities" and "novelty"."""
        check_is_fitted(self, "model_")
        absent = [name for name in outputs if name not in LAYERS]
        if absent:
            raise LdtsaError(f"There is no output {listing(absent)}; expected a list of {listing(LAYERS)}.")
        if "novelty" in outputs and self.model_.novelty is None:
            raise LdtsaError("A model of format 1 has no measure of novelty. Fit it again.")
        scene, positions = for_model(open_scene(scene), self.model_)
        bands = bands_of(scene)
        grid = grid_of(scene)
        mapper = Mapper(self.model_, bands, positions, self.unknown)
        token = tokenize(self.fingerprint_, vars(bands), positions, bool(self.unknown))
        prediction = Prediction(raster_of(scene), mapper, token, (*urls_of(scene), *self._inputs))
        results = {}
        for name in outputs:
            dimension = LAYERS[name].dimension
            attrs = self._attrs(name, mapper.legend)
            if BAND_NOTE in scene.attrs:
                attrs[BAND_NOTE] = scene.attrs[BAND_NOTE]
            data = lazy_array(OutputLayer(prediction, name), flat=dimension is None)
            array = on_grid(data, grid, dimension, coords=self._coords(dimension), attrs=attrs, name=name)
            results[name] = with_coords_of(array, scene)
        return xr.Dataset(results)

    def _coords(self, dimension: str | None) -> dict[str, Any]:
        if dimension == "component":
            return {"component": np.arange(1, self.n_components_ + 1)}
        if dimension == "class":
            return {"class": self.classes_, "class_name": ("class", list(self.legend_.names))}
        return {}

    def _attrs(self, output: str, legend: Legend) -> dict[str, Any]:
        options = {
            name: value if isinstance(value, int | str | None) else repr(value)
            for name, value in self.get_params(deep=False).items()
        }
        attrs: dict[str, Any] = {
            "long_name": LAYERS[output].long_name,
            "ldtsa_model": self.fingerprint_,
            "ldtsa_options": json.dumps(options | {"chosen": self.settings_}),
        }
        if LAYERS[output].codes:
            attrs |= legend_attrs(legend)
            attrs |= {"nodata": legend.storage[1], "training_pixels": self._training_pixels}
        return attrs

    def save(self, path: str | os.PathLike, *, overwrite: bool = False, recipe: str | None = None) -> None:
        """Write one file of arrays and JSON, whole or not at all. Other estimators go through skops.

        `recipe` is text to keep with the model, on how it was made.
        """
        check_is_fitted(self, "model_")
        url = absolute(path)
        require_apart(url, self._inputs)
        require_free_file(url, overwrite)
        parameters = self.get_params(deep=False)
        if type(self.reducer) is LDTSA:  # it goes as its arguments, which outlive any change to the class
            parameters["reducer"] = self.reducer.get_params()
        content = {
            "model": self.model_,
            "parameters": parameters,
            "summary": self.summary_.to_dict(),
            "fingerprint": self.fingerprint_,
            "training_pixels": self._training_pixels,
            "recipe": recipe,
        }
        model_file.save(content, url)

    @classmethod
    def load(cls, path: str | os.PathLike, *, trusted: Sequence[str] = ()) -> SceneClassifier:
        """Read a saved model. `trusted` names types that skops may load beyond those that it trusts."""
        url = absolute(path)
        content = model_file.load(url, trusted)
        with model_file.reading(url):
            self = cls(**{"unknown": False} | content["parameters"])  # format 1 has no unknown class
            if isinstance(self.reducer, dict):
                self.reducer = LDTSA(**self.reducer)
            self.model_ = content["model"]
            self.fingerprint_ = content["fingerprint"]
            self.summary_ = Summary.from_dict(content["summary"])
            self._training_pixels = content["training_pixels"]
        self.samples_ = None
        self.search_ = None
        self._inputs = ()
        return self

    def __getstate__(self) -> dict[str, Any]:
        # The search holds tens of megabytes, and `estimate` can repeat it.
        state = super().__getstate__()
        return state | {"search_": None} if "search_" in state else state

    def facts(self) -> dict[str, str]:
        """The fitted model in a few lines."""
        model = self.model_
        context = f"level {model.settings['context']}"
        if model.settings["context_chosen"]:
            context += ", chosen from the labels"
        return {
            "classes": f"{len(model.legend.codes)}: {listing(model.legend.names)}",
            "trained on": f"{sum(self.summary_.used.values()):,} pixels",
            "bands": f"{len(model.band_index)} of {len(model.bands)} in use",
            "components": str(model.n_components),
            "context": context,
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
