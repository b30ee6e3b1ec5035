"""LDTSA on tables, under the active scheduler.

One task indexes the training set, which then travels to each worker once. Each further task finds
the neighbours of a run of samples among all the others and returns their blocks, and a tree of
tasks adds those up. Every result can be rebuilt from the graph, so any worker may die.
"""

from __future__ import annotations

import sys
import uuid
import warnings
from collections.abc import Callable
from functools import partial, reduce
from operator import add, attrgetter
from typing import Any

import dask.array as da
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.task_spec import List, Task, TaskRef

from ..kernels.threads import single_threaded
from ..parallel.graph import Graph, active_client, call
from .alignment import blocks_of, part_blocks, parts_of
from .neighbours import Index
from .solve import Blocks, Scaling

#: Samples squared times bands, from which a fit in memory gains more from tasks than they cost.
_WORTH_THREADS = 4e9
_WORTH_A_CLUSTER = 1e11
_FAN_IN = 4


def training_blocks(
    X: np.ndarray | da.Array,
    codes: np.ndarray,
    standardize: bool,
    n_same: int,
    n_other: int,
    tangent_dim: int,
) -> tuple[Scaling, Blocks]:
    """The scaling and the blocks of an (n, bands) table. A Dask array's values stay on the workers."""
    settings = n_same, n_other, tangent_dim
    if isinstance(X, np.ndarray) and not _worth_tasks(X):
        with single_threaded():
            scaling = Scaling.of(X, standardize)
            return scaling, blocks_of(X, codes, scaling, *settings)

    graph = Graph(inline=True)
    token = uuid.uuid4().hex

    def task(label: str, n: int, func: Callable, *args: Any) -> TaskRef:
        return graph.keyed((f"{label}-{token}", n), lambda: Task(None, call, func, *args))

    index = task("index", 0, _index, _table(graph, X), codes, standardize)
    level = [
        task("patches", n, part_blocks, index, part, *settings) for n, part in enumerate(parts_of(len(X)))
    ]
    while len(level) > 1:
        groups = [level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN)]
        level = [task(f"sum{len(level)}", n, reduce, add, List(*group)) for n, group in enumerate(groups)]
    keys = [task("scaling", 0, attrgetter("scaling"), index).key, level[0].key]
    with warnings.catch_warnings():
        # Dask advises scattering a large table, but scattered data would die with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        scaling, blocks = (get_scheduler() or dask.threaded.get)(graph.batch.tasks, keys)
    return scaling, blocks


def map_rows(func: Callable[[np.ndarray], np.ndarray], X: da.Array, width: int) -> da.Array:
    """Lazily apply a function that takes whole rows of a table and gives `width` float64 columns."""
    rows = X.rechunk({1: -1})
    return rows.map_blocks(partial(call, func), chunks=(rows.chunks[0], (width,)), meta=np.empty((0, 0)))


def _worth_tasks(X: np.ndarray) -> bool:
    work = len(X) * X.size
    if work < _WORTH_THREADS or _on_worker():
        return False
    return work >= _WORTH_A_CLUSTER or active_client() is None


def _on_worker() -> bool:
    """Whether this is a worker's task, which would hold up the very threads that it waited for."""
    if "distributed" not in sys.modules:
        return False
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


def _table(graph: Graph, X: np.ndarray | da.Array) -> np.ndarray | Task:
    if isinstance(X, np.ndarray):
        # Only one task takes it, and Dask tokenizes an array far faster than the bytes of a `Shared`.
        return X
    keys: list[Any] = X.__dask_keys__()
    graph.batch.tasks.update(X.__dask_optimize__(X.__dask_graph__(), keys))
    return Task(None, np.block, List(*(List(*map(TaskRef, row)) for row in keys)))


def _index(X: np.ndarray, codes: np.ndarray, standardize: bool) -> Index:
    return Index.of(X, codes, Scaling.of(X, standardize))
