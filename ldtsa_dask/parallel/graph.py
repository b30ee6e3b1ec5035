"""Build Dask graphs a batch at a time.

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
from typing import TYPE_CHECKING, Any

from dask.base import get_scheduler
from dask.task_spec import Alias, DataNode, GraphNode, Task, TaskRef
from dask.typing import Key

from ..kernels.threads import single_threaded
from ..scene.grid import Window

if TYPE_CHECKING:
    from distributed import Client

#: Something that a task can take as an argument: a nested task, a reference to a key, or data.
Node = Task | TaskRef | DataNode

#: Enough to keep the scheduler busy, and to show an adaptive cluster that there is more to do.
_JOBS_PER_THREAD = 32
_LONG_JOBS_PER_THREAD = 4
_LARGEST_BATCH = 4096


class Shared:
    """An object that many tasks take. A busy worker fetches it once, and it outlives any worker."""

    def __init__(self, label: str, value: object, token: str | None = None) -> None:
        self.value = value
        self.key = f"{label}-{token or uuid.uuid4().hex}"


@dataclass
class Batch:
    """Tasks that are submitted together.

    Attributes
    ----------
    jobs : the job whose result each of some keys is.
    priorities : falling in the order of planning, which is the order that holds least in memory.
    fetches : the memory of each task that mostly waits for a network.
    keep : keys of this batch or earlier ones whose results later batches need.
    """

    number: int
    tasks: dict[Key, Any] = field(default_factory=dict)
    jobs: dict[Key, Any] = field(default_factory=dict)
    priorities: dict[Key, int] = field(default_factory=dict)
    fetches: dict[Key, int] = field(default_factory=dict)
    keep: set[Key] = field(default_factory=set)


class Graph:
    """Tasks under construction. `batch` is the batch that new tasks join.

    Attributes
    ----------
    inline : whether tasks of users' own Dask arrays are copied in, or left for Dask to merge by key.
    prefetch : whether whoever runs the tasks starts remote reads early, on further threads.
    region : a window that holds all pixels whose results are wanted, or None for anywhere.
    margin : how far beyond `region` pixels are read.
    """

    def __init__(
        self, inline: bool, prefetch: bool = False, region: Window | None = None, margin: int = 0
    ) -> None:
        self.inline = inline
        self.prefetch = prefetch
        self.region = region
        self.margin = margin
        self.batch = Batch(0)
        #: The number of the last batch that needs each key, and the batch of each key not yet submitted.
        self.last_use: dict[Key, int] = {}
        self.unsubmitted: dict[Key, Batch] = {}
        self._priorities = count(step=-1)

    def keyed(self, key: Key, make: Callable[[], Node]) -> TaskRef:
        """Refer to a key, and add its task unless it is already planned or held."""
        if key not in self.last_use:
            node = make()
            if isinstance(node, TaskRef):
                self._add(self.batch, key, Alias(key, node.key))
            else:
                node.key = key
                self._add(self.batch, key, node)
        self.last_use[key] = self.batch.number
        return TaskRef(key)

    def part_of(self, parent: Key, make: Callable[[], Node], key: Key, func: Callable, *args: Any) -> TaskRef:
        """A small part of `parent`, cut as soon as that exists, so that only the part has to be held."""
        if key not in self.last_use:
            if parent not in self.unsubmitted:
                self.keyed(parent, make)
            batch = self.unsubmitted.get(parent, self.batch)
            self._add(batch, key, Task(key, func, TaskRef(parent), *args))
            batch.priorities[key] = batch.priorities.get(parent, batch.priorities[key])
        self.last_use[key] = self.batch.number
        return TaskRef(key)

    def fetched(self, read: Task, memory: int) -> Node:
        """A remote read that takes `memory` bytes, as a task that may start early if this graph allows."""
        if not self.prefetch:
            return read
        key = f"fetch-{uuid.uuid4().hex}"
        self.batch.fetches[key] = memory
        return self.keyed(key, lambda: read)

    def shared(self, shared: Shared) -> TaskRef:
        # Data, not a task: a local scheduler would read every tile while such a task waited its turn.
        return self.keyed(shared.key, partial(DataNode, None, shared.value))

    def borrow(self, tasks: Mapping[Key, GraphNode], key: Key) -> None:
        """Copy one key of a user's graph, with all that it depends on."""
        todo = [key]
        while todo:
            key = todo.pop()
            if key not in self.last_use and key in tasks:
                self._add(self.batch, key, tasks[key])
                todo.extend(tasks[key].dependencies)
            self.last_use[key] = self.batch.number

    def _add(self, batch: Batch, key: Key, node: Any) -> None:
        batch.tasks[key] = node
        batch.priorities[key] = next(self._priorities)
        self.unsubmitted[key] = batch


def batch_size(threads: int, long_jobs: bool) -> int:
    """How many jobs to submit together."""
    per_thread = _LONG_JOBS_PER_THREAD if long_jobs else _JOBS_PER_THREAD
    return min(_LARGEST_BATCH, per_thread * max(2, threads))


def batches_of(
    graph: Graph, label: str, jobs: Iterable[Any], build: Callable, size: int, reach: int = 0
) -> Iterator[Batch]:
    """Batches of `size` jobs, each planned by `build(graph, job)`. Jobs `reach` apart share results."""
    name = f"{label}-{uuid.uuid4().hex}"
    remaining = iter(jobs)
    ahead = 2 + reach // size
    planned: deque[Batch] = deque()
    held: set[Key] = set()
    while True:
        while len(planned) <= ahead and (some := list(islice(remaining, size))):
            graph.batch = Batch(graph.batch.number + 1)
            for place, job in enumerate(some):
                key: Key = (name, graph.batch.number, place)
                graph.keyed(key, partial(build, graph, job))
                graph.batch.jobs[key] = job
            planned.append(graph.batch)
        if not planned:
            return
        batch = planned.popleft()
        for key in batch.tasks:
            del graph.unsubmitted[key]
        held.update(batch.tasks)
        finished = {key for key in held if graph.last_use[key] <= batch.number}
        held -= finished
        for key in finished:
            del graph.last_use[key]
        batch.keep = set(held)
        yield batch


def active_client() -> Client | None:
    """The distributed client, if that is the active scheduler."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "nthreads") else None


def call(func: Callable, *args: Any) -> Any:
    """Run a shared function as a task, on one native thread."""
    with single_threaded():
        return func(*args)
