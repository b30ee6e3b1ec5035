"""Keep the cluster libraries off the terminal: what matters reaches the user as an exception."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from distributed.versions import VersionMismatchWarning

_LOGGERS = (
    "distributed",
    "tornado",
    "tornado.application",
    "asyncio",
    "dask_gateway",
    "dask_jobqueue",
    "dask_kubernetes",
)


@contextmanager
def silenced() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    before = [(logger.handlers, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers = [logging.NullHandler()]
        logger.propagate = False
    try:
        with warnings.catch_warnings():
            # The versions that must match are checked by `watch`.
            warnings.simplefilter("ignore", VersionMismatchWarning)
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    finally:
        for logger, (handlers, propagate) in zip(loggers, before, strict=True):
            logger.handlers = handlers
            logger.propagate = propagate
