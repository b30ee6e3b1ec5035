import errno

import dask
import pytest

from ldtsa_dask.io.outputs.tiles import TileWriter


@pytest.fixture
def interrupted():
    """`interrupted(func, *args)` calls it on a disk that is full once seven tiles are finished."""

    def call(func, *args, **options):
        marked = []
        put = TileWriter.put
        mark = TileWriter.mark

        def limited(self, tile, blocks):
            if len(marked) >= 7:
                raise OSError(errno.ENOSPC, "No space left on device")
            put(self, tile, blocks)

        def counting(self, tile, counts):
            marked.append(tile)
            mark(self, tile, counts)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(TileWriter, "put", limited)
            patch.setattr(TileWriter, "mark", counting)
            func(*args, **options)

    with dask.config.set(scheduler="synchronous"):
        yield call
