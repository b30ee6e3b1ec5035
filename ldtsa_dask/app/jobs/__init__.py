"""Run the jobs that the command line and recipes describe, one module to a job or to a few alike.

Whatever can be checked without a cluster is checked before one is started.
"""

from __future__ import annotations

from collections.abc import Callable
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
    "assess": "assess",
    "ingest": "ingest",
}


def runner_of(job: Job) -> Callable[[Any], None]:
    """The function that runs a job."""
    module = import_module(f".{_MODULES[job.job]}", __name__)
    return getattr(module, job.job)
