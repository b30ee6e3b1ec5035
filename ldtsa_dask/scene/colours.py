"""Colours for classes that have none: the usual one for a common name, else one of a palette."""

from __future__ import annotations

import colorsys
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

#: The first pattern that is a whole word of a name decides, so "forest road" is a road.
_USUAL = {
    "shadows?": "#4d4d66",
    "clouds?": "#e6e6f0",
    "snow|ice|glaciers?": "#d6f0fa",
    "roads?|streets?|highways?|pavements?|paved|asphalt|parking|railways?": "#8c8c8c",
    "roofs?|buildings?|houses?": "#b2182b",
    "built ?up|built|urban|towns?|city|settlements?|residential|developed|artificial": "#d7301f",
    "impervious|sealed|industrial|commercial": "#d7301f",
    "burn(t|ed)": "#5c2e1f",
    "mangroves?": "#00a884",
    "wetlands?|marsh(es)?|swamps?|bogs?|reeds?": "#4fb3a9",
    "water(body|bodies)?|lakes?|rivers?|sea|ocean|ponds?|reservoirs?": "#1f6fd0",
    "shrub(s|lands?)?|scrub(land)?|bush(es)?|heath(land)?|savann?ah?": "#a3a64b",
    "forests?|forested|trees?|woods?|woodlands?|conifer(s|ous)?|deciduous|evergreen|broadleaf": "#1b7837",
    "sand|beach(es)?|dunes?|desert|sediment": "#e8d9a8",
    "rocks?|gravel|stones?": "#b0a8a0",
    "soils?|bare|bareland|barren|fallow": "#a6764a",
    "grass(es|lands?)?|meadows?|pastures?|lawns?|herbaceous|vegetation": "#94d065",
    "crop(s|lands?)?|agricultur(e|al)|arable|farmland|cultivated": "#f0cf4f",
}
_NEGATED = re.compile(r"\b(non?|not|without) ?\w+")
_PALETTE = (
    "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #7f7f7f #bcbd22 #17becf "
    "#aec7e8 #ffbb78 #98df8a #ff9896 #c5b0d5 #c49c94 #f7b6d2 #c7c7c7 #dbdb8d #9edae5"
)
#: Colours closer than this in RGB are hard to tell apart on a map.
_LEAST_DISTANCE = 40
#: So far along the palette, colours are only kept from being equal; further still, it runs out of new ones.
_WELL_APART = 60
_UNEQUAL = 8000


def completed(names: Sequence[str], given: Sequence[str | None]) -> tuple[str, ...]:
    """A `#rrggbb` for each class: the given one, or else one that no other class has.

    >>> completed(["water", "lupin"], [None, "#aa00aa"])
    ('#1f6fd0', '#aa00aa')
    """
    colours = list(given)
    taken = {colour for colour in colours if colour}
    for n, name in enumerate(names):
        if not colours[n] and (shade := first_apart(_usual_shades(name), taken)):
            colours[n] = shade
            taken.add(shade)
    spare = _spare_colours(taken)
    return tuple(colour or next(spare) for colour in colours)


def first_apart(candidates: Iterable[str], taken: Iterable[str]) -> str | None:
    """The first candidate that is easy to tell from every colour taken."""
    for candidate in candidates:
        if all(_distance(candidate, other) >= _LEAST_DISTANCE for other in taken):
            return candidate
    return None


def _usual_shades(name: str) -> list[str]:
    """The usual colour for a name, then lighter and darker ones for further classes of the same kind."""
    if name.isdigit():
        return []
    words = re.sub(r"[\W_\d]+", " ", name.casefold())
    words = _NEGATED.sub("", words)
    for pattern, colour in _USUAL.items():
        if re.search(rf"\b({pattern})\b", words):
            hue, lightness, saturation = colorsys.rgb_to_hls(*(part / 255 for part in _rgb(colour)))
            levels = [lightness + step for step in (0.15, -0.15, 0.3, -0.3, 0.45)]
            shades = [colorsys.hls_to_rgb(hue, level, saturation) for level in levels if 0.1 < level < 0.9]
            return [colour, *map(_hex, shades)]
    return []


def _spare_colours(taken: set[str]) -> Iterator[str]:
    seen = set(taken)
    for position in itertools.count():
        colour = _palette_colour(position)
        if position < _WELL_APART and not first_apart([colour], taken):
            continue
        if position < _UNEQUAL and colour in seen:
            continue
        seen.add(colour)
        yield colour


def _palette_colour(position: int) -> str:
    palette = _PALETTE.split()
    if position < len(palette):
        return palette[position]
    hue = position * 0.618034 % 1  # the golden ratio keeps successive hues far apart
    return _hex(colorsys.hsv_to_rgb(hue, 0.45 + 0.2 * (position % 3), 0.95 - 0.25 * (position % 2)))


def _distance(one: str, other: str) -> float:
    # Another program's flag_colors may be colour names, which are left as they are.
    if not re.fullmatch("#[0-9a-fA-F]{6}", other):
        return math.inf
    return math.dist(_rgb(one), _rgb(other))


def _rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def _hex(shares: Iterable[float]) -> str:
    return "#" + bytes(round(255 * share) for share in shares).hex()
