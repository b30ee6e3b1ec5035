"""The reflective bands of common multispectral sensors, and the names by which bands are known."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class SensorBand(NamedTuple):
    """A band's centre and its full width at half maximum in nm, and its name in STAC's common names."""

    centre: float
    width: float
    common_name: str


_MSI_2A = {
    "B01": SensorBand(442.7, 21, "coastal"),
    "B02": SensorBand(492.7, 66, "blue"),
    "B03": SensorBand(559.8, 36, "green"),
    "B04": SensorBand(664.6, 31, "red"),
    "B05": SensorBand(704.1, 15, "rededge1"),
    "B06": SensorBand(740.5, 15, "rededge2"),
    "B07": SensorBand(782.8, 20, "rededge3"),
    "B08": SensorBand(832.8, 106, "nir"),
    "B8A": SensorBand(864.7, 21, "nir08"),
    "B09": SensorBand(945.1, 20, "nir09"),
    "B10": SensorBand(1373.5, 31, "cirrus"),
    "B11": SensorBand(1613.7, 91, "swir16"),
    "B12": SensorBand(2202.4, 175, "swir22"),
}
_CENTRES_2B = (442.3, 492.3, 559, 665, 703.8, 739.1, 779.7, 833, 864, 943.2, 1376.9, 1610.4, 2185.7)
_MSI_2B = {
    name: band._replace(centre=centre)
    for (name, band), centre in zip(_MSI_2A.items(), _CENTRES_2B, strict=True)
}
_OLI = {
    "B1": SensorBand(443, 16, "coastal"),
    "B2": SensorBand(482, 60, "blue"),
    "B3": SensorBand(561, 57, "green"),
    "B4": SensorBand(655, 37, "red"),
    "B5": SensorBand(865, 28, "nir08"),
    "B6": SensorBand(1609, 85, "swir16"),
    "B7": SensorBand(2201, 187, "swir22"),
    "B9": SensorBand(1373, 20, "cirrus"),
}
_ETM = {
    "B1": SensorBand(485, 70, "blue"),
    "B2": SensorBand(560, 80, "green"),
    "B3": SensorBand(660, 60, "red"),
    "B4": SensorBand(835, 130, "nir"),
    "B5": SensorBand(1650, 200, "swir16"),
    "B7": SensorBand(2220, 260, "swir22"),
}
_TM = _ETM | {"B4": SensorBand(830, 140, "nir"), "B7": SensorBand(2215, 270, "swir22")}
_MSS = {
    "B1": SensorBand(550, 100, "green"),
    "B2": SensorBand(650, 100, "red"),
    "B3": SensorBand(750, 100, "rededge2"),
    "B4": SensorBand(950, 300, "nir09"),
}
#: Panchromatic and thermal bands are left out.
SENSORS = {"MSI 2A": _MSI_2A, "MSI 2B": _MSI_2B, "OLI": _OLI, "ETM+": _ETM, "TM": _TM, "MSS": _MSS}

#: For each common name, the usual centre and the range of centres that go by it, in nm.
COMMON_NAMES = {
    "coastal": (443, 400, 452),
    "blue": (485, 452, 520),
    "green": (560, 520, 590),
    "yellow": (605, 590, 620),
    "red": (660, 620, 690),
    "rededge1": (704, 690, 722),
    "rededge2": (740, 722, 760),
    "rededge3": (782, 760, 795),
    "nir": (835, 760, 900),
    "nir08": (865, 800, 900),
    "nir09": (945, 900, 1050),
    "cirrus": (1374, 1350, 1400),
    "swir16": (1610, 1550, 1750),
    "swir22": (2200, 2080, 2350),
}
_OTHER_SPELLINGS = {
    "swir1": "swir16",
    "swir2": "swir22",
    "rededge071": "rededge1",
    "rededge075": "rededge2",
    "rededge078": "rededge3",
}
#: Where water vapour absorbs so much that a retrieved reflectance is noise, in nm, as NEON states it.
WATER_VAPOUR = ((1340, 1445), (1790, 1955))
_BAND_CODE = re.compile(r"(?<![a-z0-9])b(?:and)?[ _]?0*(\d+a?)(?![a-z0-9])", re.I)


def plain_name(label: object) -> str:
    """One spelling for a band's name.

    >>> [plain_name(label) for label in ("B04", "SR_B4", "T33UUU_B8A_20m", "SWIR_1", "height")]
    ['b4', 'b4', 'b8a', 'swir16', 'height']
    """
    codes = _BAND_CODE.findall(str(label))
    if len(codes) == 1:
        return "b" + codes[0].lower()
    word = re.sub(r"[\s_-]", "", str(label).lower())
    return _OTHER_SPELLINGS.get(word, word)


def known_widths(wavelengths: np.ndarray) -> np.ndarray | None:
    """The widths of bands that are all one known sensor's, in nm, or None.

    >>> known_widths(np.array([490.0, 560.0, 665.0, 842.0])).tolist()
    [66.0, 36.0, 31.0, 106.0]
    """
    best_widths = None
    best_error = np.inf
    for table in SENSORS.values():
        centres = np.array([band.centre for band in table.values()])
        widths = np.array([band.width for band in table.values()], float)
        nearest = np.abs(wavelengths[:, None] - centres).argmin(axis=1)
        errors = np.abs(wavelengths - centres[nearest])
        distinct = len(set(nearest)) == len(wavelengths)
        if distinct and np.all(errors <= widths[nearest] / 3) and errors.sum() < best_error:
            best_widths = widths[nearest]
            best_error = errors.sum()
    return best_widths


def outside(wavelengths: np.ndarray | None, windows: Sequence[Sequence[float]]) -> np.ndarray:
    """Which wavelengths lie in none of some (low, high) windows.

    >>> outside(np.array([1300.0, 1400.0]), WATER_VAPOUR).tolist()
    [True, False]
    """
    found = np.asarray(wavelengths, float)
    clear = np.ones(found.shape, bool)
    for low, high in windows:
        clear &= (found < low) | (found > high)
    return clear
