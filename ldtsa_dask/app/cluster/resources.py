"""How many local workers or threads this machine has room for."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
from dask.system import CPU_COUNT as CPU_COUNT

#: Tiles are planned for a worker of this size, so a machine short of memory gets fewer workers than cores.
_WORKER_BYTES = 1 << 30
#: The share of memory that is kept for the client and the scheduler, and the most that they need.
_CLIENT_SHARE = 0.25
_CLIENT_BYTES = 2 << 30
#: The address space that the libraries reserve in a process, and that each busy thread adds.
_PROCESS_RESERVE = 5 << 29
_THREAD_RESERVE = 256 << 20
#: The files that hold a control group's limits, by controller: version 2, then version 1.
_LIMIT_FILES = {"": ("memory.max", "memory.high"), "memory": ("memory.limit_in_bytes",)}


def usable_memory(root: Path = Path("/")) -> int:
    """Bytes that this process may use. Dask sees a container's limit, but not a batch job's."""
    limits = [psutil.virtual_memory().total, *_cgroup_limits(root)]
    if hasattr(psutil, "RLIMIT_RSS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_RSS)[1])
    return min(limit for limit in limits if limit > 0)


def _cgroup_limits(root: Path) -> list[int]:
    """The limits of this process's control group and of all that enclose it."""
    groups = root / "proc/self/cgroup"
    if not groups.exists():
        return []
    limits = []
    for line in groups.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            for name in _LIMIT_FILES.get(controller, ()):
                with suppress(OSError, ValueError):  # no such controller here, or "max"
                    limits.append(int((root / "sys/fs/cgroup" / controller / level / name).read_text()))
    return limits


def threads_fit(threads: int, task_bytes: int) -> bool:
    """Whether this process has the address space for some threads. `ulimit -v` limits each process alone."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return True
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
    needed = _PROCESS_RESERVE + threads * (_THREAD_RESERVE + task_bytes)
    return limit == psutil.RLIM_INFINITY or needed <= limit


def share(cores: int, memory: int, workers: int | None = None, threads: int = 1) -> tuple[int, int]:
    """How many workers to start, unless that is given, and the bytes that each may use.

    >>> share(cores=64, memory=8 << 30)
    (6, 1073741824)
    """
    spare = memory - min(int(memory * _CLIENT_SHARE), _CLIENT_BYTES)
    if workers is None:
        busy_threads = min(cores, spare // _WORKER_BYTES)
        workers = max(1, busy_threads // threads)
    return workers, spare // workers
