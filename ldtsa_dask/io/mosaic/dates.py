"""Which acquisitions make one date, and dates as one scene."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...errors import LdtsaError, listing
from ...scene.axes import TIME_CHOICES, SeveralDates
from ...scene.geometry import footprints
from ...scene.grid import Grid, Window
from ...scene.seasons import steps_of
from ...scene.source import Source
from ...scene.steps import step_labels, step_names
from ...scene.views.bands import with_bands
from ...scene.views.composite import composite
from ...scene.views.dated import date_of
from ...scene.views.joined import joined
from .extents import areas, by_footprint, common_box, extents, footprint_numbers
from .mosaic import band_orders, name_of, on
from .names import differences, time_in

#: Tiles acquired within this time of each other are one pass of a satellite or aircraft.
_ONE_PASS = np.timedelta64(1, "h")
#: Files that share this much of the larger one's extent lie on one footprint.
_MOST = 0.75


def day_of(source: Source) -> str | None:
    return None if source.time is None else str(source.time.astype("M8[D]"))


def days_of(sources: Sequence[Source]) -> list[str]:
    """The distinct days of those that have one, in order."""
    return sorted({day for day in map(day_of, sources) if day is not None})


def split_dates(source: Source) -> list[Source]:
    """A cube whose bands are named by date, as Earth Engine and terra save a series, as those dates."""
    if not source.bands.named:
        return [source]
    steps = steps_of(source.bands)
    if steps is not None:
        return [
            date_of(source, step.positions.tolist(), list(step.bands.labels), np.datetime64(step.date))  # type: ignore[arg-type]
            for step in steps
        ]
    labels = list(map(str, source.bands.labels))
    positions: dict[np.datetime64, list[int]] = {}
    for position, label in enumerate(labels):
        time = time_in(label)
        if time is None:
            return [source]
        positions.setdefault(time, []).append(position)
    if len(positions) == 1:
        return [source]
    return [date_of(source, at, differences([labels[n] for n in at]), time) for time, at in positions.items()]


def passes(sources: Sequence[Source]) -> list[list[Source]]:
    """Sources as dates, in order of time. A date is the tiles of one pass, each on its own footprint."""
    dated = all(source.time is not None for source in sources)
    times = np.array([source.time if dated else 0 for source in sources], "M8[s]")
    numbers = footprint_numbers(sources)
    groups: list[list[int]] = []
    taken: list[set[int]] = []
    oldest = 0
    for position in np.argsort(times, kind="stable").tolist():
        while oldest < len(groups) and times[position] - times[groups[oldest][0]] > _ONE_PASS:
            oldest += 1
        # A product may deliver one pass over one tile in two parts.
        in_parts = dated and "product" in sources[position].attrs
        free = (n for n in range(oldest, len(groups)) if in_parts or numbers[position] not in taken[n])
        group = next(free, len(groups))
        if group == len(groups):
            groups.append([])
            taken.append(set())
        groups[group].append(position)
        taken[group].add(numbers[position])
    return [[sources[position] for position in sorted(group)] for group in groups]


def require_one_date(sources: Sequence[Source]) -> None:
    """Refuse a mosaic in which one file would hide another."""
    if len(sources) == 1:
        return
    rivals = next(
        (group for group in by_footprint(sources) if len(group) > 1 and len(passes(group)) > 1), None
    )
    rivals = rivals or _nearly_coinciding(sources)
    if not rivals:
        return
    days = days_of(rivals)
    if rivals[0].urls[:1] == rivals[1].urls[:1]:
        span = f", from {days[0]} to {days[-1]}" if days else ""
        found = f"The scene has {len(rivals)} steps along 'time'{span}"
        if rivals[0].urls:
            found = f"{name_of(rivals[0])}: {found}"
        raise SeveralDates(f"{found}. {TIME_CHOICES}; or choose one in xarray with .isel(time=0).")
    when = f" on {len(days)} dates ({listing(days, 3)})" if len(days) > 1 else ""
    raise SeveralDates(
        f"{listing(map(name_of, rivals), 2)} show the same footprint{when}, so as a mosaic the first would "
        f"hide the rest. {TIME_CHOICES}."
    )


def _nearly_coinciding(sources: Sequence[Source]) -> list[Source]:
    """Two sources of different days on much the same ground, as two passes over one Landsat scene are."""
    dated = [source for source in sources if source.time is not None]
    if len(days_of(dated)) < 2:
        return []
    import shapely

    days = np.array([day_of(source) for source in dated])
    boxes = extents(dated)
    index = shapely.STRtree(shapely.box(*boxes.T))
    for start in range(0, len(dated), 256):
        pairs = index.query(index.geometries[start : start + 256])
        pairs[0] += start
        shared = areas(common_box(boxes[pairs])) > _MOST * areas(boxes[pairs]).max(axis=0)
        rivals = pairs[:, shared & (days[pairs[0]] != days[pairs[1]])]
        if rivals.size:
            return [dated[position] for position in sorted(rivals[:, 0])]
    return []


def series(sources: Sequence[Source], grid: Grid, time: str) -> Source:
    """Sources of any dates and tiles as one scene on a grid, in the way that `time` names."""
    undated = [source for source in sources if source.time is None]
    if undated and (len(undated) < len(sources) or time not in ("median", "stack")):
        raise no_date(undated[0], time)
    ordered = [
        source if order is None else with_bands(source, order)
        for source, order in zip(sources, band_orders(sources), strict=True)
    ]
    groups = [[source] for source in ordered] if undated and time == "median" else passes(ordered)
    dates = [on(grid, group) for group in groups]
    for date, group in zip(dates, groups, strict=True):
        date.time = None if undated else min(source.time for source in group)  # type: ignore[type-var]
    if time == "stack":
        return _stacked(dates, groups)
    if time == "median":
        return dates[0] if len(dates) == 1 else composite(dates)
    return composite(dates, time)


def no_date(source: Source, time: str) -> LdtsaError:
    return LdtsaError(
        f"time={time!r} needs dates, and {name_of(source)} has none. Put the date in each file's name, as in "
        "scene_20240715.tif, or give an array a time coordinate."
    )


def _stacked(dates: Sequence[Source], groups: Sequence[Sequence[Source]]) -> Source:
    grid = dates[0].grid
    boxes = np.array([_extent(group, grid) for group in groups])
    if areas(common_box(boxes)) < _MOST * areas(boxes).max():
        smallest = dates[int(areas(boxes).argmin())]
        raise LdtsaError(
            f'time="stack" needs every date everywhere, but that of {name_of(smallest)} covers only a part '
            'of the scene. Give a frequency such as time="1MS", or time="median".'
        )
    first = dates[0].bands
    names = [] if dates[0].time is None else step_names([date.time for date in dates])  # type: ignore[misc]
    if len(set(names)) < len(dates):
        names = [str(number) for number in range(1, len(dates) + 1)]
    return joined(dates, step_labels(first, names))


def _extent(sources: Sequence[Source], grid: Grid) -> Window:
    windows = [window for source in sources for window in footprints(source.grid, grid)]
    return Window.around(windows) if windows else Window(0, 0, 0, 0)
