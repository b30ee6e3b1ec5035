"""Imported only by the fork server: everything that a local worker would otherwise import for itself."""

import atexit
import gc
import os
from importlib import import_module

gc.disable()
try:
    for name in (
        ".app.cluster.local",
        ".parallel.gather",
        ".parallel.apply",
        ".io.output",
        ".io.scenes",
        ".survey",
        ".core.tuning",
    ):
        import_module(name, "ldtsa_dask")
    import_module("distributed.versions").get_versions()
finally:
    # Frozen objects are never scanned, so workers go on sharing their pages.
    gc.freeze()
    gc.enable()
    # The server holds the command's output open until it ends, and has nothing to save.
    atexit.register(os._exit, 0)
