"""Start or join the Dask cluster that a command runs on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def connect(spec: str | None = None) -> Iterator[Client]:
    """A client that is the active scheduler: of a new local cluster, or of the scheduler at `spec`."""
    from distributed import Client, LocalCluster

    if spec is not None:
        with Client(spec) as client:
            yield client
        return
    with (
        LocalCluster(
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=100,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
