"""`ldtsa demo`: `classify` on Indian Pines."""

from __future__ import annotations

from ...classifier import SceneClassifier
from ...io.storage import absolute
from .. import folder, recipe
from ..console import say, show_plan
from ..demo import CREDIT, indian_pines, input_urls, write_inputs
from .classify import classify_into


def demo(job: recipe.Demo) -> None:
    say(f"{CREDIT}\n")
    if job.dry_run:
        show_plan(SceneClassifier(context=job.context).plan(indian_pines()["scene"]))
        return
    inputs = f"{absolute(job.output)}/inputs"
    main_job = recipe.Classify.model_validate(job.model_dump(exclude={"job"}) | input_urls(inputs))
    # Running the demo again would write the same results, so replacing them loses nothing.
    again = folder.recipe_in(job.output).startswith(main_job.resolved())
    with folder.claimed(job.output, job.overwrite or again) as out:
        write_inputs(inputs)
        classify_into(out, main_job)
