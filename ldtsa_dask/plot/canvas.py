"""Axes, legends, and text that is shown as it was written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..scene.legend import Legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ENTRIES, _ENTRIES_PER_COLUMN, _LONGEST_NAME = 39, 20, 32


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
    missing = {ord(character) for text in texts for character in text if character.isprintable()}
    missing = lacking(missing, font_manager.findfont(font_manager.FontProperties()))
    for font in font_manager.fontManager.ttflist:
        # Last Resort has a placeholder for every character.
        regular = font.style == "normal" and not font.name.startswith("Last Resort")
        if missing and regular and (rest := lacking(missing, font.fname)) != missing:
            families.append(font.name)
            missing = rest
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def shortened(names: Iterable[str]) -> list[str]:
    """Names on one line each. A long one loses its middle, since names often differ only at the end."""
    half, lines = _LONGEST_NAME // 2, (" ".join(name.split()) for name in names)
    return [line if len(line) <= _LONGEST_NAME else f"{line[:half]}…{line[1 - half :]}" for line in lines]


def add_legend(ax: Axes, legend: Legend, counts: Sequence[float] | np.ndarray) -> None:
    """List the classes beside the axes: of very many, those with the largest `counts`."""
    from matplotlib.patches import Patch

    listed = np.sort(np.argsort(-np.asarray(counts), kind="stable")[:_MOST_ENTRIES])
    names, colours = shortened(legend.names[n] for n in listed), [legend.colours[n] for n in listed]
    if rest := len(legend.codes) - len(listed):
        names, colours = [*names, f"and {rest} more"], [*colours, "none"]
    if not names:
        return
    # The names are set afterwards, because matplotlib drops a label that starts with an underscore.
    box = ax.legend(
        [Patch(facecolor=colour) for colour in colours],
        [" "] * len(names),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        ncols=-(-len(names) // _ENTRIES_PER_COLUMN),
        frameon=False,
        fontsize="small",
        handlelength=1,
    )
    style = literal(names)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **style)
