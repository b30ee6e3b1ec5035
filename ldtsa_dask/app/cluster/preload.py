"""Imported only by the fork server: everything that a local worker would otherwise load for itself."""

import atexit
import gc
import os
from importlib import import_module

_MODULES = (
    ".app.cluster.local",
    ".io.outputs.output",
    ".io.scenes",
    ".parallel.apply",
    ".plot.digest",
    ".validation",
    ".labels.sampling",
)

gc.disable()
try:
    for name in _MODULES:
        import_module(name, "ldtsa_dask")
    import_module("distributed.versions").get_versions()
    # Numba does this before its first kernel runs, even a cached one.
    import_module("numba.core.registry").cpu_target.target_context.refresh()
finally:
    # Frozen objects are never scanned, so workers go on sharing their pages.
    gc.freeze()
    gc.enable()
    # The server holds the command's output open until it ends, and has nothing to save.
    atexit.register(os._exit, 0)
