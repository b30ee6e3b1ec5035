"""Pictures of scenes, results and models. Each function draws on `ax`, or on a new figure, and returns it."""

from .charts import confusion, loadings, samples, spectra
from .maps import classes, components, confidence, rgb

__all__ = ["classes", "components", "confidence", "confusion", "loadings", "rgb", "samples", "spectra"]
