"""How a task of many tiles tells of its progress, and learns that it is no longer wanted."""

from __future__ import annotations

import threading
import uuid
from concurrent.futures import CancelledError
from queue import SimpleQueue
from typing import Any, NamedTuple


class Progress(NamedTuple):
    """The task called `name` has finished `done` tiles so far."""

    name: int
    done: int


class Channel:
    """The inbox of one stream of jobs. Its tasks may hold it; on a worker it becomes a `WorkerChannel`."""

    def __init__(self) -> None:
        self.topic = f"ldtsa-{uuid.uuid4().hex}"
        self.inbox: SimpleQueue[Any] = SimpleQueue()
        self._closed = threading.Event()

    def __reduce__(self) -> tuple:
        return WorkerChannel, (self.topic,)

    def send(self, progress: Progress) -> None:
        self.inbox.put(progress)

    def receive_event(self, event: tuple[float, list[int]]) -> None:
        """Take what a `WorkerChannel` sent, as the scheduler passes it on."""
        _, fields = event
        self.send(Progress(*fields))

    def close(self) -> None:
        self._closed.set()

    def stop_if_closed(self) -> None:
        if self._closed.is_set():
            raise CancelledError


class WorkerChannel:
    """A channel as seen from a task's own thread on a cluster."""

    def __init__(self, topic: str) -> None:
        self.topic = topic

    def send(self, progress: Progress) -> None:
        from distributed import get_worker

        get_worker().log_event(self.topic, list(progress))

    def stop_if_closed(self) -> None:
        from distributed import Reschedule, get_worker

        # Dask lets a cancelled task run on, and only notes the cancellation in its state.
        worker = get_worker()
        if worker.state.tasks[worker.get_current_task()].state == "cancelled":
            # The scheduler may yet ask for it again, and must then not take half of it for the whole.
            raise Reschedule
