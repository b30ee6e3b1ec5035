"""Build Dask graphs a batch at a time and feed them to the active scheduler.

However many jobs there are, only a few batches exist at once. A result that a later batch needs (the
model, a neighbour's halo) is held for it and not computed again.
"""

from __future__ import annotations

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import TYPE_CHECKING, Any, TypeVar

import dask.threaded
from dask.base import get_scheduler
from dask.core import get_dependencies
from dask.system import CPU_COUNT
from dask.task_spec import Alias, DataNode, Task, TaskRef
from dask.typing import Key

from ..kernels.threads import single_threaded

if TYPE_CHECKING:
    from distributed import Client

Job = TypeVar("Job")
#: Something that a task can take as an argument: a nested task, a reference to a key, or data.
Node = Task | TaskRef | DataNode

_JOBS_PER_THREAD = 32
_LARGEST_BATCH = 4096


class Shared:
    """An object that many tasks take. It travels to each worker once, and outlives any of them."""

    def __init__(self, label: str, value: object, token: str | None = None) -> None:
        self.value = value
        self.key = f"{label}-{token or uuid.uuid4().hex}"


@dataclass
class _Batch:
    number: int
    tasks: dict[Key, Any] = field(default_factory=dict)
    jobs: dict[Key, Any] = field(default_factory=dict)
    #: Falling in the order of planning, which is the order that holds least in memory.
    priorities: dict[Key, int] = field(default_factory=dict)


class Graph:
    """Tasks under construction. `batch` is the batch that new tasks join."""

    def __init__(self, inline: bool) -> None:
        #: Whether tasks of users' own Dask arrays are copied in, or left for Dask to merge by key.
        self.inline = inline
        self.batch = _Batch(0)
        self.last_use: dict[Key, int] = {}
        self.waiting: dict[Key, _Batch] = {}
        self.turns = count(step=-1)

    def keyed(self, key: Key, make: Callable[[], Node]) -> TaskRef:
        """Refer to a key, and add its task unless it is already planned or held."""
        if key not in self.last_use:
            node = make()
            if not isinstance(node, TaskRef):
                node.key = key
            self._add(self.batch, key, Alias(key, node.key) if isinstance(node, TaskRef) else node)
        self.last_use[key] = self.batch.number
        return TaskRef(key)

    def beside(self, parent: Key, make: Callable[[], Node], key: Key, func: Callable, *args: Any) -> TaskRef:
        """A small part of `parent`, cut as soon as that exists, so that only the part has to be held."""
        if key not in self.last_use:
            if parent not in self.waiting:
                self.keyed(parent, make)
            batch = self.waiting.get(parent, self.batch)
            self._add(batch, key, Task(key, func, TaskRef(parent), *args))
            batch.priorities[key] = batch.priorities.get(parent, batch.priorities[key])
        self.last_use[key] = self.batch.number
        return TaskRef(key)

    def shared(self, shared: Shared) -> TaskRef:
        # Data, not a task: a local scheduler would read every tile while such a task waited its turn.
        return self.keyed(shared.key, partial(DataNode, None, shared.value))

    def borrow(self, tasks: Mapping[Key, Any], key: Key) -> None:
        """Copy one key of a foreign graph, with all that it depends on."""
        todo = [key]
        while todo:
            key = todo.pop()
            if key not in self.last_use and key in tasks:
                self._add(self.batch, key, tasks[key])
                todo.extend(get_dependencies(tasks, key))
            self.last_use[key] = self.batch.number

    def _add(self, batch: _Batch, key: Key, node: Any) -> None:
        batch.tasks[key], batch.priorities[key] = node, next(self.turns)
        self.waiting[key] = batch


def active_client() -> Client | None:
    """The distributed client, if that is the active scheduler."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "nthreads") else None


def stream(
    label: str, jobs: Iterable[Job], build: Callable[[Graph, Job], Node], reach: int = 0
) -> Iterator[tuple[Job, Any]]:
    """Run `build(graph, job)` for each job, and yield (job, result) in order of completion.

    Results that jobs up to `reach` places apart both need are computed once.
    """
    client = active_client()
    size = min(_LARGEST_BATCH, _appetite(client))
    batches = _batches(f"{label}-{uuid.uuid4().hex}", iter(jobs), build, size, 2 + reach // size)
    return _run_on_cluster(client, batches) if client else _run_locally(batches)


def _appetite(client: Client | None) -> int:
    """How many jobs keep the scheduler busy, and show an adaptive cluster that there is more to do."""
    return _JOBS_PER_THREAD * max(2, sum(client.nthreads().values()) if client else CPU_COUNT)


#: A batch, and the keys whose results later batches need.
_Batches = Iterator[tuple[_Batch, set[Key]]]


def _batches(name: str, jobs: Iterator[Any], build: Callable, size: int, ahead: int) -> _Batches:
    graph = Graph(inline=True)
    planned: deque[_Batch] = deque()
    held: set[Key] = set()
    while True:
        while len(planned) <= ahead and (some := list(islice(jobs, size))):
            graph.batch = _Batch(graph.batch.number + 1)
            for place, job in enumerate(some):
                key: Key = (name, graph.batch.number, place)
                graph.keyed(key, partial(build, graph, job))
                graph.batch.jobs[key] = job
            planned.append(graph.batch)
        if not planned:
            return
        batch = planned.popleft()
        for key in batch.tasks:
            del graph.waiting[key]
        held.update(batch.tasks)
        finished = {key for key in held if graph.last_use[key] <= batch.number}
        held -= finished
        for key in finished:
            del graph.last_use[key]
        yield batch, set(held)


def _run_locally(batches: _Batches) -> Iterator[tuple[Any, Any]]:
    get = get_scheduler() or dask.threaded.get
    held: dict[Key, Any] = {}
    for batch, keep in batches:
        keys = [*batch.jobs, *keep]
        with single_threaded():
            values = get(batch.tasks | {key: DataNode(key, value) for key, value in held.items()}, keys)
        results = dict(zip(keys, values, strict=True))
        held = {key: results[key] for key in keep}
        yield from ((job, results[key]) for key, job in batch.jobs.items())


def _run_on_cluster(client: Client, batches: _Batches) -> Iterator[tuple[Any, Any]]:
    from distributed import as_completed

    running = as_completed(loop=client.loop)
    jobs: dict[Key, Any] = {}
    held: dict[Key, Any] = {}
    wanted = 1
    try:
        while True:
            while len(jobs) < wanted and (planned := next(batches, None)):
                batch, keep = planned
                futures = held | _submit(client, batch, held, [*batch.jobs, *(keep - held.keys())])
                held = {key: futures[key] for key in keep}
                jobs |= batch.jobs
                running.update([futures[key] for key in batch.jobs])
                wanted = _appetite(client)
                del futures
            if not jobs:
                return
            done = running.next_batch()
            for future, result in zip(done, client.gather(done), strict=True):
                yield jobs.pop(future.key), result
    finally:
        if jobs:
            client.cancel(list(running.futures))


def _submit(client: Client, batch: _Batch, held: dict[Key, Any], keys: list[Key]) -> dict[Key, Any]:
    # Shared tables are in the graph on purpose: scattered, they would die with their worker.
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
    with quiet, dask.annotate(priority=batch.priorities.get):
        return dict(zip(keys, client.get(batch.tasks | held, keys, sync=False), strict=True))
