"""The size of a job, and whether the workers can hold it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dask.utils import format_bytes

from ..errors import LdtsaError
from .graph import active_client

#: What a worker takes with the libraries loaded and no task.
IDLE_WORKER_BYTES = 400 << 20


@dataclass(frozen=True)
class Plan:
    """The size of a job. Bytes are uncompressed.

    Attributes
    ----------
    task_bytes : the peak memory of one task.
    cache_bytes : what each worker keeps of remote files, beside its tasks.
    mapped_pixels, unknown_pixels : once a model's classes are written, the pixels that got a class or
        "unknown", and those of them that got "unknown". Otherwise None.
    fill_pixels : once a model's results are written, the pixels left out for an undeclared fill value.

    Examples
    --------
    >>> plan = Plan(4, 0, (512, 512), bytes_in=8 << 20, bytes_out=1 << 20, task_bytes=100 << 20)
    >>> plan.worker_bytes(threads=2) >> 20
    600
    """

    tiles: int
    empty_tiles: int
    tile_shape: tuple[int, int]
    bytes_in: int
    bytes_out: int
    task_bytes: int
    cache_bytes: int = 0
    mapped_pixels: int | None = None
    unknown_pixels: int | None = None
    fill_pixels: int | None = None

    def with_counts(self, counts: Mapping[str, int]) -> Plan:
        """The plan with the totals that writing gave."""
        return replace(
            self,
            mapped_pixels=counts.get("mapped"),
            unknown_pixels=counts.get("unknown"),
            fill_pixels=counts.get("fills"),
        )

    def worker_bytes(self, threads: int) -> int:
        """The memory that a worker with some threads needs."""
        return IDLE_WORKER_BYTES + self.cache_bytes + threads * self.task_bytes

    def require_fit(self) -> None:
        """Refuse a job whose tasks would not fit on some worker of the active cluster."""
        client = active_client()
        if client is None:
            return
        for worker in client.scheduler_info(n_workers=-1)["workers"].values():
            needed = self.worker_bytes(worker["nthreads"])
            if 0 < (worker["memory_limit"] or 0) < needed:
                raise LdtsaError(
                    f"A worker with {worker['nthreads']} thread(s) needs about {format_bytes(needed)} for "
                    f"tiles of {self.tile_shape[0]} x {self.tile_shape[1]} pixels but has "
                    f"{format_bytes(worker['memory_limit'])}. Give workers more memory or fewer threads, or "
                    "set smaller `chunks`."
                )
