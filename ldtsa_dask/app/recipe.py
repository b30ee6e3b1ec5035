"""What each job takes. The command line and recipe files both fill these, before any heavy import."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field, FiniteFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ..errors import redact
from . import settings
from .settings import Arguments, Settings, expecting


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _split_at_commas(given: Any) -> Any:
    return given.split(",") if isinstance(given, str) and "," in given else given


def _lower_case(given: Any) -> Any:
    return given.lower().replace(".nan", "nan") if isinstance(given, str) else given


def _mask_switch(given: Any) -> Any:
    """A recipe's yes and no as the values of `mask` that they mean."""
    switch = yaml.SafeLoader.bool_values.get(str(given).lower())
    if switch is None:
        return given
    return "auto" if switch else False


def _colour_pairs(given: Any) -> Any:
    """The command line's CLASS=COLOUR,... as a mapping. Any other text names a file."""
    if not isinstance(given, str) or "=" not in given or _is_place(given):
        return given
    pairs = [pair.rsplit("=", 1) for pair in given.split(",")]
    colours = {name.strip(): colour.strip() for name, colour in pairs}
    if len(colours) < len(pairs):
        raise ValueError("a class is given twice")
    return colours


def _is_place(text: object) -> bool:
    """Whether a value that could also be a name or bounds is a URL, a file or a glob of files."""
    if not isinstance(text, str) or text == "auto":
        return False
    path = os.path.expanduser(text)
    return "://" in text or os.path.exists(path) or bool(glob.glob(path, recursive=True))


_Places = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
_Context = Annotated[Literal["auto"] | NonNegativeInt, expecting("auto, 0 for none, or a level from 1")]
_Chunks = Annotated[PositiveInt | tuple[PositiveInt, PositiveInt], expecting("pixels, or [rows, columns]")]
_Bands = Annotated[str | list[str | tuple[float, float]], expecting("names, numbers or ranges of bands")]
_Area = Annotated[str | tuple[float, float, float, float], expecting("a file, or [west, south, east, north]")]
_Mask = Annotated[
    Literal[False] | str, BeforeValidator(_mask_switch), expecting("auto, false, a file or a variable's name")
]
_Nodata = Annotated[FiniteFloat | Literal["nan"], BeforeValidator(_lower_case), expecting("a number, or nan")]
_PerBand = Annotated[
    FiniteFloat | list[FiniteFloat], BeforeValidator(_split_at_commas), expecting("a number, or one a band")
]
_Colours = Annotated[
    str | dict[str, str], BeforeValidator(_colour_pairs), expecting("a file, or a colour for each class")
]
#: The keys that hold paths or URLs, and those that may.
_PLACES = ("scene", "labels", "test", "model", "map", "output")
_OPTIONAL_PLACES = ("aoi", "mask", "colours", "within")
#: The keys that say how a job runs, and have no bearing on its result.
_RUNNING = {"cluster", "overwrite", "dry_run"}


class Job(Settings):
    """What all jobs share."""

    job: str
    cluster: str | None = None
    overwrite: bool = False
    dry_run: bool = False

    def resolved(self) -> str:
        """The job as YAML that runs again from any folder: every default filled in, and no secret."""
        from ..io.storage import absolute

        values = self.model_dump(exclude=_RUNNING, mode="json")
        for key in (*_PLACES, *self.side_files()):
            place = values.get(key)
            if isinstance(place, str):
                values[key] = redact(absolute(place))
            elif place:
                values[key] = [redact(absolute(each)) for each in place]
        in_order = {"job": self.job} | values
        return yaml.safe_dump(in_order, sort_keys=False, allow_unicode=True)

    def side_files(self) -> dict[str, str]:
        """The files that options name, by key. Like every input, they must never be written over."""
        values = {key: getattr(self, key, "auto") for key in _OPTIONAL_PLACES}
        return {key: value for key, value in values.items() if _is_place(value)}


class SceneOptions(Settings):
    """The options of `open_scene`."""

    variable: str | None = None
    bands: _Bands | None = None
    aoi: _Area | None = None
    mask: _Mask = "auto"
    time: str | None = None
    nodata: _Nodata | None = None
    scale: _PerBand | None = None
    offset: _PerBand | None = None
    crs: str | None = None
    resolution: PositiveFloat | None = None
    chunks: _Chunks | None = None

    def for_open_scene(self) -> dict[str, Any]:
        """The options that differ from `open_scene`'s defaults."""
        options = self.model_dump(include=set(SceneOptions.model_fields), exclude_defaults=True)
        if self.nodata is not None:
            options["nodata"] = float(self.nodata)
        return options


class OnScene(SceneOptions, Job):
    scene: _Places
    output: str


class WithLabels(Job):
    labels: _Places
    column: str | None = None
    layer: str | None = None
    labels_crs: str | None = None
    labels_variable: str | None = None
    labels_nodata: Annotated[list[FiniteFloat], BeforeValidator(_as_list)] | None = None


class Fit(OnScene, WithLabels):
    job: str = "fit"
    colours: _Colours | None = None
    context: _Context = "auto"
    n_components: PositiveInt | None = None
    unknown: bool = True
    #: Arguments of `LDTSA`; without them its settings are chosen from the labels.
    reducer: Arguments[Any] | None = None
    max_per_class: PositiveInt | None = 2000
    random_state: NonNegativeInt = 0


class Classify(Fit):
    job: str = "classify"
    test: _Places | None = None
    probability_sample: bool = False


class Demo(Job):
    job: str = "demo"
    output: str = "ldtsa-demo"
    context: _Context = "auto"


class Transform(OnScene):
    job: str = "transform"
    model: str


class Predict(Transform):
    job: str = "predict"
    probabilities: bool = False
    novelty: bool = False
    #: By default, as the model was fitted.
    unknown: bool | None = None


class Suggest(OnScene):
    job: str = "suggest"
    model: str
    n: PositiveInt = 50
    within: str | None = None


class Reference(Job):
    job: str = "reference"
    map: str
    output: str
    n: PositiveInt = 500
    minimum: PositiveInt | None = None
    random_state: NonNegativeInt = 0


class Ingest(OnScene):
    job: str = "ingest"


class Assess(WithLabels):
    job: str = "assess"
    map: str
    probability_sample: bool = False
    output: str | None = None


KINDS: dict[str, type[Job]] = {
    "demo": Demo,
    "classify": Classify,
    "fit": Fit,
    "predict": Predict,
    "transform": Transform,
    "suggest": Suggest,
    "reference": Reference,
    "assess": Assess,
    "ingest": Ingest,
}


def validate(values: Mapping[str, Any], origin: str) -> Job:
    """The job that a recipe or command line describes. Messages name it as `origin`.

    >>> validate({"job": "ingest", "scene": "a.tif", "output": "a.zarr"}, "job.yaml").scene
    ['a.tif']
    """
    return settings.validate_one_of(values, "job", KINDS, origin)
