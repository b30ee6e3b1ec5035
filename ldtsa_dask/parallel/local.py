"""Run batches of tasks on threads of this process, for the default scheduler or inside one large task.

Unlike Dask's threaded scheduler, this takes new batches while it runs, gives each result when it is ready,
and starts remote reads early on further threads.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import count
from typing import Any

from dask.task_spec import DataNode, GraphNode
from dask.typing import Key

from ..kernels.threads import single_threaded
from . import plan
from .channel import Channel, Progress
from .graph import Batch

#: A heap of tasks that can start: their place in the order of planning, a tie-break and their key.
_Ready = list[tuple[int, int, Key]]


def run_on_threads(
    batches: Iterator[Batch], threads: int, channel: Channel | None = None
) -> Generator[tuple[Any, Any], None, None]:
    """Yield (job, result) in order of completion, and (None, progress) for what tasks send to `channel`.

    Nothing is running any more once this ends, fails or is closed.
    """
    channel = channel or Channel()
    state = _State()
    runner = _Runner(state, threads, channel)
    jobs: dict[Key, Any] = {}
    low_water = 1
    with single_threaded(), runner:
        while True:
            while len(jobs) < low_water and (batch := next(batches, None)):
                state.add(batch)
                jobs |= batch.jobs
                low_water = len(batch.jobs)
            if not jobs:
                return
            runner.start_tasks()
            message = runner.wait()
            if isinstance(message, Progress):
                yield None, message
            elif message in jobs:
                result = state.values[message]
                state.release(message)
                yield jobs.pop(message), result


class _State:
    """Which tasks can start, and the results that are still needed."""

    def __init__(self) -> None:
        self.values: dict[Key, Any] = {}
        self.tasks: dict[Key, GraphNode] = {}
        self.ready: _Ready = []
        self.ready_fetches: _Ready = []
        #: The memory of remote reads that are planned, and of those that are running or not yet used.
        self.fetches: dict[Key, int] = {}
        self.fetching: dict[Key, int] = {}
        self._priorities: dict[Key, int] = {}
        self._missing: dict[Key, int] = {}
        self._dependents: defaultdict[Key, list[Key]] = defaultdict(list)
        self._users: Counter[Key] = Counter()
        self._kept: set[Key] = set()
        self._order = count()

    def add(self, batch: Batch) -> None:
        new = []
        for key, task in batch.tasks.items():
            # A key that is planned again may still be here from the last time.
            if key in self.tasks or key in self.values:
                continue
            if isinstance(task, DataNode) and key not in batch.jobs:
                self.values[key] = task()
            else:
                self.tasks[key] = task
                self._priorities[key] = batch.priorities[key]
                new.append(key)
        self.fetches |= batch.fetches
        for key in new:
            needs = self.tasks[key].dependencies
            self._users.update(needs)
            missing = [need for need in needs if need not in self.values]
            for need in missing:
                self._dependents[need].append(key)
            self._missing[key] = len(missing)
            if not missing:
                self._make_ready(key)
        self._users.update(batch.jobs.keys())
        self._users.update(batch.keep)
        for key in self._kept:
            self.release(key)
        self._kept = batch.keep

    def _make_ready(self, key: Key) -> None:
        del self._missing[key]
        heap = self.ready_fetches if key in self.fetches else self.ready
        heapq.heappush(heap, (-self._priorities.pop(key), next(self._order), key))

    def finish(self, key: Key, value: Any) -> None:
        if self._users[key]:
            self.values[key] = value
        for need in self.tasks.pop(key).dependencies:
            self.release(need)
        for dependent in self._dependents.pop(key, ()):
            self._missing[dependent] -= 1
            if not self._missing[dependent]:
                self._make_ready(dependent)

    def release(self, key: Key) -> None:
        self._users[key] -= 1
        if not self._users[key]:
            del self._users[key]
            self.values.pop(key, None)
            self.fetching.pop(key, None)


class _Runner:
    """Hands tasks to threads, no more at a time than can run, so that the best is always chosen."""

    def __init__(self, state: _State, threads: int, channel: Channel) -> None:
        self.state = state
        self.threads = threads
        self.channel = channel
        self.pool = ThreadPoolExecutor(threads, "ldtsa")
        self.fetch_pool = ThreadPoolExecutor(threads * plan.PREFETCH_READS, "ldtsa-fetch")
        self.running: dict[Future, Key] = {}
        self.computing: set[Key] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.channel.close()
        self.pool.shutdown(cancel_futures=True)
        self.fetch_pool.shutdown(cancel_futures=True)

    def start_tasks(self) -> None:
        state = self.state
        while state.ready and len(self.computing) < self.threads:
            *_, key = heapq.heappop(state.ready)
            self.computing.add(key)
            self._start(self.pool, key)
        while state.ready_fetches and self._has_room_for(state.ready_fetches[0][-1]):
            *_, key = heapq.heappop(state.ready_fetches)
            state.fetching[key] = state.fetches.pop(key)
            self._start(self.fetch_pool, key)

    def _has_room_for(self, fetch: Key) -> bool:
        fetching = self.state.fetching
        # However large reads are, each thread may have one in use and one on its way.
        if len(fetching) < 2 * self.threads or not self.running:
            return True
        if len(fetching) >= self.threads * plan.PREFETCH_READS:
            return False
        return sum(fetching.values()) + self.state.fetches[fetch] <= self.threads * plan.PREFETCH_BYTES

    def _start(self, pool: ThreadPoolExecutor, key: Key) -> None:
        task = self.state.tasks[key]
        arguments = {need: self.state.values[need] for need in task.dependencies}
        future = pool.submit(copy_context().run, _run, task, arguments)
        self.running[future] = key
        future.add_done_callback(self.channel.inbox.put)

    def wait(self) -> Key | Progress:
        """The key of the next task to finish, or a task's progress. A task's error is raised."""
        if not self.running:
            raise RuntimeError("A task needs a result that no task gives, such as one held by a cluster.")
        message = self.channel.inbox.get()
        if isinstance(message, Progress):
            return message
        key = self.running.pop(message)
        self.computing.discard(key)
        self.state.finish(key, message.result().pop())
        return key


def _run(task: GraphNode, arguments: dict[Key, Any]) -> list[Any]:
    """The result in a list to take it from, since a pool keeps its last future and arguments for a while."""
    try:
        return [task(arguments)]
    finally:
        arguments.clear()
