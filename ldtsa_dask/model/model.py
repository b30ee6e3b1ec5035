"""Everything that a fit learns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..scene.bands import Bands
from ..scene.legend import Legend
from .context import Context
from .health import Brightness


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted pipeline from physical values to classes.

    Attributes
    ----------
    bands, band_index : every band of the training scene, and the positions of those in use.
    centre : the mean training spectrum over the bands in use.
    reducer : gives the `n_components` components: a `Projection` or a fitted scikit-learn transformer.
    features : likewise, gives what the classifier takes. It is often `reducer` itself.
    classifier : a `Head`, or a fitted scikit-learn classifier whose classes are positions in `legend`.
    context : how neighbours weigh in, or None for a per-pixel model.
    settings : what was chosen and why, as plain JSON values.
    """

    bands: Bands
    band_index: np.ndarray
    centre: np.ndarray
    brightness: Brightness
    legend: Legend
    reducer: Any
    n_components: int
    features: Any
    classifier: Any
    context: Context | None
    settings: dict[str, Any]
