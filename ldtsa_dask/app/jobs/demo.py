"""`ldtsa demo`: `classify` on Indian Pines."""

from __future__ import annotations

from ...classifier import SceneClassifier
from ...io.storage import absolute
from .. import folder, recipe
from ..console import say, show_plan
from ..demo import CREDIT, indian_pines, write_inputs
from .classify import classify


def demo(job: recipe.Demo) -> None:
    say(f"{CREDIT}\n")
    if job.dry_run:
        show_plan(SceneClassifier(context=job.context).plan(indian_pines()["scene"]))
        return
    files = write_inputs(f"{absolute(job.output)}/inputs")
    main_job = recipe.Classify.model_validate(job.model_dump(exclude={"job"}) | files)
    # Running the demo again would write the same results, so replacing them loses nothing.
    if folder.recipe_in(job.output).startswith(main_job.resolved()):
        main_job = main_job.model_copy(update={"overwrite": True})
    classify(main_job)
