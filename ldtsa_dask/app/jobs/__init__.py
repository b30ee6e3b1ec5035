"""Run the jobs that the command line and recipes describe, one module to a job or to a few alike.

Whatever can be checked without a cluster is checked before one is started.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..recipe import Job

#: Each job is the function of its name in one of these. Only the module that is needed is imported.
_MODULES = {
    "demo": "demo",
    "classify": "classify",
    "fit": "fit",
    "predict": "apply",
    "transform": "apply",
    "suggest": "suggest",
    "reference": "reference",
    "assess": "assess",
    "ingest": "ingest",
}
#: These own only some names in their output folder, and claim those themselves.
_WITH_FOLDERS = ("classify", "demo")


def load(job: Job) -> Callable[[], None]:
    """Import what a job needs, and return the function that runs it."""
    module = import_module(f".{_MODULES[job.job]}", __name__)
    return partial(_run, getattr(module, job.job), job)


def _run(function: Callable[[Any], None], job: Job) -> None:
    import dask.threaded

    from ...io.outputs.claims import claim
    from ...io.outputs.targets import require_apart
    from ..console import watching

    with ExitStack() as stack:
        stack.enter_context(watching())
        if not dask.config.get("scheduler", None):
            # Named as a function, since Dask otherwise imports all of `distributed` to look for a client.
            stack.enter_context(dask.config.set(scheduler=dask.threaded.get))
        output = getattr(job, "output", None)
        if output and job.job not in _WITH_FOLDERS:
            require_apart(output, job.side_files().values())
            if not job.dry_run:
                stack.enter_context(claim(output))
        function(job)
