"""Whether Sentinel-2's values carry ESA's offset of 1000, where no metadata file says."""

from __future__ import annotations

import numpy as np

from ...errors import LdtsaError
from ...scene.source import Source
from .. import storage
from .acquisition import samples_of

#: The offset of every product from this processing baseline on, and the day on which that began.
OFFSET = -0.1
FIRST_BASELINE_WITH_OFFSET = 4.0
_FIRST_DAY_WITH_OFFSET = np.datetime64("2022-01-25")
#: With the offset, a stored value under this would be a reflectance under -0.03.
_DARK = 700
_DARKEST_BANDS = ("B10", "B12", "B02", "B04")


def offset_of_baseline(baseline: float) -> float:
    """The offset, in reflectance, of products of a processing baseline such as 5.09."""
    return OFFSET if baseline >= FIRST_BASELINE_WITH_OFFSET else 0.0


def offset_by_pixels(files: dict[str, Source], time: np.datetime64 | None, name: str) -> float:
    """The offset of band files whose processing baseline is not known.

    Some providers remove the offset, and ESA has added it to older dates too, so the date alone
    settles nothing. Dark pixels prove that there is none.
    """
    recent = time is not None and time >= _FIRST_DAY_WITH_OFFSET
    if recent and all(storage.file_name(file.urls[0]).endswith(".jp2") for file in files.values()):
        return OFFSET  # ESA's own files
    spectral = [label for label in (*_DARKEST_BANDS, *files) if label in files and label[0] == "B"]
    if any(_has_dark_pixels(files[label]) for label in dict.fromkeys(spectral)):
        return 0.0
    if recent or not spectral:
        return OFFSET
    raise LdtsaError(
        f"{name} has no metadata that says whether its values carry Sentinel-2's offset of 1000, and no "
        "pixel is dark enough to rule it out. Keep MTD_MSIL2A.xml or MTD_MSIL1C.xml beside the bands, or "
        f"give offset={OFFSET} for processing baseline 04.00 and later, and offset=0 for earlier ones."
    )


def _has_dark_pixels(file: Source) -> bool:
    return any(np.mean(values < _DARK) > 0.02 for values in samples_of(file))
