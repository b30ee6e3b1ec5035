"""Files on one footprint as the bands of one acquisition: a file a band, or a cube a detector."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...errors import LdtsaError, listing
from ...scene.bands import Bands
from ...scene.grid import Grid
from ...scene.matching import has_wavelengths, is_hyperspectral, match_bands, pair_by_wavelength
from ...scene.source import Source
from ...scene.views.declared import described_as
from ...scene.views.joined import joined, share_storage
from ...scene.views.mask import flags_of
from .. import storage
from ..readers.stack import stack
from .dates import no_date
from .extents import areas, by_footprint, common_box, extents
from .mosaic import on, require_placed
from .names import band_names, in_common, time_in, words_of

_NO_BAND = re.compile(r"(?<![a-z])(label\w*|class(es)?|truth|gt|train\w*|qa|scl|f?mask)(?![a-z])", re.I)
#: The bands of one acquisition are stamped within this time of each other.
_AT_ONCE = np.timedelta64(1, "m")


def acquisitions_of(files: list[Source], time: str | None, chosen: bool, mask: str | None) -> list[Source]:
    """Files as one source for each tile and date.

    `chosen` says that the user named each file, and `mask` is the name of a band that holds flags.
    """
    if len(files) < 2:
        return files
    by_date = time is not None or share_storage(files)
    if all(len(file.bands) == 1 for file in files):
        by_date = by_date or any(map(_has_bands_and_dates, by_footprint(files)))
        stacks = []
        for date in _dates(files) if by_date else [files]:
            stacks += _band_stacks(date, time, chosen, mask)
        return stacks
    together = {}
    for date in _dates(files) if by_date else [files]:
        for group in by_footprint(date):
            together[id(group[0])] = _joined_cubes(group)
    # In the order given, which decides overlaps.
    return [source for file in files for source in together.get(id(file), ())]


def _has_bands_and_dates(files: list[Source]) -> bool:
    dates = _dates(files)
    return len(dates) > 1 and all(len(date) > 1 and date[0].time is not None for date in dates)


def _dates(files: list[Source]) -> list[list[Source]]:
    """Files in groups of one time. Those without one are a group too, unless they are steps of one file."""
    groups: dict[object, list[Source]] = {}
    times = sorted({file.time for file in files if file.time is not None})
    starts = {}
    start = None
    for moment in times:
        if start is None or moment - start > _AT_ONCE:
            start = moment
        starts[moment] = start
    steps: Counter[object] = Counter()
    for file in files:
        start = None if file.time is None else starts[file.time]
        steps[file.urls[0], start] += 1
        groups.setdefault((start, steps[file.urls[0], start]), []).append(file)
    return list(groups.values())


def _band_stacks(files: list[Source], time: str | None, chosen: bool, mask: str | None) -> list[Source]:
    """Single-band files as one stack for each footprint, or unchanged if they are tiles of one band."""
    if len(files) == 1:
        return files
    groups = by_footprint(files)
    sizes = {len(group) for group in groups}
    boxes = extents(files)
    nearly_one = areas(common_box(boxes)) > 0.75 * areas(boxes).min()
    if len(sizes) > 1 or (sizes == {1} and nearly_one):
        odd = min(groups, key=len)[0]
        other = next(group[0] for group in groups if group[0] is not odd)
        raise LdtsaError(
            f"Single-band files are bands if they share a footprint and tiles if they lie apart, but "
            f"{_name(odd)} covers {_extent(odd)} and {_name(other)} covers {_extent(other)}. "
            "Name only the scene's bands, cropped to one extent, or give time= if they are dates."
        )
    if sizes == {1}:
        return files
    if files[0].time is None and time not in (None, "stack"):
        raise no_date(files[0], time)  # they could be bands or dates
    return [_stack(group, chosen, mask) for group in groups]


def _stack(parts: list[Source], chosen: bool, mask: str | None) -> Source:
    names = band_names([part.urls[0] for part in parts])
    odd = [part for part, name in zip(parts, names, strict=True) if _NO_BAND.search(name) and name != mask]
    if odd and not chosen:
        raise LdtsaError(
            f"By name, {listing(map(_name, odd), 3)} holds labels or quality flags, yet would become a band. "
            "Narrow the pattern, or list the band files one by one."
        )
    described = [str(part.bands.labels[0]) for part in parts if part.bands.named]
    if len(set(described)) == len(parts):
        names = described
    grid = _finest(parts)
    return _with_metadata(stack([on(grid, [part]) for part in parts], names), parts)


def _finest(parts: Sequence[Source]) -> Grid:
    return min((part.grid for part in parts), key=lambda grid: abs(grid.transform.determinant))


def _with_metadata(source: Source, parts: list[Source]) -> Source:
    """A new stack, with the time that its parts share and the flags of any of them."""
    source.time = parts[0].time if len(_dates(parts)) == 1 else None
    flags = [flags_of(part.quality) for part in parts if part.quality is not None]
    source.quality = on(source.grid, flags) if flags else None
    return source


def _joined_cubes(cubes: list[Source]) -> list[Source]:
    """Cubes on one footprint as one if each has bands of its own, such as VNIR and SWIR; else as they are."""
    if len(cubes) == 1 or min(len(cube.bands) for cube in cubes) == 1:
        return cubes
    if not all(_are_apart(one.bands, other.bands) for one, other in combinations(cubes, 2)):
        return cubes
    require_placed(cubes, None)
    if all(has_wavelengths(cube.bands) for cube in cubes):
        cubes = sorted(cubes, key=lambda cube: np.median(cube.bands.wavelengths))  # type: ignore[arg-type]
    named = all(cube.bands.named for cube in cubes)
    labels = [str(label) for cube in cubes for label in cube.bands.labels] if named else None
    grid = _finest(cubes)
    return [_with_metadata(joined([on(grid, [cube]) for cube in cubes], labels), cubes)]


def _are_apart(one: Bands, other: Bands) -> bool:
    """Whether two cubes have mostly different bands."""
    fewest = min(len(one), len(other))
    if one.wavelengths is not None and other.wavelengths is not None:
        if is_hyperspectral(one) and is_hyperspectral(other):
            # A spectrometer's centres drift from date to date, so its range counts.
            inside = (one.wavelengths >= other.wavelengths.min()) & (
                one.wavelengths <= other.wavelengths.max()
            )
            return inside.sum() < fewest / 2
        return len(pair_by_wavelength(one, other)) < fewest / 2
    try:
        match_bands(one, other)
    except LdtsaError:
        shared = set(one.labels) & set(other.labels) if one.named and other.named else ()
        return len(shared) < fewest / 2
    return False


def without_file_names(sources: list[Source]) -> list[Source]:
    """Sources whose band names agree once the part that only repeats a file's name or date is taken off.

    terra and other programs name bands "west_B2" or "ndvi_20240715", which no other tile or date shares.
    """
    if len({source.bands.labels for source in sources}) == 1:
        return sources
    labels = [_own_labels(source) for source in sources]
    if len(set(labels)) > 1:
        return sources
    return [described_as(source, replace(source.bands, labels=labels[0])) for source in sources]


def _own_labels(source: Source) -> tuple:
    bands = source.bands
    if not bands.named or not source.urls:
        return bands.labels
    words = [words_of(str(label)) for label in bands.labels]
    count = in_common(words)
    prefix = "_".join(words[0][:count])
    stem = "_".join(words_of(os.path.splitext(_name(source))[0]))
    # R puts an X before a name that starts with a digit.
    from_file = count and (prefix.removeprefix("X") in stem or time_in(prefix) is not None)
    if not from_file:
        return bands.labels
    names = ["_".join(found[count:]) for found in words]
    counted = names == [str(number) for number in range(1, len(bands) + 1)]
    return Bands.of(len(bands), None if counted else names).labels


def _name(source: Source) -> str:
    return storage.file_name(source.urls[0])


def _extent(source: Source) -> str:
    return "({:.8g}, {:.8g}, {:.8g}, {:.8g})".format(*source.grid.bounds)
