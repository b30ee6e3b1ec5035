"""Feed jobs to the active Dask scheduler, a batch at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import cycle, zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

import dask.threaded
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, TaskRef
from dask.typing import Key

from ..kernels.threads import single_threaded
from .channel import Channel, Progress
from .graph import Batch, Graph, Node, active_client, batch_size, batches_of
from .local import run_on_threads

if TYPE_CHECKING:
    from distributed import Client

Job = TypeVar("Job")
Results = Generator[tuple[Any, Any], None, None]


def stream(
    label: str,
    jobs: Iterable[Job],
    build: Callable[[Graph, Job], Node],
    reach: int = 0,
    *,
    channel: Channel | None = None,
    hold: bool = False,
) -> Results:
    """Run `build(graph, job)` for each job, and yield (job, result) in order of completion.

    Closing the generator stops the work.

    Parameters
    ----------
    reach : results that jobs up to this many places apart both need are computed once.
    channel : for long jobs. What they send to it is yielded as (None, progress), and few are planned ahead.
    hold : leave results on the workers, and yield what `held` turns into a task's argument.
    """
    client = active_client()
    size = batch_size(thread_count(), channel is not None)
    graph = Graph(inline=True, prefetch=on_threads())
    batches = batches_of(graph, label, jobs, build, size, reach)
    if client:
        return _run_on_cluster(client, batches, channel, hold)
    if on_threads():
        return run_on_threads(batches, thread_count(), channel)
    return _run_by_batch(batches)


def held(result: Any) -> Node:
    """A result of `stream(..., hold=True)` as a task's argument. It lasts as long as it is referred to."""
    return TaskRef(result.key) if isinstance(result, TaskRef) else DataNode(None, result)


def on_threads() -> bool:
    """Whether the scheduler is Dask's default, with no callback that expects Dask itself to run the tasks."""
    return get_scheduler() in (None, dask.threaded.get) and not Callback.active


def thread_count() -> int:
    """How many tasks can run at once. A cluster that has no workers yet counts as one."""
    if client := active_client():
        return max(1, sum(client.nthreads().values()))
    return dask.config.get("num_workers", None) or CPU_COUNT


def require_on_workers(check: Callable[[], None]) -> None:
    """Run a check on every worker that the active cluster has now."""
    if client := active_client():
        client.run(check)


def _run_by_batch(batches: Iterator[Batch]) -> Results:
    get = get_scheduler() or dask.threaded.get
    kept: dict[Key, Any] = {}
    for batch in batches:
        keys = [*batch.jobs, *batch.keep]
        data = {key: DataNode(key, value) for key, value in kept.items()}
        with single_threaded():
            values = get(batch.tasks | data, keys)
        results = dict(zip(keys, values, strict=True))
        kept = {key: results[key] for key in batch.keep}
        for key, job in batch.jobs.items():
            yield job, results[key]


def _run_on_cluster(client: Client, batches: Iterator[Batch], channel: Channel | None, hold: bool) -> Results:
    inbox = (channel or Channel()).inbox
    running: dict[Key, tuple[Any, Any]] = {}
    kept: dict[Key, Any] = {}
    low_water = 1
    if channel:
        client.subscribe_topic(channel.topic, channel.receive_event)
    try:
        while True:
            while len(running) < low_water and (batch := next(batches, None)):
                threads = client.nthreads()
                futures = kept | _submit(client, batch, kept, threads)
                kept = {key: futures[key] for key in batch.keep}
                for key, job in batch.jobs.items():
                    running[key] = job, futures[key]
                    futures[key].add_done_callback(inbox.put)
                count = sum(threads.values())
                low_water = max(batch_size(count, channel is not None), 2 * count)
                del futures
            if not running:
                return
            messages = [inbox.get()]
            while not inbox.empty():
                messages.append(inbox.get())
            yield from ((None, message) for message in messages if isinstance(message, Progress))
            done = [message for message in messages if not isinstance(message, Progress)]
            for future, result in zip(done, _results(client, done, hold), strict=True):
                job, _ = running.pop(future.key)
                yield job, result
    finally:
        if running:
            client.cancel([future for _, future in running.values()])
        if channel and client.status == "running":
            client.unsubscribe_topic(channel.topic)


def _results(client: Client, futures: list[Any], hold: bool) -> list[Any]:
    if not hold:
        return client.gather(futures) if futures else []
    for future in futures:
        if future.status in ("error", "cancelled"):
            future.result()
    return futures


def _submit(client: Client, batch: Batch, kept: dict[Key, Any], threads: dict[str, int]) -> dict[Key, Any]:
    keys = [*batch.jobs, *(batch.keep - kept.keys())]
    annotations: dict[str, Any] = {"priority": batch.priorities.get}
    if batch.number == 1 and (places := _spread(batch, threads)):
        annotations["workers"] = defaultdict(list, places).__getitem__
        annotations["allow_other_workers"] = True
    # Shared tables are in the graph on purpose: scattered, they would die with their worker.
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
    with quiet, dask.annotate(**annotations):
        futures = client.get(batch.tasks | kept, keys, sync=False)
    return dict(zip(keys, futures, strict=True))


def _spread(batch: Batch, threads: dict[str, int]) -> dict[Key, list[str]]:
    """A worker for each task that needs only shared data, if there are few such tasks.

    Dask spreads them only if there are over two a thread. Fewer all go to the worker that holds the data,
    and others steal them a second later.
    """
    data = {key for key, task in batch.tasks.items() if isinstance(task, DataNode)}
    roots = [key for key, task in batch.tasks.items() if task.dependencies and task.dependencies <= data]
    if not 1 < len(roots) <= 2 * sum(threads.values()):
        return {}
    turns = zip_longest(*([worker] * count for worker, count in threads.items()))
    workers = [worker for turn in turns for worker in turn if worker]
    return {key: [worker] for key, worker in zip(roots, cycle(workers))}
