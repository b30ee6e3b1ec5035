"""Generated scenes with realistic spectra: fields of vegetation and soil mixtures, with sensor noise."""

import numpy as np

CLASSES = 16
FIELD = 48  # pixels on a side


def _endmembers(bands):
    nm = np.linspace(400, 2450, bands)

    def dip(centre, width):
        return np.exp(-(((nm - centre) / width) ** 2))

    water = 1 - 0.7 * dip(1450, 70) - 0.85 * dip(1940, 90) - 0.1 * dip(1200, 50) - 0.06 * dip(970, 30)
    edge = 1 / (1 + np.exp(-(nm - 715) / 15))
    leaf = (0.04 + 0.06 * dip(550, 35) + 0.45 * edge * np.exp(-np.maximum(nm - 1100, 0) / 1300)) * water
    soil = (0.08 + 0.3 * (1 - np.exp(-(nm - 400) / 700))) * (1 - 0.15 * dip(2200, 40)) * water**0.2
    straw = (0.1 + 0.35 * (1 - np.exp(-(nm - 400) / 400))) * (1 - 0.25 * dip(2100, 90)) * water**0.4
    features = [0.02 * dip(centre, 90) for centre in np.linspace(450, 2400, 17)]
    return np.array([leaf, soil, straw, *features], "float32")


def _draw(y, bands, classes, rng):
    """Reflectance as (band, pixel) for classes counted from 0. Class means depend on no seed."""
    members, fixed = _endmembers(bands), np.random.default_rng(classes)
    means = np.hstack([fixed.dirichlet([2, 2, 1], classes), fixed.normal(0, 0.35, (classes, 17))])
    spread = np.r_[[0.06] * 3, [0.3] * 17].astype("float32")
    mix = means.astype("float32")[y] + spread * rng.standard_normal((len(y), 20), "float32")
    mix *= 1 + 0.08 * rng.standard_normal((len(y), 1), "float32")
    values = members.T @ mix.T
    values += 0.003 * rng.standard_normal(values.shape, "float32")
    return values


def spectra(n, bands, classes, seed=0):
    """A table of float32 spectra and their classes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    return np.ascontiguousarray(_draw(y, bands, classes, rng).T), y


def truth(rows, cols):
    """The class, from 1, at any rows and columns."""
    field = (rows // FIELD).astype("uint64") * 40_503 + (cols // FIELD).astype("uint64")
    return ((field * 2_654_435_761 >> 13) % CLASSES + 1).astype("uint8")


def block(top, left, height, width, bands, dtype="int16"):
    """A (band, y, x) window of the endless scene: reflectance, times 10,000 if the dtype is an integer."""
    rows, cols = np.mgrid[top : top + height, left : left + width]
    values = _draw(truth(rows, cols).ravel() - 1, bands, CLASSES, np.random.default_rng([top, left]))
    if np.dtype(dtype).kind != "f":
        values *= 10_000
    return values.astype(dtype).reshape(bands, height, width)


def labelled(height, width, per_class=30, seed=0):
    """Rows, columns and classes of scattered training pixels."""
    rng = np.random.default_rng(seed)
    flat = rng.choice(height * width, min(height * width, 6 * CLASSES * per_class), replace=False)
    rows, cols = np.divmod(flat, width)
    codes = truth(rows, cols)
    keep = np.concatenate([np.flatnonzero(codes == code)[:per_class] for code in range(1, CLASSES + 1)])
    return rows[keep], cols[keep], codes[keep]
