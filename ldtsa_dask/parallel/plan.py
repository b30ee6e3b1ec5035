"""How large a tile is, and how much memory may be spent beside it."""

import math

from ..scene.grid import Tiling

#: Stored bytes in a tile: large enough to hide the scheduler's cost, small enough for a 1 GB worker.
TILE_BYTES = 128 << 20
#: With few bands the results outweigh the source, so pixels are limited too.
TILE_PIXELS = 1 << 20
#: With context, many layers of features are held for each pixel.
HALO_TILE_PIXELS = 1 << 18
#: A stored block larger than this over all bands is cut into tiles by Dask, not taken as one.
BLOCK_BYTES = 512 << 20
BLOCK_PIXELS = 8 * TILE_PIXELS
#: The smallest piece that is worth a task when only some pixels are wanted.
CELL_PIXELS = 1 << 12
#: The remote reads that a thread may have in use or on their way, and their memory if there are over two.
PREFETCH_READS = 32
PREFETCH_BYTES = 192 << 20
#: What a thread may hold of halos and partial results while they wait for the next line of tiles.
#: A crop that starts inside a stored block holds whole results, and may take three times as much.
WAITING_BYTES = 128 << 20


def tile_pixels(pixel_bytes: int) -> int:
    return max(1, min(TILE_PIXELS, TILE_BYTES // pixel_bytes))


def tiling_for(shape: tuple[int, int], block: tuple[int, int], pixels: int) -> Tiling:
    """Tiles of whole blocks, as square as may be, with at most `pixels` unless one block has more."""
    block_height = min(block[0], shape[0])
    block_width = min(block[1], shape[1])
    width = _fit(shape[1], block_width, max(math.isqrt(pixels), pixels // shape[0]))
    if width * block_height > pixels:
        width = _fit(shape[1], block_width, pixels // block_height)
    height = _fit(shape[0], block_height, pixels // width)
    return Tiling(shape, (height, width))


def _fit(length: int, block: int, most: int) -> int:
    """The whole length if it fits, else a multiple of the block, and of 64 for the kernel's sake."""
    if length <= most:
        return length
    step = math.lcm(block, 64)
    if step > most:
        step = block
    return max(block, most - most % step)
