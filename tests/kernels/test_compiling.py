import os
import subprocess
import sys

import pytest

KERNEL = """
import sys

import numpy as np

from ldtsa_dask.kernels.compiling import compiled


@compiled
def total(values):
    return values.sum()


assert total(np.ones(3, sys.argv[1])) == 3
print(len(total.stats.cache_hits))
"""
DTYPES = ("int16", "float32", "uint8")


def start(script, dtype, cache):
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(cache), "HOME": str(cache)}
    return subprocess.Popen(
        [sys.executable, script, dtype], stdout=subprocess.PIPE, text=True, env=environment
    )


@pytest.fixture
def script(tmp_path):
    """A kernel beside which nothing can be cached, even by root: `__pycache__` is a file."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "kernel.py").write_text(KERNEL)
    return tmp_path / "kernel.py"


@pytest.mark.slow
def test_workers_that_start_together_fill_one_cache_outside_a_read_only_install(script, tmp_path):
    for hits in ("0\n", "1\n"):
        workers = [start(script, dtype, tmp_path / "cache") for dtype in DTYPES]
        assert [worker.communicate()[0] for worker in workers] == [hits] * len(DTYPES)


def test_kernels_run_where_nothing_is_writable(script):
    assert start(script, "int16", script).communicate()[0] == "0\n"


def test_kernels_compile_when_numba_lays_its_cache_out_anew(script, tmp_path):
    change = "from numba.core import caching\ncaching.IndexDataCacheFile.__init__ = lambda *_, **__: None\n"
    script.write_text(change + KERNEL)
    assert start(script, "int16", tmp_path / "cache").communicate()[0] == "0\n"
