"""Everything that a fit learns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.smoothing import Filter
from ..scene.bands import Bands
from ..scene.legend import Legend
from .health import Brightness
from .novelty import Novelty
from .projection import Projection


@dataclass(frozen=True, eq=False)
class Branch:
    """One way from spectra to probabilities. A model adds up those of its one or two branches.

    Attributes
    ----------
    reducer : a `Projection` or a fitted scikit-learn transformer; None if `classifier` takes spectra.
    classifier : an `Ensemble`, or a fitted scikit-learn classifier whose classes are positions in the legend.
    """

    reducer: Any
    classifier: Any


@dataclass(frozen=True, eq=False)
class Context:
    """Smooth a branch's reduced spectra, classify them, and smooth the probabilities with the same weights.

    Attributes
    ----------
    guide : gives the image whose edges stop the filter. Its scale is fixed by the fit, so tiles agree.
    novelty : of the smoothed, reduced spectra.
    """

    guide: Projection
    filter: Filter
    branch: Branch
    novelty: Novelty | None

    @property
    def halo(self) -> int:
        """How far a pixel's result reaches. Beyond a block's edge is the same as nodata."""
        return 2 * self.filter.reach


@dataclass(frozen=True)
class Calibration:
    """Probabilities are raised to the power `sharpness * novelty ** -decay`, and sum to one again."""

    sharpness: float
    decay: float


@dataclass(frozen=True, eq=False)
class Importance:
    """Each band's and each component's share in telling the classes apart, and each band's spread."""

    bands: np.ndarray
    components: np.ndarray
    spread: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted pipeline from physical values to classes.

    Attributes
    ----------
    bands, band_index : every band of the training scene, and the positions of those in use.
    centre : the mean training spectrum over the bands in use.
    reducer : gives the `n_components` components: a `Projection` or a fitted scikit-learn transformer.
    per_pixel, context : what classifies a pixel alone, and with its neighbours. One may be None.
    calibration : None if probabilities stay as the classifier gives them.
    novelty, importance : None in a model of format 1.
    settings : what was chosen and why, as plain JSON values.
    """

    bands: Bands
    band_index: np.ndarray
    centre: np.ndarray
    brightness: Brightness
    legend: Legend
    reducer: Any
    n_components: int
    per_pixel: Branch | None
    context: Context | None
    calibration: Calibration | None
    novelty: Novelty | None
    importance: Importance | None
    settings: dict[str, Any]
