"""The process that local workers are forked from, so that their imports happen once and early."""

import os
import signal
import sys
from multiprocessing import forkserver, resource_tracker

#: Forking after the imports of `preload` is safe on Linux only.
METHOD = "forkserver" if sys.platform == "linux" else "spawn"
#: Native libraries read these as they load. Dask's malloc setting is left out: it makes each large array
#: a fresh mapping, and so a page fault every 4 kB.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "6640",
    "PYTHONWARNINGS": "ignore",
}


def warm_up() -> None:
    """Begin importing what local workers need, in the background. Call it before any heavy import."""
    if METHOD != "forkserver":
        return
    before = dict(os.environ)
    os.environ.update(ENVIRONMENT)
    try:
        resource_tracker.ensure_running()  # first, because it unblocks SIGINT
        forkserver.set_forkserver_preload([f"{__package__}.preload"])
        # Ctrl-C goes to the whole process group. Workers inherit this mask, so only the client answers it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            forkserver.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    finally:
        set_environment(before)


def set_environment(values: dict[str, str]) -> None:
    """Make this process's environment variables exactly these."""
    for name in os.environ.keys() - values.keys():
        del os.environ[name]
    os.environ.update(values)
