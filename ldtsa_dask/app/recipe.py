"""What each job takes. The command line and recipe files both fill these."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from ..errors import LdtsaError, redact
from ..io.storage import absolute
from ..labels.sampling import MAX_PER_CLASS
from .settings import Arguments, Settings, expecting, load, require_known

_Places = Annotated[
    list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v), Field(min_length=1)
]
_Context = Annotated[Literal["auto"] | NonNegativeInt, expecting("auto, 0 for none, or a level from 1")]
_Chunks = Annotated[PositiveInt | tuple[PositiveInt, PositiveInt], expecting("pixels, or [rows, columns]")]
_PLACES = ("scene", "labels", "test", "model", "map", "output")


class Recipe(Settings):
    """What all jobs share. These say how a job runs, and have no bearing on its result."""

    job: str
    cluster: str | None = None
    overwrite: bool = False
    dry_run: bool = False

    def resolved(self) -> str:
        """The recipe as YAML that runs again from any folder: every default filled in, and no secret."""
        values = self.model_dump(exclude={"cluster", "overwrite", "dry_run"}, mode="json")
        for key in _PLACES:
            if isinstance(place := values.get(key), str):
                values[key] = redact(absolute(place))
            elif place:
                values[key] = [redact(absolute(each)) for each in place]
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


class OnScene(Recipe):
    scene: _Places
    output: str
    variable: str | None = None
    crs: str | None = None
    resolution: PositiveFloat | None = None
    chunks: _Chunks | None = None


class WithLabels(Recipe):
    labels: str
    column: str | None = None
    layer: str | None = None
    labels_crs: str | None = None
    labels_variable: str | None = None


class Fit(OnScene, WithLabels):
    job: str = "fit"
    context: _Context = "auto"
    #: Arguments of `LDTSA`; without them its settings are chosen from the labels.
    reducer: Arguments[Any] | None = None
    max_per_class: PositiveInt | None = MAX_PER_CLASS
    random_state: NonNegativeInt = 0


class Classify(Fit):
    job: str = "classify"
    test: str | None = None
    probability_sample: bool = False


class Demo(Recipe):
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


KINDS: dict[str, type[Recipe]] = {
    kind.model_fields["job"].default: kind
    for kind in (Demo, Classify, Fit, Predict, Transform, Assess, Ingest)
}


class _Named(BaseModel):
    job: str


def read(path: str) -> Recipe:
    """The job in a recipe file."""
    job = load(path, _Named).job
    try:
        require_known([job], KINDS, "job")
    except LdtsaError as error:
        raise LdtsaError(f"{path}: {error}") from None
    return load(path, KINDS[job])
