"""The ways of fitting that a model is blended from.

Flexible classifiers win near their labels and lose far from them, and which is best differs by scene. A mean
of a cautious one, a flexible one and a forest is steadier than any choice that a few fields could support.
"""

from __future__ import annotations

from dataclasses import dataclass

from .forests import ForestParams
from .landmarks import LandmarkParams, LinearParams
from .levels import GUIDE_CHANNELS
from .reducers import ReducerParams

#: A tree of 16 leaves cannot tell more classes apart, and a kernel machine's fit grows with their cube.
_MOST_FOR_FOREST = 32
_MOST_FOR_LANDMARKS = 128


@dataclass(frozen=True)
class Candidate:
    """One way to fit.

    Attributes
    ----------
    level : of context.
    prior : its weight in a blend, relative to the others', before the labels have a say.
    flatten : each feature is divided by its standard deviation to this power before it is classified.
    balance : a class weighs its number of pixels to this power. Counts say something of area, but not much.
    """

    name: str
    level: int
    prior: float
    reducer: ReducerParams
    flatten: float
    classifier: LandmarkParams | ForestParams | LinearParams
    balance: float = 0.5


#: Heavy shrinkage keeps to the directions in which spectra vary most, which carry over to other fields.
CAUTIOUS = ReducerParams(12, 5, 0, emphasis=True)
#: For each level, the reducer that makes most of the labels. That of level 0 gives the reduced cube.
FLEXIBLE = {
    0: ReducerParams(24, 0.1, 1),
    1: ReducerParams(24, 0.03, 3),
    2: ReducerParams(24, 0.03, 3),
    3: ReducerParams(24, 0.003, 5),
    4: ReducerParams(32, 0.0003, 10),
}
_FOREST = ForestParams(32, 48)
_SMOOTHED_FOREST = ForestParams(24, 12)
#: Where the eight pixels around a label share its class, they show which directions are noise.
_RING = Candidate("ring", 0, 0, ReducerParams(24, 0.01, 10), 0.1, LandmarkParams(128, 2.5, 0.02, 0.9))


def most_layers(bands: int) -> int:
    """The most layers that a context's guide and reducer give."""
    reduced = CAUTIOUS.n_components + FLEXIBLE[max(FLEXIBLE)].n_components + _SMOOTHED_FOREST.bands
    return min(bands, GUIDE_CHANNELS) + min(bands, reduced)


def candidates_at(level: int, classes: int, alone: bool = False) -> list[Candidate]:
    """The candidates of a level, with the linear one last. `alone`: no other level is blended with it."""
    linear = Candidate("linear", level, 0, FLEXIBLE[level], 0.5, LinearParams())
    if classes > _MOST_FOR_LANDMARKS:
        return [linear]
    found = [Candidate("cautious", level, 1, CAUTIOUS, 0.3, LandmarkParams(32, 2.5, 0.7), balance=0.75)]
    if level == 0:
        found.append(Candidate("flexible", 0, 0.5, FLEXIBLE[0], 0.4, LandmarkParams(128, 3, 0.02)))
    else:
        machine = LandmarkParams(128, 5, 0.008, blend=0.4)
        found.append(Candidate("flexible", level, 0.75, FLEXIBLE[level], 0.4, machine))
    if classes <= _MOST_FOR_FOREST:
        forest = _SMOOTHED_FOREST if level else _FOREST
        found.append(Candidate("forest", level, 2, CAUTIOUS, 0, forest, balance=0.75))
    if alone and level == 0:
        found.append(_RING)
    return [*found, linear]
