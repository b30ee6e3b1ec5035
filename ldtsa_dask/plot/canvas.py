"""Axes, legends, and text that is shown as it was written."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..scene.legend import Legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ENTRIES = 39
_ENTRIES_PER_COLUMN = 20
_LONGEST_NAME = 32
#: Where a legend goes, and how it looks.
BESIDE: dict[str, Any] = {
    "loc": "upper left",
    "bbox_to_anchor": (1.01, 1),
    "borderaxespad": 0,
    "frameon": False,
    "fontsize": "small",
}


def axes(ax: Axes | None, size: tuple[float, float] = (8, 5)) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """Text properties under which `$x$` is no formula, with installed fonts added for other scripts."""
    from matplotlib import font_manager, rcParams

    def lacking(characters: set[int], path: str) -> set[int]:
        return characters - font_manager.get_font(path).get_charmap().keys()

    families = list(rcParams["font.family"])
    wanted = {ord(character) for character in "".join(texts) if character.isprintable()}
    missing = lacking(wanted, font_manager.findfont(font_manager.FontProperties()))
    for font in font_manager.fontManager.ttflist:
        if not missing:
            break
        # Last Resort has a placeholder for every character.
        if font.style != "normal" or font.name.startswith("Last Resort"):
            continue
        rest = lacking(missing, font.fname)
        if rest != missing:
            families.append(font.name)
            missing = rest
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def shortened(name: str) -> str:
    """A name on one line. A long one loses its middle, since names often differ only at the end."""
    line = " ".join(name.split())
    half = _LONGEST_NAME // 2
    return line if len(line) <= _LONGEST_NAME else f"{line[:half]}…{line[1 - half :]}"


def commonest(legend: Legend, counts: Sequence[float] | np.ndarray, most: int) -> list[int]:
    """The positions, in order, of the `most` classes with the largest counts. Unknown is always one."""
    weights = np.array(counts, float)
    if legend.unknown is not None:
        weights[legend.codes.index(legend.unknown)] = np.inf
    return sorted(np.argsort(-weights, kind="stable")[:most].tolist())


def add_legend(ax: Axes, legend: Legend, counts: Sequence[float] | np.ndarray) -> None:
    """List the classes beside the axes: of very many, those with the largest `counts`."""
    from matplotlib.patches import Patch

    listed = commonest(legend, counts, _MOST_ENTRIES)
    names = [shortened(legend.names[n]) for n in listed]
    colours = [legend.colours[n] for n in listed]
    if rest := len(legend.codes) - len(listed):
        names.append(f"and {rest} more")
        colours.append("none")
    if not names:
        return
    # The names are set afterwards, because matplotlib drops a label that starts with an underscore.
    box = ax.legend(
        [Patch(facecolor=colour) for colour in colours],
        [" "] * len(names),
        ncols=math.ceil(len(names) / _ENTRIES_PER_COLUMN),
        handlelength=1,
        **BESIDE,
    )
    style = literal(names)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **style)
