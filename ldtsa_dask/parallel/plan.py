"""How large a tile is."""

import math

from ..scene.grid import Tiling

#: Stored bytes in a tile: large enough to hide the scheduler's cost, small enough for a 1 GB worker.
TILE_BYTES = 128 << 20
#: With few bands the results outweigh the source, so pixels are limited too.
TILE_PIXELS = 1 << 20
#: A stored block larger than this over all bands is cut into tiles by Dask, not taken as one.
BLOCK_BYTES = 512 << 20
#: The smallest piece that is worth a task when only some pixels are wanted.
CELL_PIXELS = 1 << 12


def tile_pixels(pixel_bytes: int) -> int:
    return max(1, min(TILE_PIXELS, TILE_BYTES // pixel_bytes))


def tiling_for(shape: tuple[int, int], block: tuple[int, int], pixels: int) -> Tiling:
    """Tiles of whole blocks, as square as may be, with at most `pixels` unless one block has more."""
    block = min(block[0], shape[0]), min(block[1], shape[1])
    width = _fit(shape[1], block[1], max(math.isqrt(pixels), pixels // shape[0]))
    if width * block[0] > pixels:
        width = _fit(shape[1], block[1], pixels // block[0])
    return Tiling(shape, (_fit(shape[0], block[0], pixels // width), width))


def _fit(length: int, block: int, most: int) -> int:
    """The whole length if it fits, else a multiple of the block, and of 64 for the kernel's sake."""
    if length <= most:
        return length
    step = math.lcm(block, 64)
    return max(block, most - most % (step if step <= most else block))
