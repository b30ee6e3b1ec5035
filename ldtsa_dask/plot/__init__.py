"""Pictures of scenes, results and models. Each function draws on `ax`, or on a new figure, and returns it."""

from .charts import band_importance, component_importance, confusion, loadings, samples, spectra
from .maps import classes, components, confidence, novelty, rgb

__all__ = [
    "band_importance",
    "classes",
    "component_importance",
    "components",
    "confidence",
    "confusion",
    "loadings",
    "novelty",
    "rgb",
    "samples",
    "spectra",
]
