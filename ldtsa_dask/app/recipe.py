"""What each job takes. The command line and recipe files both fill these, before any heavy import."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from ..errors import redact
from . import settings
from .settings import Arguments, Settings, expecting


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


_Places = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
_Context = Annotated[Literal["auto"] | NonNegativeInt, expecting("auto, 0 for none, or a level from 1")]
_Chunks = Annotated[PositiveInt | tuple[PositiveInt, PositiveInt], expecting("pixels, or [rows, columns]")]
#: The keys that hold paths or URLs.
_PLACES = ("scene", "labels", "test", "model", "map", "output")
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
        for key in _PLACES:
            place = values.get(key)
            if isinstance(place, str):
                values[key] = redact(absolute(place))
            elif place:
                values[key] = [redact(absolute(each)) for each in place]
        in_order = {"job": self.job} | values
        return yaml.safe_dump(in_order, sort_keys=False, allow_unicode=True)


class SceneOptions(Settings):
    """The options of `open_scene`."""

    variable: str | None = None
    crs: str | None = None
    resolution: PositiveFloat | None = None
    chunks: _Chunks | None = None

    def for_open_scene(self) -> dict[str, Any]:
        """The options that differ from `open_scene`'s defaults."""
        return self.model_dump(include=set(SceneOptions.model_fields), exclude_defaults=True)


class OnScene(SceneOptions, Job):
    scene: _Places
    output: str


class WithLabels(Job):
    labels: _Places
    column: str | None = None
    layer: str | None = None
    labels_crs: str | None = None
    labels_variable: str | None = None


class Fit(OnScene, WithLabels):
    job: str = "fit"
    context: _Context = "auto"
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
    "assess": Assess,
    "ingest": Ingest,
}


def validate(values: Mapping[str, Any], origin: str) -> Job:
    """The job that a recipe or command line describes. Messages name it as `origin`.

    >>> validate({"job": "ingest", "scene": "a.tif", "output": "a.zarr"}, "job.yaml").scene
    ['a.tif']
    """
    return settings.validate_one_of(values, "job", KINDS, origin)
